_target_: simstudy.metrics.prediction
