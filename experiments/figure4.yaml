# simstudy figures 4
description: Xu's variance estimates from the least concave majorant
_target_: simstudy.paper.figures.sequences.majorant
_draw_: simstudy.paper.plots.figure4.draw
p: 1005
decay: 2
noise_var: 1.0e-6
seed: 0
