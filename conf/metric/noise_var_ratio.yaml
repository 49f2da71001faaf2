_target_: simstudy.metrics.noise_var_ratio
