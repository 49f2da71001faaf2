# simstudy check appendix_e
position: 410
statement: "If the true profile may rise by δ at each step, the risk is at most C·(sλ·log p + pδ). The rays have δ = R/s, and the estimator is the practical one."
_target_: simstudy.claims.bounds.rate_bound
family: rising
rate: appendix_e
estimator: {estimator: isotonic_eb}
rays: [p, s, R_down, R_down_with_s, R_down_with_p]
