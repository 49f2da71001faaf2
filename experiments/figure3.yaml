# simstudy figures 3
description: Deaton's ordered shrinkage of polynomial coefficients
_target_: simstudy.paper.figures.regressions.deaton_fit
_draw_: simstudy.paper.plots.figure3.draw
n: 100
terms: 16
coefficients: [12, 9, -7, 5]
sigma: 1
gamma: 2
prior_scale: 5
seed: 0
