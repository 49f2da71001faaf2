_target_: simstudy.metrics.type1
