_target_: simstudy.models.signals.random_effects
variance: 1
_defaults_:
  p: 6
  noise.n: 5
