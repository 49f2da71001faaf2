_target_: simstudy.models.noise.spectral
sigma: 1
n: ${oc.select:'..signal._defaults_[noise.n]',1}
decay: 0.5
