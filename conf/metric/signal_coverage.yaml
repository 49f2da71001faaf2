_target_: simstudy.metrics.signal_coverage
