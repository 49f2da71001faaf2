_target_: simstudy.models.signals.ordered_sparse
s: 10
R: 16
amplitude: null
shape: flat
height: 1
ratio: 0.5
