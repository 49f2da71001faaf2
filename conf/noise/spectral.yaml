_target_: simstudy.models.noise.spectral
sigma: 1
n: 1
decay: 0.5
