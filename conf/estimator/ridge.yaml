_target_: simstudy.estimators.ridge
penalty: 1
