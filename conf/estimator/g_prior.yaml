_target_: simstudy.estimators.g_prior
g: null
