_target_: simstudy.estimators.adaptive_shrinkage
null_weight: 10
tolerance: 1.0e-8
