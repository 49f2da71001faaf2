_target_: simstudy.estimators.global_local
