# simstudy check theorem29
position: 370
implication:
  statement: "If risk and trace are each at most C times the Sobolev rate, the posterior contracts at that rate. theorem29_contraction tests the conclusion."
  _target_: simstudy.paper.claims.posteriors.second_moment_contraction
  multiples: [1.1, 2, 4]
  cells:
    - {signal: sobolev, p: 100}
    - {signal: sobolev, signal.beta: 2, noise.n: 1e6, p: 1e9}
    - {signal: sobolev, signal.shape: spike, signal.position: 2, p: 1000}
repaired:
  statement: "With margin = 0.25 and sₙ ≥ 1 the hypotheses are met: risk + trace is at most C times the Sobolev rate."
  estimator: isotonic_eb
  estimator.margin: 0.25
  class: sobolev
  metric: [risk, posterior_trace]
  where: [sn >= 1]
  rate: radius**(2/(2*beta + 1))*lam**(2*beta/(2*beta + 1))
