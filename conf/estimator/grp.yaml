_target_: simstudy.estimators.grp
