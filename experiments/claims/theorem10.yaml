# simstudy check theorem10
position: 160
statement: "If risk + trace ≤ Cε² over a class, the isotonic posterior contracts at the rate ε. This tests the implication; remark11 tests its hypothesis."
printed:
  _target_: simstudy.claims.posteriors.second_moment_contraction
  multiples: [1.1, 2, 4]
  cells:
    - {signal.s: 5, p: 1000}
    - {signal.s: 50, signal.R: 1, p: 1e9}
    - {signal: sobolev, noise.n: 100, p: 1e6}
repaired:
  statement: "Over Θ↓(s, R) the isotonic posterior contracts at the rate ε² = λ(s + √p)."
  _target_: simstudy.claims.bounds.rate_bound
  quantity: posterior_radius
  rate: sparse_root_p
  estimator: {estimator: isotonic_eb}
  rays: [p, s, n, R_up]
