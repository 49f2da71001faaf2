_target_: simstudy.models.noise.laplace
sigma: 1
n: 1
