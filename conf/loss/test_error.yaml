_target_: simstudy.metrics.test_error
