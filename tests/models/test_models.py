import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import simstudy
from simstudy.models import noise, signals
from simstudy.models.draws import Model, NoiseKey, padded, stream
from simstudy.models.replicate_streams import replicate_streams
from simstudy.theory import pinsker


def model(signal, law, p):
    return Model(signal, law, NoiseKey(0, law.law, p, None))


@given(
    st.integers(1, 300),
    st.floats(1e-9, 1e9),
    st.sampled_from(["flat", "linear", "geometric", "spike", "zero"]),
    st.floats(0, 1),
    st.floats(0, 1),
)
def test_ordered_sparse_lies_in_its_class(s, R, shape, height, ratio):
    signal = signals.ordered_sparse(300, 1.0, s=s, R=R, shape=shape, height=height, ratio=ratio)
    squares = padded(model(signal, noise.gaussian(), 300).draw(0, 1).head, 300)[0] ** 2
    assert squares[0] <= R
    assert np.all(np.diff(squares) <= 0)
    assert not squares[s:].any()
    assert squares[0] == pytest.approx(0 if shape == "zero" else height * R)


def test_ordered_sparse_shapes():
    shapes = {"flat": [4, 4, 4, 4], "linear": [4, 3, 2, 1], "geometric": [4, 8**0.5, 2, 2**0.5], "spike": [4, 0, 0, 0]}
    for shape, expected in shapes.items():
        assert_allclose(signals.ordered_sparse(9, 1.0, s=4, shape=shape).amplitudes(), expected)


@given(
    st.integers(2, 500),
    st.floats(0.51, 6),
    st.floats(1e-9, 1e4),
    st.floats(1e-9, 1e3),
    st.sampled_from(["least_favourable", "polynomial", "spike"]),
)
def test_sobolev_lies_on_the_boundary(p, beta, radius, noise_var, shape):
    signal = signals.sobolev(p, noise_var, beta=beta, radius=radius, shape=shape, position=2)
    theta = signal.amplitudes()
    assert len(theta) == signal.support <= p
    assert np.sum(np.arange(1, len(theta) + 1) ** (2 * beta) * theta**2) == pytest.approx(radius**2, rel=1e-9, abs=0)


def test_the_least_favourable_signal_attains_the_minimax_risk():
    theta = signals.sobolev(10**15, 0.01, beta=1.5, radius=7).amplitudes()
    assert np.sum(0.01 * theta**2 / (theta**2 + 0.01)) == pytest.approx(pinsker.minimax_risk(10**15, 1.5, 7, 0.01))


def test_xu_redraws_theta_from_its_prior():
    draw = model(signals.xu(30, decay=3), noise.gaussian(), 30).draw(0, 2000)
    standardised = draw.head * np.arange(1, 31) ** 1.5
    assert stats.kstest(standardised.ravel(), "norm").pvalue > 1e-3
    assert abs(np.mean(standardised * (draw.y - draw.head))) < 4 / np.sqrt(standardised.size)


def test_deaton_has_a_residual_sum_of_squares():
    draw = model(signals.deaton(4, 15, coefficients=[1, -2]), noise.gaussian(sigma=3, n=15), 4).draw(0, 2000)
    assert_array_equal(padded(draw.head, 4), [[1, -2, 0, 0]])
    assert stats.kstest(draw.rss / 9, stats.chi2(11).cdf).pvalue > 1e-3
    assert stats.kstest((draw.y - [1, -2, 0, 0]).ravel(), stats.norm(scale=3 / 15**0.5).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("law", "marginal"),
    [
        (noise.gaussian(sigma=4, n=4), stats.norm(scale=2)),
        (noise.student_t(sigma=4, n=4, df=5), stats.t(5, scale=2 * 0.6**0.5)),
        (noise.laplace(sigma=4, n=4), stats.laplace(scale=2**0.5)),
        (noise.ar1(sigma=4, n=4, rho=0.8), stats.norm(scale=2)),
    ],
)
def test_noise_laws_have_variance_lambda(law, marginal):
    assert marginal.var() == pytest.approx(4)
    sampler = model(signals.fixed(20, theta=[0]), law, 20)
    y = np.vstack([sampler.draw(block, 2000).y for block in range(5)])
    assert min(stats.kstest(y[:, column], marginal.cdf).pvalue for column in (0, 19)) > 1e-3
    assert np.corrcoef(y[:, 3], y[:, 4])[0, 1] == pytest.approx(0.8 * law.law.startswith("ar1"), abs=0.04)
    assert_array_equal(sampler.draw(0, 7).y, y[:7])


def test_spectral_noise_rescales_the_gaussian_draw():
    plain, spectral = (simstudy.replicate(3, "p=20", *extra) for extra in ([], ["noise=spectral", "noise.decay=1"]))
    assert_allclose(spectral.noise_var, np.arange(1, 21) ** 2)
    assert_allclose(spectral.y - spectral.theta, (plain.y - plain.theta) * np.arange(1, 21))


def test_a_shuffled_signal_is_a_permutation():
    first, second = (simstudy.replicate(i, "p=50", "signal.shape=linear", "order=shuffled").theta for i in (0, 1))
    assert_array_equal(np.sort(first), np.sort(simstudy.replicate(0, "p=50", "signal.shape=linear").theta))
    assert not np.array_equal(first, second)


def test_the_fast_normal_gives_numpys_numbers():
    assert_array_equal(noise.normal(stream(1), (50, 1000)), stream(1).standard_normal((50, 1000)))


@pytest.mark.parametrize("size", [3, 199, 5000])
def test_a_replicates_generator_draws_numpys_numbers(size):
    streams = replicate_streams("test")
    plain = np.random.Generator(np.random.SFC64())
    plain.bit_generator.state = streams(300).bit_generator.state
    centre, scale = np.arange(size) - 1.5, np.linspace(0, 2, size)

    def draws(rng):
        return [
            *(rng.standard_normal(size), rng.standard_normal((2, size)), rng.standard_normal(), rng.normal()),
            *(rng.normal(centre), rng.normal(centre, scale + 1), rng.normal(1, scale), rng.normal(2, 3, size)),
            *(rng.normal(centre, 2, (2, size)), rng.normal(centre[:, None], [1, 2]), rng.integers(9, dtype=np.int32)),
            *(rng.normal(size=(2, size)), rng.normal(centre, size=size), rng.normal(np.array(1.0), 2, size)),
            *(rng.normal(np.arange(size)), rng.normal(centre[:0], scale[:0]), rng.normal(size=[size, 2])),
            *(rng.normal(centre[:, None], scale[:3] + 1), rng.standard_normal(np.int64(size)), rng.normal(centre, 0)),
        ]

    streams(7).integers(9, dtype=np.int32)  # It leaves half a word behind.
    for ours, theirs in zip(draws(streams(300)), draws(plain)):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    with pytest.raises(ValueError, match="scale"):
        streams(0).normal(centre, -scale - 1)
    children = [streams(replicate).spawn(2)[1].random() for replicate in (0, 1, 0)]
    assert children[0] == children[2] != children[1]
    assert len({replicate_streams("test")(replicate).random() for replicate in range(600)}) == 600


def test_an_amplitude_is_the_first_entry():
    signal = signals.ordered_sparse(9, 1.0, s=2, amplitude=-0.3, shape="linear")
    assert signal.amplitudes().tolist() == [-0.3, -0.15]
    assert signal.facts == {"s": 2, "R": 0.09}
    assert signal.bounds == signals.ordered_sparse(9, 1.0, s=2, R=0.09).bounds
    for other in ({"R": 4.0}, {"height": 0.5}):
        with pytest.raises(ValueError, match=r"signal\.amplitude"):
            signals.ordered_sparse(9, 1.0, s=2, amplitude=2.0, **other)


@pytest.mark.parametrize("null", ["signal.s=0", "signal.s=0 order=shuffled", "signal.amplitude=0"])
def test_every_rule_runs_on_the_global_null(null):
    rules = "estimator=glob(*,exclude=[hierarchical,deaton,pinsker,random_effects])"
    summary = simstudy.run(*null.split(), "p=30", rules, "replicates=4", jobs=1).summary.set_index("estimator")
    assert not summary.failures.any()
    assert summary.risk["oracle"] == 0 < summary.risk["mle"]
    assert "rate" not in summary or summary.rate.isna().all()


@pytest.mark.parametrize(("df", "finite"), [(2.5, False), (4, False), (4.1, True)])
def test_the_law_says_whether_its_squares_have_a_variance(df, finite):
    assert noise.student_t(df=df).squares_have_variance is finite
    assert np.isfinite(stats.t(df).moment(4)) == finite
