"""Draws method.png: python docs/images/method.py"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from simstudy.estimators import isotonic_eb
from simstudy.isotonic import antitonic
from simstudy.reporting.plots.style import BLACK, BLUE, GREY, TEXT_WIDTH, VERMILION, journal_style

index = np.arange(1, 61)
theta = 5 * np.maximum(1 - index / 24, 0) * (-1) ** (index // 3)
y = theta + np.random.default_rng(0).standard_normal(len(index))

with journal_style():
    figure = Figure(figsize=(TEXT_WIDTH, 2.6))
    fit, estimate = figure.subplots(1, 2)
    fit.plot(index, y**2, ".", color=GREY, label="$y_i^2$")
    fit.step(index, antitonic(y**2), where="mid", color=BLUE, label=r"antitonic fit $\hat S_i$")
    fit.axhline(1, color=VERMILION, linestyle="--", linewidth=1, label=r"noise variance $\lambda$")
    fit.set(xlabel="$i$", title="(a) Fit a profile that never rises")
    estimate.plot(index, y, ".", color=GREY, label="data $y_i$")
    estimate.plot(index, theta, "_", color=BLACK, markersize=5, label=r"truth $\theta_i$")
    estimate.plot(index, isotonic_eb(y, 1.0).mean, ".", color=BLUE, label=r"estimate $\hat\theta_i$")
    estimate.set(xlabel="$i$", title=r"(b) Keep the fraction $(1 - \lambda/\hat S_i)_+$ of $y_i$", ylim=(-6, 8.5))
    fit.legend()
    estimate.legend()
    figure.savefig(Path(__file__).with_suffix(".png"))
