_target_: simstudy.metrics.variance
