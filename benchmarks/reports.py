"""Tables, plots and a whole report, beside the pandas and Matplotlib that one would write from the replicates."""

import io
import tempfile

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import simstudy
from benchmarks.harness import race, row, side_by_side
from simstudy.results.results import Results
from simstudy.study import Study, results_of

ESTIMATORS = "estimator=isotonic_eb,james_stein,soft_threshold,hard_threshold,cp_truncation,mle"
KEYS = ["signal.s", "p"]


def script_table(study):
    """Means, standard errors, and bold by a paired comparison with the best."""
    cells = {}
    for setting, group in study.replicates.groupby(KEYS):
        losses = group.pivot(index="replicate", columns="label", values="loss")
        gaps = losses.sub(losses[losses.mean().idxmin()], axis=0)
        text = losses.mean().map("{:.3g}".format) + r" $\pm$ " + losses.sem().map("{:.2g}".format)
        cells[setting] = text.where(gaps.mean() > 2 * gaps.sem(), r"\textbf{" + text + "}")
    return pd.DataFrame(cells).to_latex()


def script_plot(study):
    figure = Figure(layout="constrained")
    summary = study.replicates.groupby([*KEYS, "label"])["loss"].agg(["mean", "sem"]).reset_index()
    panels = summary.groupby("signal.s")
    for axes, (s, panel) in zip(np.ravel(figure.subplots(1, len(panels), sharey=True)), panels):
        for label, curve in panel.groupby("label"):
            axes.plot(curve["p"], curve["mean"], "o-", label=label)
            axes.fill_between(curve["p"], curve["mean"] - 2 * curve["sem"], curve["mean"] + 2 * curve["sem"], alpha=0.2)
        axes.set(xscale="log", yscale="log", xlabel="$p$", title=f"$s$ = {s}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(io.BytesIO(), format="pdf")


def rows():
    small = simstudy.run("signal.s=5,20,50", "p=100,300,1000,3000", ESTIMATORS)
    large = simstudy.run("signal.s=range(1,26)", "p=range(50,450,10)", "replicates=200", ESTIMATORS)

    def fresh(function, study):
        """With nothing remembered from the round before."""
        results = results_of(study)
        return lambda: function(Study(Results(results.request, results.held)))

    for case, study, rounds in (("12 cells", small, 3), ("1,000 cells", large, 1)):
        ours = fresh(lambda study: study.table().to_latex(), study)
        yield race("study.table", f"6 estimators, {case}", ours, "pandas", fresh(script_table, study), 1, rounds)
    ours = fresh(lambda study: study.plot(bounds=False).savefig(io.BytesIO(), format="pdf"), small)
    yield race("study.plot", "6 estimators, 12 cells", ours, "pandas and Matplotlib", fresh(script_plot, small), 1)
    with tempfile.TemporaryDirectory() as folder:
        (taken,) = side_by_side(fresh(lambda study: study.report(folder), large), rounds=1)
    yield row("study.report", "6 estimators, 1,000 cells", taken)
