_target_: simstudy.models.noise.gaussian
sigma: 1
n: 1
