_target_: simstudy.metrics.power
