_target_: simstudy.metrics.squared
