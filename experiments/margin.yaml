# simstudy run experiment=margin
description: What `margin` buys on a long null tail, and what it costs on a weak dense signal
report: true
estimator: isotonic_eb
estimator.margin: [0, 0.1, 0.25, 0.5]
metrics: [posterior_trace]
replicates: 4000
tail: pooled
cells:
  - {signal.s: 5, signal.R: 9, p: [64, 1024, 65536, 1e8, 1e12]}
  - {signal.s: 1000, signal.R: [0.1, 0.25, 0.5, 1], p: 1000}
