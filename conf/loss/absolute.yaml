_target_: simstudy.metrics.absolute
