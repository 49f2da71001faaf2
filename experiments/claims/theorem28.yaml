# simstudy check theorem28
position: 350
implication:
  statement: "If risk and trace are each at most C·sλ over Θ↓(s, R), the posterior contracts at the rate sλ. theorem28_contraction tests the conclusion."
  _target_: simstudy.paper.claims.posteriors.second_moment_contraction
  multiples: [1.1, 2, 4]
  cells:
    - {signal.s: 1, signal.R: 4, p: 10}
    - {signal.s: 20, signal.shape: linear, p: 1e4}
    - {signal.shape: zero, p: 1e12}
repaired:
  statement: "With margin = 0.25 the hypotheses are met: risk + trace is at most C·sλ over Θ↓(s, R)."
  estimator: isotonic_eb
  estimator.margin: 0.25
  class: ordered_sparse
  metric: [risk, posterior_trace]
  rate: s*lam
