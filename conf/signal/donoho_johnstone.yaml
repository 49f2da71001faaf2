_target_: simstudy.models.donoho_johnstone.donoho_johnstone
function: doppler
basis: wavelet
sd: 7
_defaults_:
  p: 1024
