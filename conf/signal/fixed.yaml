_target_: simstudy.models.signals.fixed
theta: [3, 2, 1]
