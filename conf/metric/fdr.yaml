_target_: simstudy.metrics.fdr
