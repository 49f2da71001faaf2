_target_: simstudy.estimators.cp_truncation
penalty: 2
