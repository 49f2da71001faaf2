_target_: simstudy.metrics.coverage
