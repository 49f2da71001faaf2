_target_: simstudy.models.designs.regression
rows: 200
design: gaussian
rho: 0
decay: 0.5
basis: columns
block_size: 10
snr: null
_defaults_:
  p: 50
