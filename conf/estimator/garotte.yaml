_target_: simstudy.estimators.garotte
penalty: 1
