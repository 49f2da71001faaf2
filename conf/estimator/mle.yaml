_target_: simstudy.estimators.mle
