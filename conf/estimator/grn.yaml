_target_: simstudy.estimators.grn
