# simstudy check lemma16
position: 220
statement: "With sub-exponential errors, the isotonic fit of a monotone sequence with s jumps has risk at most C·s·log(ep/s) times the error variance."
_target_: simstudy.claims.bounds.rate_bound
rate: one_logarithm
noise: laplace
estimator: {estimator: simstudy.claims.devices.projection, estimator.floor: 0}
rays: [p, s, R_up]
