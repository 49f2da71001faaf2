_target_: simstudy.estimators.horseshoe
tau: mmle
