# simstudy run experiment=league
description: Every estimator on the four signal classes and on needles, and under a shuffled order, heavy tails and correlation
report: true
estimator:
  - isotonic_eb
  - isotonic_eb: {margin: 0.25}
  - glob(*, exclude=[random_effects,hierarchical])
  - soft_threshold: {threshold: sure}
  - spike_and_slab: {summary: median}
cells:
  - {signal: ordered_sparse, noise: &laws [gaussian, student_t, ar1]}
  - {signal: ordered_sparse, order: shuffled}
  - {signal: sobolev, noise.n: 1000, noise: *laws}
  - {signal: sobolev, noise.n: 1000, order: shuffled}
  - {signal: deaton, p: 20, noise.n: 200, noise: *laws}
  - {signal: deaton, p: 20, noise.n: 200, order: shuffled}
  - {signal: xu, noise.n: 10000, noise: *laws}
  - {signal: xu, noise.n: 10000, order: shuffled}
  - {signal: ordered_sparse, order: shuffled, signal.s: [5, 50, 500], signal.R: [9, 49]}
