_target_: simstudy.estimators.efron_morris
