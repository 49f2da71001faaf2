# simstudy check theorem28
position: 350
statement: "If risk and trace are each at most C·sλ over Θ↓(s, R), the posterior contracts at the rate sλ. This tests the implication; theorem28_contraction tests its conclusion."
printed:
  _target_: simstudy.claims.posteriors.second_moment_contraction
  multiples: [1.1, 2, 4]
  cells:
    - {signal.s: 1, signal.R: 4, p: 10}
    - {signal.s: 20, signal.shape: linear, p: 1e4}
    - {signal.shape: zero, p: 1e12}
repaired:
  statement: "With margin = 0.25 the hypotheses are met: risk + trace is at most C·sλ over Θ↓(s, R)."
  _target_: simstudy.claims.bounds.rate_bound
  quantity: second_moment
  rate: sparse
  estimator: {estimator: isotonic_eb, estimator.margin: 0.25}
  rays: [p, s, n, R_up]
