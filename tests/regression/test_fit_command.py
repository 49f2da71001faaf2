import numpy as np
import pandas as pd
import pytest

from simstudy.data.fit import plot as fit_plot
from tests.regression.samples import peak


@pytest.mark.parametrize(
    ("x", "scale"), [([0.01, 1, 100], "log"), ([0, 0.01, 1, 100], "symlog"), ([1000.01, 1001, 1100], "linear")]
)
def test_the_plot_of_log_x(x, scale):
    x = np.array(x)
    assert fit_plot.draw(x, x, ("x", "y"), None, x, "spline", fit_plot.knee_of(x)).axes[0].get_xscale() == scale


def test_the_summary_names_the_rows_around_a_jump(cli):
    days = pd.date_range("2024-02-10", periods=40)
    y = np.random.default_rng(0).normal(30 * (days.month == 3))
    pd.DataFrame({"day": days, "y": y}).to_csv("data.csv", index=False)
    assert "between 2024-02-29 and 2024-03-01" in cli("fit", "data.csv", "--y", "y").out


def test_the_plot_reaches_the_top_of_a_narrow_peak(cli, monkeypatch):
    x, drawn, draw = np.arange(3000.0), [], fit_plot.draw
    monkeypatch.setattr(fit_plot, "draw", lambda *given: drawn.append(given[3]["fitted"]) or draw(*given))
    pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(50 * peak(x, 1234, 1.5))}).to_csv("a.csv", index=False)
    assert cli("fit", "a.csv", "--y", "y").code == 0
    assert drawn[0].max() == pytest.approx(pd.read_csv("results/fit/fitted.csv")["fitted"].max())
