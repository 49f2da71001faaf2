_target_: simstudy.models.noise.gaussian
sigma: 1
n: ${oc.select:'..signal._defaults_[noise.n]',1}
