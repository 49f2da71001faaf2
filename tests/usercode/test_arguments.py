"""What a function's parameters get, what is said about it, and what is refused."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import simstudy
from simstudy.usercode.arguments import sort_parameters
from simstudy.usercode.signatures import Parameter, Signature
from tests.helpers import losses, only_row

SMALL = "p=25", "replicates=20"


def james_stein(y, variance):
    return max(0, 1 - (len(y) - 2) * variance / np.sum(y**2)) * y


def model(rng, sigma=2.0):
    return {"theta": np.zeros(5), "y": sigma * rng.standard_normal(5), "scale": sigma}


@pytest.mark.parametrize(
    ("keywords", "remedies"),
    [
        ({"estimator": lambda y, sigma=1.0: y, "noise__sigma": 0.5}, ["noise_var", "estimator.sigma=1"]),
        ({"estimator": lambda y, k=1, sd=1: y, "noise__n": [1, 4]}, ["noise_var", "estimator.sd=1"]),
        ({"estimator": lambda y, sigma2=0.5: y, "noise__sigma": 0.5}, ["noise_var", "estimator.sigma2=0.5"]),
        ({"estimator": lambda y, lam=1.0: y, "noise": "spectral"}, ["noise_var", "estimator.lam=1"]),
        ({"estimator": lambda y, noise_var, n: y}, ["rename n to p", "noise.n=1"]),
        ({"signal": lambda p, n: np.ones(p)}, ["rename n to p", "noise.n=1"]),
        ({"loss": lambda estimate, theta, n: 1.0}, ["rename n to p", "noise.n=1"]),
        ({"estimator": lambda y, threshold: y}, ["estimator.threshold=VALUE", "rename threshold to noise_var"]),
        ({"estimator": lambda y, lam: y}, ["estimator.lam=VALUE", "rename lam to noise_var"]),
        ({"estimator": lambda y, noise_var, theta=None: y}, ["remove its default", "another name"]),
        ({"estimator": lambda y, level=0.8: y, "level": 0.9}, ["remove the default", "estimator.level=0.8"]),
        ({"estimator": lambda y, level=0.8: y, "metrics": "coverage"}, ["remove the default", "estimator.level=0.8"]),
        ({"estimator": lambda y, scale=1.0: y, "model": model}, ["remove the default", "estimator.scale=1"]),
        ({"estimator": lambda y, sigma=1.0: y, "model": model}, ["${model.sigma}", "estimator.sigma=1"]),
        ({"estimator": lambda *arguments: arguments[0]}, ["functools.wraps"]),
        ({"signal": lambda height: np.ones(1000)}, ["signal.height", "name it p"]),
    ],
)
def test_two_readings_are_refused_with_the_remedy_for_each(keywords, remedies):
    with pytest.raises(simstudy.InputError) as refusal:
        simstudy.run(replicates=2, **keywords)
    for remedy in remedies:
        assert remedy in str(refusal.value)


def test_each_remedy_gives_the_number_that_was_meant():
    def with_sigma(y, sigma=1.0):
        return james_stein(y, sigma**2)

    request = *SMALL, "noise.sigma=0.5"
    expected = losses(*request, "estimator=james_stein")
    for keywords in [
        {"estimator": lambda data, v: james_stein(data, v)},
        {"estimator": lambda y, sigma2: james_stein(y, sigma2)},
        {"estimator": with_sigma, "estimator__sigma": "${noise.sigma}"},
        {"estimator": partial(with_sigma, sigma=0.5)},
        {"estimator": lambda y, sd=0.5: james_stein(y, sd**2)},
        {"estimator": lambda y, threshold: james_stein(y, threshold), "estimator__threshold": 0.25},
        {"estimator": lambda y, n: james_stein(y, 0.25 / n), "noise__n": 1},
    ]:
        assert_allclose(losses(*request, **keywords), expected)
    assert only_row(*request, estimator=with_sigma, estimator__sigma=1)["risk"] > expected.mean()


def test_the_truth_called_beta_is_not_the_smoothness():
    request = *SMALL, "signal=sobolev", "estimator=mle"
    assert_allclose(losses(*request, loss=lambda beta_hat, beta: np.sum((beta_hat - beta) ** 2)), losses(*request))


def test_a_vectorised_function_gets_what_it_names():
    @np.vectorize
    def hard(y, cut=2.0):
        return y if abs(y) > cut else 0.0

    expected = losses(*SMALL, "estimator=hard_threshold", "estimator.threshold=3")
    assert_allclose(losses(*SMALL, estimator=hard, estimator__cut=3), expected)


@pytest.mark.parametrize("dry", [[], ["--dry-run"]])
def test_a_run_says_once_what_each_parameter_gets(cli, write, dry):
    write("mine.py", "def f(data, v, s=None, k=1, grid=(1, 2)): return data\ndef m(estimate, lfdr): return 0")
    words = "p=10,20", "replicates=3", "estimator=mine.py:f,mle", "estimator.k=1,2", "metrics=mine.py:m"
    lines = [line for line in cli("run", *words, *dry).err.splitlines() if " gets " in line]
    assert lines == [
        "simstudy: estimator mine.py:f gets data = the data; v = the noise variance; "
        "s = the true number of nonzero θᵢ; k = 1 or 2; grid = its own default",
        "simstudy: metric mine.py:m gets estimate = the estimate; lfdr = the estimator's lfdr, if it has one",
    ]


def test_told_lists_what_came_from_the_cell():
    mine = {
        "plain": lambda y, noise_var: y,
        "truth": lambda y, theta, R: theta,
        "optional": lambda y, s=None: y,
        "bound": lambda y, s=3: y,
    }
    ours = "estimator=mle,oracle,cloned_eb,crossfit_eb"
    rows = simstudy.run(*SMALL, ours, "estimator.bins=pilot,true_scale", estimators=mine).rows
    assert {row["label"]: set((row["told"] or "").replace(",", " ").split()) for row in rows} == {
        "mle": set(),
        "oracle": {"theta"},
        "cloned_eb": {"R"},
        "cloned_eb(bins=true_scale)": {"theta", "R"},
        "crossfit_eb": {"s"},
        "plain": set(),
        "truth": {"theta", "R"},
        "optional": {"s"},
        "bound": set(),
    }
    assert not only_row(*SMALL, "estimator=crossfit_eb", "estimator.s=4")["told"]
    assert only_row(*SMALL, "estimator=pcr", "estimator.components=${signal.s}")["told"] == "s"


@given(st.from_regex(r"[a-z]{3,8}", fullmatch=True), st.sampled_from([..., 1.5]))
def test_an_arbitrary_later_parameter_is_a_key_and_never_gets_the_noise(name, default):
    name = f"my{name}"
    signature = Signature((Parameter("y", True, True), Parameter(name, True, default is ..., default)))
    interface, rules, defaults = sort_parameters("estimator", signature)
    binding = interface.bind(defaults, {"y", "noise_var", "theta", "p", "n", "s"})
    assert (binding.sources, list(rules)) == ({"y": "y"}, [name])
    assert binding.missing == ([name] if default is ... else [])
