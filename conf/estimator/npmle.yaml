_target_: simstudy.estimators.npmle
points_per_sd: 8
tolerance: 1.0e-8
