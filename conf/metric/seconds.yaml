_target_: simstudy.metrics.seconds
