"""Rates and hypotheses as text."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simstudy.formulas import formula

NAMES = ("p", "s", "R", "lam")


@given(st.floats(1, 1e6), st.floats(1, 1e6), st.floats(1e-6, 1e6))
def test_a_formula_is_its_arithmetic(s, ratio, lam):
    value = formula("s·λ*log(e*p/s)^2 + min(R, lam, 3)/sqrt(p) - 2**-1*lam", NAMES)(
        {"p": s * ratio, "s": s, "R": 2, "lam": lam}
    )
    expected = s * lam * (1 + math.log(ratio)) ** 2 + min(2, lam) / math.sqrt(s * ratio) - lam / 2
    assert value == pytest.approx(expected)


def test_the_parts_of_a_formula():
    found = {(part, str(rest)) for part, rest in formula("2*lam*(s + sqrt(p))/R", NAMES).without_each_part()}
    assert found == {
        ("lam", "2*(s + sqrt(p))/R"),
        ("s + sqrt(p)", "2*lam/R"),
        ("s", "2*lam*sqrt(p)/R"),
        ("sqrt(p)", "2*lam*s/R"),
    }


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=8), st.floats(0.1, 4))
def test_a_formula_of_theta_runs_over_the_coordinates(theta, lam):
    text = "sum(min(θ**2, lam)) + 2*max(i*abs(theta)) + sum(theta != 0) + sum(lam)"
    expected = sum(min(x**2, lam) + (1 if x else 0) + lam for x in theta)
    expected += 2 * max(i * abs(x) for i, x in enumerate(theta, 1))
    assert formula(text, NAMES, of_theta=True).at_member({"lam": lam}, np.array(theta)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rate", "leading"),
    [
        ("lam*(p + 50*p**0.75)", "lam*p"),
        ("(1 + log(p))*sqrt(s + p)/(1 + p)", "log(p)*sqrt(p)/(1 + p)"),
        ("s + 2*lam", "s + 2*lam"),
        ("(s + p)**-1", "(s + p)**(-1)"),
        ("min(s + p, R)", "min(p, R)"),
    ],
)
def test_the_leading_part_as_p_grows(rate, leading):
    far = {"p": np.array([1e20, 1e40]), "s": np.ones(2), "R": np.ones(2), "lam": np.ones(2)}
    assert str(formula(rate, NAMES).leading_part(far)) == leading


def test_floor_and_ceil_are_those_of_exact_arithmetic():
    values = [formula(text, NAMES)({"p": 100}) for text in ("floor(0.29*p)", "ceil(0.07*p)", "floor(0.2899*p)")]
    assert values == [29, 7, 28]
