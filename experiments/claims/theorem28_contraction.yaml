# simstudy check theorem28_contraction
position: 360
statement: "Over Θ↓(s, R) the isotonic posterior contracts at the rate ε² = sλ, since the trace bound holds whenever the risk bound does."
_target_: simstudy.claims.bounds.rate_bound
quantity: posterior_radius
rate: sparse
rays: [p, s, R_up]
printed:
  estimator: {estimator: isotonic_eb}
repaired:
  statement: "With margin = 0.25 the posterior contracts at the rate ε² = sλ."
  estimator: {estimator: isotonic_eb, estimator.margin: 0.25}
