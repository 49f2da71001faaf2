# simstudy check theorem23_fill_right
position: 300
statement: "Theorem 23's bound holds when each held-out value is taken from the index after."
_target_: simstudy.claims.bounds.rate_bound
rate: theorem23
estimator: {estimator: crossfit_eb, estimator.fill: right}
rays: [p, R_with_p, R_down_with_s]
