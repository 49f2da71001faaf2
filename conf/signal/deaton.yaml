_target_: simstudy.models.signals.deaton
coefficients: [2, -1.5, 1, 0.5]
_defaults_:
  p: 10
  noise.n: 50
