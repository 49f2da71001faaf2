"""`python -m benchmarks.shrink_coverage [coverage | signs | parts]`: the tables in docs/shrink-methods.md."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import simstudy
from simstudy.estimators import effect_priors, hierarchy


def sparse(share, size, rest=0.0):
    """Effects that are `size(rng, p)` in a share of the rows, and normal with sd `rest` in the others."""
    return lambda rng, p: np.where(rng.random(p) < share, size(rng, p), rng.normal(0, rest, p))


def normal(sd, decay=0.0):
    return lambda rng, p: rng.normal(0, sd / np.arange(1, p + 1) ** decay)


def student(rng, p):
    return rng.standard_t(3, p)


TIED_TO_NOISE = "normal, sd seᵢ²/2"
UNORDERED = {
    **{f"normal, sd {sd}": normal(sd) for sd in (0.2, 0.5, 1, 3)},
    "Student, 3 df": student,
    "Cauchy": lambda rng, p: rng.standard_cauchy(p),
    **{f"sparse: {share:.0%} normal with sd 3": sparse(share, normal(3)) for share in (0.05, 0.1, 0.2)},
    **{f"sparse: {share:.0%} equal to 4": sparse(share, lambda rng, p: 4.0) for share in (0.05, 0.1, 0.2)},
    "sparse: 5% equal to 6": sparse(0.05, lambda rng, p: 6.0),
    "5% equal to 6, the rest with sd 0.2": sparse(0.05, lambda rng, p: 6.0, rest=0.2),
    "none": normal(0),
    "two clusters, at ±20 with sd 0.5": lambda rng, p: rng.normal(rng.choice([-20, 20], p), 0.5),
    TIED_TO_NOISE: normal(0.5),
}
DECAYING = {"normal, sd 5/i": normal(5, decay=1), "normal, sd 3/√i": normal(3, decay=0.5)}
EFFECTS = UNORDERED | DECAYING
WITH_ORDER = [*DECAYING, "normal, sd 0.2", "normal, sd 0.5", "normal, sd 1", "sparse: 10% normal with sd 3"]
REPLICATES = {8: 400, 50: 200, 5000: 20}
SIGNED = {
    **{name: EFFECTS[name] for name in ("normal, sd 0.5", "normal, sd 1", "Student, 3 df")},
    "normal, mean 1 and sd 1": lambda rng, p: rng.normal(1, 1, p),
    **{name: EFFECTS[name] for name in ("sparse: 10% normal with sd 3", "sparse: 10% equal to 4")},
    "sparse: 20% Student": sparse(0.2, student),
    "sparse: 30% positive, gamma with mean 2": sparse(0.3, lambda rng, p: rng.gamma(4, 0.5, p)),
    "sparse: 50% normal with sd 2": sparse(0.5, normal(2)),
}
_ASHR = """
tables <- read.csv(commandArgs(TRUE)[1])
for (rows in split(tables, tables$table)) cat(ashr::get_lfsr(ashr::ash(rows$y, rows$se, "normal")), "\\n")
"""


def ratio_of_means(above, below):
    """With its standard error, from one pair for each table."""
    ratio = np.mean(above) / np.mean(below)
    return ratio, np.std(above - ratio * below) / np.mean(below) / np.sqrt(len(above) - 1)


def usual_errors(rng, p):
    return rng.uniform(0.5, 1.5, p)


def measure(effects, p, replicates, ordered=False, errors=usual_errors):
    """Coverage, and squared error over that of the raw estimates, each as (value, standard error)."""
    rng, runs = np.random.default_rng([1, p]), []
    for _ in range(replicates):
        theta, se = effects(rng, p), errors(rng, p)
        theta = 10 + theta * (se**2 if effects is UNORDERED[TIED_TO_NOISE] else 1)
        y = rng.normal(theta, se)
        fit = simstudy.shrink(y, se, order=np.arange(p) if ordered else None)
        mean, lower, upper = (fit[name].to_numpy() for name in ("mean", "lower", "upper"))
        runs.append([np.mean((lower <= theta) & (theta <= upper)), *np.sum((np.array([mean, y]) - theta) ** 2, axis=1)])
    covered, ours, raw = np.transpose(runs)
    return ratio_of_means(covered, np.ones(replicates)), ratio_of_means(ours, raw)


def tables_about_zero(effects, p, replicates):
    """θ, y and se, each of shape (replicates, p)."""
    rng = np.random.default_rng([2, p])
    theta, se = np.array([(effects(rng, p), usual_errors(rng, p)) for _ in range(replicates)]).swapaxes(0, 1)
    return theta, rng.normal(theta, se), se


def our_signs(y, se):
    """The claimed signs and their lfsr."""
    fits = [simstudy.shrink(*table) for table in zip(y, se)]
    return np.sign([fit["mean"] for fit in fits]), np.array([fit["lfsr"] for fit in fits])


def signs_of_ashr(y, se):
    with tempfile.TemporaryDirectory() as folder:
        file, script = Path(folder, "tables.csv"), Path(folder, "ash.R")
        numbers = np.repeat(np.arange(len(y)), y.shape[1])
        pd.DataFrame({"table": numbers, "y": y.ravel(), "se": se.ravel()}).to_csv(file, index=False)
        script.write_text(_ASHR)
        printed = subprocess.run(["Rscript", script, file], check=True, capture_output=True, text=True).stdout
    return np.sign(y), np.array(printed.split(), float).reshape(y.shape)


def selection(theta, signs, lfsr, cut=0.1):
    """Of the rows whose lfsr is below `cut`: their number in a table, their mean lfsr, and the share that is wrong."""
    chosen = lfsr < cut
    counts, wrong = chosen.sum(axis=1), (chosen & (signs * theta <= 0)).sum(axis=1)
    if not counts.any():
        return 0.0, np.nan, (np.nan, np.nan)
    return counts.mean(), lfsr[chosen].mean(), ratio_of_means(wrong, counts)


def _cell(measured):
    return "; ".join(f"{value:.3f} ± {se:.3f}" for value, se in measured)


def _print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def _print_head(*names):
    _print_row(*names)
    print("|---" * len(names) + "|")


def coverage():
    _print_head("effects", *(f"{p:,} rows" for p in REPLICATES))
    for name in UNORDERED:
        _print_row(name, *(_cell(measure(EFFECTS[name], *size)) for size in REPLICATES.items()))
    for name in WITH_ORDER:
        cells = (_cell(measure(EFFECTS[name], *size, ordered=True)) for size in REPLICATES.items())
        _print_row(f"{name}, with `--order`", *cells)


def signs():
    _print_head("effects", "50 rows", "ashr", "5,000 rows", "ashr")
    for name, effects in SIGNED.items():
        cells = []
        for p, replicates in ((50, 100), (5000, 8)):
            theta, y, se = tables_about_zero(effects, p, replicates)
            for method in (our_signs, signs_of_ashr):
                count, stated, (wrong, wrong_se) = selection(theta, *method(y, se))
                cells.append(f"{count:.1f}; {stated:.3f}; {wrong:.3f} ± {wrong_se:.3f}" if count else "0")
        _print_row(name, *cells)


@contextmanager
def _without(module, **replacements):
    effect_priors.effect_priors.cache_clear()
    with mock.patch.multiple(module, **replacements):
        yield
    effect_priors.effect_priors.cache_clear()


def _one_vague_row(rng, p):
    return np.r_[30, usual_errors(rng, p - 1)]


def _mostly_vague_rows(rng, p):
    return np.where(np.arange(p) < 0.45 * p, 1.0, 30.0)


def parts():
    """Each part of the prior is left out, on a kind of table that needs it."""
    trials = {
        "the sparse shape": (_without(effect_priors, SPARSE_PROBABILITY=1e-300), "sparse: 10% normal with sd 3", 500),
        "the powers a > 0": (_without(hierarchy, POWERS={0.0: 1.0}), TIED_TO_NOISE, 500),
        "the percentiles of seᵢ": (_without(hierarchy, without_extremes=np.asarray), "normal, sd 1", 8, _one_vague_row),
        "the bound on s": (_without(hierarchy, typical_variance=np.median), "normal, sd 1", 50, _mostly_vague_rows),
    }
    _print_head("part", "tables", "with it", "without it")
    for part, (leaving_out, name, p, *errors) in trials.items():
        arguments = (EFFECTS[name], p, 40 if p > 100 else 200, False, *errors)
        whole = measure(*arguments)
        with leaving_out:
            _print_row(part, f"{name}, {p} rows", _cell(whole), _cell(measure(*arguments)))


if __name__ == "__main__":
    for table in (coverage, signs, parts):
        if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
            table()
