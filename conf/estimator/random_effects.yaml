_target_: simstudy.estimators.random_effects
prior: eq8
scale: 1
