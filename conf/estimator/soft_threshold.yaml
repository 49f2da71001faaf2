_target_: simstudy.estimators.soft_threshold
threshold: universal
