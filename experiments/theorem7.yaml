# simstudy run experiment=theorem7
description: Theorem 7's estimator, printed and repaired, and the practical one, along s, p, n and R
report:
  bounds: [rate, lower_bound, oracle_risk]
estimator:
  - cloned_eb: {split: printed, bins: true_scale}
  - cloned_eb: {split: corrected, bins: true_scale}
  - isotonic_eb
signal: ordered_sparse
signal.s: 10
signal.R: 16
p: 1000
noise.n: 1
cells:
  - signal.s: [1, 3, 10, 30, 100, 300]
  - p: [30, 100, 300, 1000, 3000, 10000, 30000]
  - noise.n: [1, 10, 100, 1000, 10000]
  - signal.R: [0.01, 0.1, 1, 4, 16, 100, 1000, 10000]
