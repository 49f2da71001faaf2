# simstudy check theorem10
position: 160
implication:
  statement: "If risk + trace ≤ Cε² over a class, the isotonic posterior contracts at the rate ε. remark11 tests the hypothesis."
  _target_: simstudy.paper.claims.posteriors.second_moment_contraction
  multiples: [1.1, 2, 4]
  cells:
    - {signal.s: 5, p: 1000}
    - {signal.s: 50, signal.R: 1, p: 1e9}
    - {signal: sobolev, noise.n: 100, p: 1e6}
repaired:
  statement: "Over Θ↓(s, R) the isotonic posterior contracts at the rate ε² = λ(s + √p)."
  estimator: isotonic_eb
  class: ordered_sparse
  metric: posterior_distance
  quantile: 0.9
  rate: lam*(s + sqrt(p))
