# simstudy run experiment=ordered_signals
description: Risk and coverage of ordered_bayes beside isotonic_eb, on the league's signals and on 16 others
report: true
estimator: [isotonic_eb, ordered_bayes]
metrics: [posterior_trace, coverage, signal_coverage, ball_coverage]
replicates: 2000
cells:
  - {signal: ordered_sparse}
  - {signal: sobolev, noise.n: 1000}
  - {signal: deaton, p: 20, noise.n: 200}
  - {signal: xu, noise.n: 10000}
  - {signal: ordered_sparse, p: 200, signal.s: 3, signal.R: 100}
  - {signal: ordered_sparse, p: 5000, signal.s: 25, signal.R: 9}
  - {signal: ordered_sparse, p: 400, signal.s: 161, signal.R: 1000}
  - {signal: ordered_sparse, p: 2000, signal.s: 200, signal.R: 25, signal.shape: linear}
  - {signal: ordered_sparse, p: 300, signal.s: 60, signal.R: 400, signal.shape: geometric, signal.ratio: 0.8}
  - {signal: ordered_sparse, p: 30, signal.s: 6, signal.R: 1.5}
  - {signal: ordered_sparse, p: 200, signal.s: 40, signal.R: 0.8}
  - {signal: ordered_sparse, p: 10000, signal.s: 2000, signal.R: 0.5}
  - {signal: ordered_sparse, p: 3000, signal.s: 3000, signal.R: 0.06}
  - {signal: sobolev, p: 500, noise.n: 10000, signal.beta: 2, signal.shape: polynomial}
  - {signal: sobolev, p: 500, noise.n: 100, signal.beta: 0.75}
  - {signal: xu, p: 300, noise.n: 100000, signal.decay: 3}
  - {signal: xu, p: 3000, noise.n: 100, signal.decay: 1.2}
  - {signal: xu, p: 50, noise.n: 20, signal.decay: 1.5}
  - {signal: donoho_johnstone, p: 1024, signal.function: [doppler, heavisine], signal.basis: cosine}
