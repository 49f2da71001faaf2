_target_: simstudy.estimators.grc
