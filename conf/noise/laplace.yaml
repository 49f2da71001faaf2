_target_: simstudy.models.noise.laplace
sigma: 1
n: ${oc.select:'..signal._defaults_[noise.n]',1}
