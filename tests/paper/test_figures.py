from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_diabetes

from simstudy.cli import main
from tests.helpers import falling

PUBLISHED = Path(__file__).parents[2] / "figures"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("figures")
    assert main(["figures", "--out", str(out)]) == 0
    return out


@pytest.mark.parametrize("number", "12345")
def test_each_figure_is_written_and_a_second_run_gives_the_same_numbers(cli, folder, number):
    assert (folder / f"figure{number}.png").read_bytes().startswith(b"\x89PNG")
    pdf = (folder / f"figure{number}.pdf").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert b"/Subtype /Image" not in pdf
    cli("figures", number)
    assert Path(f"figures/figure{number}.csv").read_bytes() == (folder / f"figure{number}.csv").read_bytes()


@pytest.mark.parametrize("number", "12345")
def test_the_published_numbers_are_those_of_the_code(folder, number):
    name = f"figure{number}.csv"
    pd.testing.assert_frame_equal(pd.read_csv(folder / name), pd.read_csv(PUBLISHED / name), rtol=1e-6, atol=1e-9)


def test_figure1_shows_standard_normals(folder):
    table = pd.read_csv(folder / "figure1.csv")
    assert np.all(np.abs(table["quantile"] - stats.norm.ppf(table["probability"])) < 4 * table["quantile_se"])


def test_figure2_has_the_known_posteriors(folder):
    table = pd.read_csv(folder / "figure2.csv")
    panels = table.groupby("panel").first()
    assert_allclose(panels["posterior_mean"], [19.50, 8.83, 8.25, 15.57], atol=0.005)
    assert_allclose(panels["probability_near_zero"], [0, 0.180, 0.259, 0.073], atol=0.0005)
    near = table.query("left >= -2 and right <= 2").groupby("panel")["mass"].sum()
    assert_allclose(near, panels["probability_near_zero"], atol=1e-9)


def test_figure2s_other_reading_against_importance_sampling(cli):
    cli("figures", 2, "model=one_mean", "--out", "out")
    rng = np.random.default_rng(0)
    sigma = np.exp(rng.uniform(-4, 10, 2 * 10**6))
    scale = np.abs(rng.standard_cauchy(len(sigma)) * rng.standard_cauchy(len(sigma)))
    for panel, prior_sd in ((3, scale), (4, scale * sigma)):
        total = prior_sd**2 + sigma**2 / 2
        weights = stats.norm.pdf(20, scale=np.sqrt(total)) * stats.norm.pdf(0.8, scale=np.sqrt(2) * sigma)
        means = 20 * prior_sd**2 / total
        expected = np.average(means, weights=weights)
        se = np.linalg.norm(weights * (means - expected)) / weights.sum()
        assert pd.read_csv("out/figure2.csv").groupby("panel")["posterior_mean"].first()[panel] == pytest.approx(
            expected, abs=4 * se
        )


def test_figure3_is_least_squares_and_ordered_shrinkage(folder):
    table = pd.read_csv(folder / "figure3.csv")
    curve, coefficients = table.query("panel == 'curve'"), table.query("panel == 'coefficients'")
    assert_allclose(
        curve["least_squares"], np.polynomial.Legendre.fit(curve["x"], curve["y"], 15)(curve["x"]), atol=1e-7
    )
    assert np.all(np.diff(coefficients["shrunk"] / coefficients["least_squares"]) < 1e-8)


def test_figure4_and_its_overrides(cli):
    assert cli("figures", 4, "p=300", "noise_var=1e-3", "seed=2", "--out", "out").code == 0
    table = pd.read_csv("out/figure4.csv")
    assert len(table) == 300
    assert_allclose(table["estimate"], np.maximum(falling(table["x_squared"]) - 1e-3, 0), atol=1e-9)
    assert_allclose(table["majorant"], np.cumsum(falling(table["x_squared"])))


def test_figure5_uses_the_real_design(folder):
    table = pd.read_csv(folder / "figure5.csv").query("kind == 'design'")
    d = np.linalg.svd(load_diabetes().data)[1]
    assert_allclose(table["kappa"], np.concatenate([d**2 / (d**2 + k) for k in (1, 0.1, d**-2)]))


def test_table1s_plot(cli):
    assert cli("figures", "table1", "points=10").code == 0
    assert pd.read_csv("figures/table1.csv").query("x == 0")["risk"].round(4).tolist() == [
        0.4670,
        0.3160,
        0.1529,
        0.5724,
        0.3333,
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("6", "unknown figure"),
        ("5 seed=1", "unknown key"),
        ("4 p=1,2", "one value"),
        ("2 y=1", "two numbers"),
        ("3 n=9", "n=9"),
    ],
)
def test_bad_input(cli, words, message):
    result = cli("figures", *words.split())
    assert result.code == 2
    assert message in result.err
    assert not Path("figures").exists()
