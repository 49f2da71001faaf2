_target_: simstudy.estimators.gri
