_target_: simstudy.metrics.squared_bias
