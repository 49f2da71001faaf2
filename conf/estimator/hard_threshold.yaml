_target_: simstudy.estimators.hard_threshold
threshold: universal
