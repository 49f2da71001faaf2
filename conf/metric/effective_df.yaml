_target_: simstudy.metrics.effective_df
