# simstudy run experiment=needles
description: Johnstone and Silverman's needles in a haystack, where 5, 50 or 500 of 1,000 means equal 3, 4, 5 or 7
report: true
estimator:
  - global_local
  - global_local_npmle
  - npmle
  - adaptive_shrinkage
  - spike_and_slab
  - spike_and_slab: {summary: median}
  - spike_and_slab: {summary: median, rate: mmle}
  - horseshoe
  - sure_centre
  - soft_threshold: {threshold: sure}
  - hard_threshold
  - isotonic_eb
p: 1000
order: shuffled
signal.s: [5, 50, 500]
signal.R: [9, 16, 25, 49]
replicates: 100
