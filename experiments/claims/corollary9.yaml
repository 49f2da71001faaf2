# simstudy check corollary9
position: 150
statement: "If R ≤ λ, the cloned estimator's risk given B1 is at most C·sλ·log(ep/s)."
_target_: simstudy.claims.bounds.rate_bound
rate: one_logarithm
estimator: {estimator: cloned_eb, estimator.split: printed, estimator.bins: true_scale}
rays: [p_at_floor, s_at_floor, R_down, R_down_with_p]
