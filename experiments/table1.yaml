# simstudy figures table1
description: The weights of Table 1 and their exact risk functions
_target_: simstudy.paper.figures.sequences.table1_rules
_draw_: simstudy.paper.plots.table1.draw
largest: 7
points: 71
