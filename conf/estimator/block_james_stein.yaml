_target_: simstudy.estimators.block_james_stein
length: null
threshold: 4.50524
