_target_: simstudy.metrics.ball_coverage
