_target_: simstudy.metrics.profile_loss
