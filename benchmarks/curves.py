"""Test curves on [0, 1], designs for x, and R's mgcv as their rival."""

import io
import subprocess
import zlib

import numpy as np
import pandas as pd
from numpy import cos, exp, pi, sin

FEW, MANY = 60, 200  # Knots for mgcv.

# The function, the noise sd as a share of the function's own, and mgcv's knots.
SHAPES = {
    "line": (lambda x: x, 1, FEW),
    "sine + line": (lambda x: sin(2 * pi * x) + x, 0.5, FEW),
    "exponential": (lambda x: exp(4 * x), 0.3, FEW),
    "precise parabola": (lambda x: (x - 0.3) ** 2, 0.005, FEW),
    "weak arch": (lambda x: sin(pi * x), 3, FEW),
    "bump": (lambda x: exp(-200 * (x - 0.4) ** 2), 0.5, FEW),
    "kink": (lambda x: abs(x - 0.35), 0.2, FEW),
    "square root": (np.sqrt, 0.2, FEW),
    "logistic": (lambda x: np.tanh(15 * (x - 0.3)), 0.3, FEW),
    "step": (lambda x: 1.0 * (x > 0.45), 0.4, MANY),
    "seasonal": (lambda x: sin(24 * pi * x) + 2 * x, 0.3, MANY),
    "Doppler": (lambda x: np.sqrt(x * (1 - x)) * sin(2.1 * pi / (x + 0.05)), 0.2, 2 * MANY),
    "cubic": (lambda x: x * (x - 0.4) * (x - 0.9), 0.6, FEW),
    "Runge": (lambda x: 1 / (1 + 100 * (x - 0.5) ** 2), 0.3, FEW),
    "two peaks": (lambda x: 2e5 * x**11 * (1 - x) ** 6 + 1e4 * x**3 * (1 - x) ** 10, 0.7, FEW),
    "saturation": (lambda x: x / (0.05 + x), 0.4, FEW),
    "damped wave": (lambda x: exp(-4 * x) * cos(30 * x), 0.4, FEW),
    "HeaviSine": (lambda x: 4 * sin(4 * pi * x) - np.sign(x - 0.3) - np.sign(0.72 - x), 0.2, MANY),
    "two seasons": (lambda x: sin(16 * pi * x) + 0.5 * cos(32 * pi * x) + x**2, 0.4, MANY),
    "chirp": (lambda x: sin(70 * (1 - x) ** 3), 0.3, MANY),
    "constant": (np.zeros_like, 1, FEW),
    "Gompertz": (lambda x: exp(-8 * exp(-7 * x)), 0.25, FEW),
    "absorption": (lambda x: exp(-3 * x) - exp(-25 * x), 0.35, FEW),
    "hockey stick": (lambda x: np.maximum(x - 0.6, 0), 0.5, FEW),
    "sinc": (lambda x: np.sinc(12 * x - 5), 0.6, FEW),
    "sawtooth": (lambda x: 3 * x % 1, 0.4, MANY),
    "growing season": (lambda x: (1 + x) * cos(19 * pi * x + 1) + 3 * x**2, 0.35, MANY),
    "falling pitch": (lambda x: sin(25 * np.log(x + 0.06)), 0.3, MANY),
}
# These did not guide the design.
SET_ASIDE = {
    "logarithm": (lambda x: np.log(x + 0.02), 0.3, FEW),
    "plateau": (lambda x: np.tanh(25 * (x - 0.2)) - np.tanh(25 * (x - 0.7)), 0.4, FEW),
    "early peak": (lambda x: x**2 * exp(-12 * x), 0.5, FEW),
    "quartic": (lambda x: (x - 0.45) ** 4, 0.3, FEW),
    "pointed season": (lambda x: exp(sin(14 * pi * x)) + x, 0.3, MANY),
    "season and bump": (lambda x: sin(30 * pi * x) + 3 * exp(-40 * (x - 0.6) ** 2), 0.3, MANY),
    "rising pitch": (lambda x: sin(60 * x**2), 0.3, MANY),
    "fading Doppler": (lambda x: (1.2 - x) * sin(5 / (1.08 - x)), 0.2, MANY),
}


def _skewed(rng, n):
    x = rng.lognormal(0, 0.8, n)
    return x / x.max()


DESIGNS = {
    "even": lambda rng, n: np.linspace(0, 1, n),
    "uniform": lambda rng, n: rng.random(n),
    "skewed": _skewed,
    "tied": lambda rng, n: rng.permutation(np.resize(np.linspace(0, 1, max(5, n // 4)), n)),
    "gappy": lambda rng, n: (x := 0.75 * rng.random(n)) + 0.25 * (x > 0.5),
}
REPLICATES = {10: 30, 30: 20, 100: 10, 300: 4, 1000: 3, 10_000: 2}


def samples(shape, design, n):
    """Replicates of x, y and the true curve at x."""
    function, noise, _ = (SHAPES | SET_ASIDE)[shape]
    rng = np.random.default_rng([zlib.crc32(f"{shape} {design}".encode()), n])
    sigma = noise * (function(np.linspace(0, 1, 1000)).std() or 1)
    for _ in range(REPLICATES[n]):
        x = DESIGNS[design](rng, n)
        yield x, function(x) + sigma * rng.standard_normal(n), function(x)


def cases(shape):
    """Every n once, with the designs in turn."""
    start = list(SHAPES | SET_ASIDE).index(shape)
    return [(list(DESIGNS)[(start + i) % len(DESIGNS)], n) for i, n in enumerate(REPLICATES)]


_MGCV = """
suppressMessages(library(mgcv))
rows <- read.csv(file("stdin"))
for (task in split(rows, rows$task)) {
  known <- task[!is.na(task$y), ]
  # Knots go half by rank and half by value: mgcv's own, by rank alone, are too few in a long tail.
  values <- sort(unique(known$x))
  places <- (seq(0, 1, along.with = values) + (values - values[1]) / diff(range(values))) / 2
  at <- if (length(values) <= KNOTS) values else approx(places, values, seq(0, 1, length.out = KNOTS))$y
  model <- y ~ s(x, bs = "cr", k = length(at))
  seconds <- system.time(fit <- FITTER(model, data = known, knots = list(x = at), method = METHOD))[["elapsed"]]
  cat(format(c(seconds, predict(fit, task[is.na(task$y), ])), digits = 15), "\\n")
}
"""


def mgcv(tasks, knots, large=False):
    """For each (x, y, new x): the seconds that `gam` took, and its predictions. `bam` fits `large` data sooner."""
    rows = pd.concat(
        pd.DataFrame({"task": i, "x": np.r_[x, new], "y": np.r_[y, np.nan * new]})
        for i, (x, y, new) in enumerate(tasks)
    )
    fitter = 'FITTER <- mgcv::bam; METHOD <- "fREML"' if large else 'FITTER <- mgcv::gam; METHOD <- "REML"'
    lines = rscript(f"KNOTS <- {knots}; {fitter}{_MGCV}", rows.to_csv(index=False)).splitlines()
    return [(numbers[0], numbers[1:]) for numbers in (np.array(line.split(), float) for line in lines)]


def rscript(code, text=""):
    return subprocess.run(["Rscript", "-e", code], input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def r_table(expression):
    return pd.read_csv(io.StringIO(rscript(f"write.csv(na.omit({expression}), row.names = FALSE)")))
