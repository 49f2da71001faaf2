_target_: simstudy.estimators.crossfit_eb
fill: left
