# What a study is when nothing overrides it. Each choice's own keys are in its group's folder.
defaults:
  - model: sequence
  - signal: ordered_sparse
  - noise: gaussian
  - estimator: isotonic_eb
  - loss: squared
  - _self_

metrics: []
keep: []
# A signal or a model may come with a p of its own, and a signal with a noise.n.
p: ${oc.select:.signal._defaults_.p,${oc.select:.model._defaults_.p,1000}}
seed: 0
order: natural
tail: full
replicates: 1000
precision: null
max_replicates: 1000000
controls: false
timeout: null
level: 0.95
tune: []
tune_by: null
