_target_: simstudy.estimators.oracle
