_target_: simstudy.estimators.james_stein
t: 1
