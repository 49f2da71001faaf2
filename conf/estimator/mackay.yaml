_target_: simstudy.estimators.mackay
