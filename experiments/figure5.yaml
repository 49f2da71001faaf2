# simstudy figures 5
description: Ridge shrinkage profiles on the diabetes design
_target_: simstudy.paper.figures.regressions.ridge_profiles
_draw_: simstudy.paper.plots.figure5.draw
penalties: [1, 0.1]
power: 2
