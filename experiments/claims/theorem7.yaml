# simstudy check theorem7
position: 130
statement: "Given B1, the cloned estimator's risk over Θ↓(s, R) is at most C·sλ·log(ep/s)·log(1 + R/λ)."
_target_: simstudy.claims.bounds.rate_bound
rate: theorem7
printed:
  estimator: {estimator: cloned_eb, estimator.split: printed, estimator.bins: true_scale}
  rays: [p, p_at_floor, s, n, R_up, R_with_p, R_down, R_down_with_p]
repaired:
  statement: "For R ≥ λ, the risk over Θ↓(s, R) is at most C·sλ·log(ep/s)·log(1 + R/λ). The cloned estimator uses the corrected split, given B1."
  estimator: {estimator: cloned_eb, estimator.split: corrected, estimator.bins: true_scale}
  rays: [p, p_at_floor, s, n, R_up, R_with_p]
  any_estimator: true
