_target_: simstudy.metrics.between_variance
