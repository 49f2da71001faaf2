_target_: simstudy.metrics.collapse
