_target_: simstudy.estimators.deaton
gamma: 2
prior_scale: 5
