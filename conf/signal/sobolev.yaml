_target_: simstudy.models.signals.sobolev
beta: 1
radius: 10
shape: least_favourable
position: 1
