# simstudy check remark22
position: 280
statement: "Theorem 7's bound, with both its logarithms, is tight when log(ep/s) is large."
_target_: simstudy.claims.bounds.rate_bound
rate: theorem7
tight: true
estimator: {estimator: cloned_eb, estimator.split: printed, estimator.bins: true_scale}
rays: [p, R_up, R_with_p]
