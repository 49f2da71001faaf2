_target_: simstudy.estimators.hierarchical
