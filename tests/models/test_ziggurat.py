import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import MT19937, PCG64, SFC64, Generator
from numpy.testing import assert_array_equal, assert_equal

from simstudy.estimators import cloned_eb
from simstudy.models import ziggurat
from simstudy.models.ziggurat import normal

TAIL = 3.6541528853610088


def assert_same(make, shape, sd=1.0):
    ours, theirs = make(), make()
    expected = sd * theirs.standard_normal(shape)
    assert_array_equal(normal(ours, shape, sd).view(np.uint64), expected.view(np.uint64))
    assert_equal(ours.bit_generator.state, theirs.bit_generator.state)
    return expected


def test_the_fast_loop_is_in_use():
    assert ziggurat._tables() is not None


def test_ten_million_numbers_are_numpys_far_into_both_tails():
    z = assert_same(lambda: Generator(SFC64(1)), (10**7,))
    assert min(np.sum(z > TAIL), np.sum(z < -TAIL)) > 1000
    assert np.abs(z).max() > 5


@given(st.integers(0, 2**64), st.integers(0, 40), st.integers(0, 700), st.floats(1e-25, 1e25), st.booleans())
def test_any_shape_and_scale_leave_the_generator_as_numpy_does(seed, rows, p, sd, half_a_word_held):
    def make():
        rng = Generator(SFC64(seed))
        rng.random(int(half_a_word_held), dtype=np.float32)
        return rng

    assert_same(make, (rows, p), sd)


@pytest.mark.parametrize("bits", [PCG64, MT19937])
def test_other_bit_generators(bits):
    assert_same(lambda: Generator(bits(3)), (5000,), 2.0)


def test_points_on_the_edge_of_each_layer():
    inside = ziggurat._tables()[1]
    for layer in range(512):
        for point in range(max(inside[layer] - 1, 0), inside[layer] + 10):
            word = point << 9 | layer
            assert_same(lambda word=word: ziggurat._starting_with(word, Generator(SFC64(0))), (1024,))


def test_tables_that_do_not_reproduce_numpy_are_not_used(monkeypatch):
    monkeypatch.setattr(ziggurat, "_starting_with", lambda bits, rng: rng)
    monkeypatch.setattr(ziggurat, "_tables", ziggurat._tables.__wrapped__)
    assert ziggurat._tables() is None
    assert_same(lambda: Generator(SFC64(3)), (5000,))


def test_the_clone_takes_every_other_number_across_pieces():
    y = np.arange(150_000.0).reshape(3, -1)
    z = Generator(SFC64(5)).standard_normal((*y.shape, 2))
    assert_array_equal(cloned_eb(y, 4.0, R=9, rng=Generator(SFC64(5))).clone, y - 2 * z[..., 0])
