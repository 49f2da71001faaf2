_target_: simstudy.metrics.posterior_distance
