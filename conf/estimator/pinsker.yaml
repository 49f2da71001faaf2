_target_: simstudy.estimators.pinsker
