# simstudy figures 2
description: Horseshoe posteriors under four treatments of the global scale and the noise
_target_: simstudy.paper.figures.horseshoe_panels.posteriors
_draw_: simstudy.paper.plots.figure2.draw
y: [19.6, 20.4]
model: two_means  # or one_mean, which fits its plug-ins and ignores sigma and tau
sigma: 1
tau: 1
low: -10
high: 30
bins: 160
near_zero: 2
