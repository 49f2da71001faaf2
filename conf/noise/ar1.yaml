_target_: simstudy.models.noise.ar1
sigma: 1
n: ${oc.select:'..signal._defaults_[noise.n]',1}
rho: 0.5
