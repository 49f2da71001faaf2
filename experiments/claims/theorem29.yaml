# simstudy check theorem29
position: 370
statement: "If risk and trace are each at most C times the Sobolev rate, the posterior contracts at that rate. This tests the implication; theorem29_contraction tests its conclusion."
printed:
  _target_: simstudy.claims.posteriors.second_moment_contraction
  multiples: [1.1, 2, 4]
  cells:
    - {signal: sobolev, p: 100}
    - {signal: sobolev, signal.beta: 2, noise.n: 1e6, p: 1e9}
    - {signal: sobolev, signal.shape: spike, signal.position: 2, p: 1000}
repaired:
  statement: "With margin = 0.25 the hypotheses are met: risk + trace is at most C times the Sobolev rate."
  _target_: simstudy.claims.bounds.rate_bound
  family: sobolev
  quantity: second_moment
  rate: sobolev
  estimator: {estimator: isotonic_eb, estimator.margin: 0.25}
  rays: [sobolev_n, sobolev_p, sobolev_n_with_p]
