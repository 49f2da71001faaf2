_target_: simstudy.metrics.binning_event
