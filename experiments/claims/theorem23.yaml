# simstudy check theorem23
position: 290
statement: "With σ unknown, the cross-fit estimator's risk over Θ↓(s, R) is at most C times Theorem 7's rate + λ + sR/(p − s). Held-out values are interpolated."
_target_: simstudy.claims.bounds.rate_bound
rate: theorem23
printed:
  estimator: {estimator: crossfit_eb, estimator.fill: interpolate}
  rays: [p, s, n, R_up, R_with_p, R_down, R_down_with_s]
repaired:
  statement: "For R ≥ λ, the risk over Θ↓(s, R) is at most C times Theorem 7's rate + λ + sR/(p − s). The cross-fit estimator takes each held-out value from the index before, and does not shrink coordinate 1."
  estimator: {estimator: crossfit_eb, estimator.fill: left}
  rays: [p, p_at_floor, s, n, R_up, R_with_p]
  any_estimator: true
