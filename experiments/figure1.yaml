# simstudy figures 1
description: Linear and polynomial regression both reduce to normal means
_target_: simstudy.paper.figures.regressions.two_routes
_draw_: simstudy.paper.plots.figure1.draw
n: 100
terms: 10
sigma: 1
replicates: 1000
seed: 0
