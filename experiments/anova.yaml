# simstudy run experiment=anova
description: Estimates of the between-group variance under Section 2.3's priors, in 6 groups of 5
report: true
signal: random_effects
signal.variance: [0.01, 0.1, 1, 10]
estimator: random_effects
estimator.prior: glob(*)
metrics: [between_variance, between_variance_loss, between_variance_negative]
replicates: 2000
