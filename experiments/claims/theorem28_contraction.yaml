# simstudy check theorem28_contraction
position: 360
estimator: isotonic_eb
class: ordered_sparse
metric: posterior_distance
quantile: 0.9
rate: s*lam
printed:
  statement: "Over Θ↓(s, R) the isotonic posterior contracts at the rate ε² = sλ, since the trace bound holds whenever the risk bound does."
repaired:
  statement: "With margin = 0.25 the posterior contracts at the rate ε² = sλ."
  estimator.margin: 0.25
