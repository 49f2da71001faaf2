# What a study is when nothing overrides it. Each choice's own keys are in its group's folder.
model: sequence
signal: ordered_sparse
noise: gaussian
estimator: isotonic_eb
loss: squared
metrics: []
keep: []
p: 1000
seed: 0
order: natural
tail: full
replicates: 1000
precision: null
max_replicates: 1000000
controls: false
timeout: null
