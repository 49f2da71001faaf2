_target_: simstudy.metrics.interval_length
