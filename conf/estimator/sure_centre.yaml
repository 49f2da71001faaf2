_target_: simstudy.estimators.sure_centre
