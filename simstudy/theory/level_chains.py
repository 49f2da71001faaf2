"""Priors on the ordered classes: |θ₁| ≥ |θ₂| ≥ … is a Markov chain on a grid of levels. The noise has variance 1."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from simstudy.validation import Array

FAILURE_PROBABILITY = 1e-9
_ROWS_AT_ONCE = 256
_RAREST_STEP = 1e-5  # A step that died out could never come back.
_EVENING = 0.005  # The noise of the ascent makes steps uneven, so each round evens them out a little.


@dataclass(frozen=True)
class LevelChain:
    """`steps[i, a, b]` is the probability that |θᵢ| is `levels[b]` if the one before was `levels[a]`.

    The levels ascend, and each matrix is lower triangular, so |θᵢ| never rises. The chain sets out from the top level.
    If `signed`, each θᵢ gets an independent random sign.
    """

    levels: Array
    steps: Array
    signed: bool

    @classmethod
    def sticky(cls, levels: Array, s: int, signed: bool, drops: float = 4) -> "LevelChain":
        """A chain that starts anywhere, and drops about so many times, mostly by a little."""
        distance = np.subtract.outer(np.arange(len(levels)), np.arange(len(levels)))
        rate = drops / (drops + s)
        step = (1 - rate) * np.eye(len(levels)) + rate * _normalised(np.tril(1 / (1.0 + np.abs(distance))))
        steps = np.repeat(step[None], s, axis=0)
        steps[0] = _normalised(np.tril(np.ones_like(step)))
        return cls(levels, steps, signed)

    def draw(self, rng: Generator, rows: int) -> Array:
        """θ, of shape (s, rows)."""
        state, theta = np.full(rows, len(self.levels) - 1), np.empty((len(self.steps), rows))
        for i, cumulative in enumerate(self.steps.cumsum(axis=2)):
            state = np.minimum(state, (cumulative[state] < rng.random((rows, 1))).sum(axis=1))
            theta[i] = self.levels[state]
        return theta * rng.choice([-1, 1], theta.shape) if self.signed else theta

    def observe(self, rng: Generator, rows: int) -> Array:
        return self.draw(rng, rows) + rng.standard_normal((len(self.steps), rows))


@dataclass(frozen=True)
class ChainPosterior:
    """The posterior for data of shape (s, rows). Arrays over the levels have the shape (s, rows, levels)."""

    evidence: Array  # The likelihood of yᵢ at each level, over the predictive density of yᵢ.
    forward: Array  # The law of level i given y₁ … yᵢ.
    backward: Array  # The factor by which later data change that law.
    mean: Array  # E(θᵢ | y), of shape (s, rows).
    loss: Array  # E((θᵢ − mean)² | y, level i).

    @property
    def total_variance(self) -> Array:
        """Σ Var(θᵢ | y), for each row. Its expectation is the Bayes risk."""
        return np.einsum("irk,irk,irk->r", self.forward, self.backward, self.loss)


def posterior(chain: LevelChain, y: Array) -> ChainPosterior:
    """By the forward and backward recursions."""
    levels, y = chain.levels, y[:, :, None]
    evidence, given_level = np.exp(-0.5 * (y - levels) ** 2), levels
    if chain.signed:
        mirrored = np.exp(-0.5 * (y + levels) ** 2)
        given_level = levels * (evidence - mirrored) / (evidence + mirrored)
        evidence += mirrored

    forward, backward = np.empty_like(evidence), np.ones_like(evidence)
    law = np.eye(len(levels))[-1]
    for i, step in enumerate(chain.steps):
        predicted = law @ step
        evidence[i] /= (predicted * evidence[i]).sum(axis=1, keepdims=True)
        law = forward[i] = predicted * evidence[i]
    for i in range(len(y) - 1, 0, -1):
        backward[i - 1] = (backward[i] * evidence[i]) @ chain.steps[i].T

    mean = (forward * backward * given_level).sum(axis=2)
    loss = levels**2 - given_level**2 + (given_level - mean[:, :, None]) ** 2
    return ChainPosterior(evidence, forward, backward, mean, loss)


def made_harder(chain: LevelChain, rng: Generator, rows: int, pace: float) -> LevelChain:
    """One round of ascent in the Bayes risk.

    The derivative of the Bayes risk in the mass of one θ is the Bayes rule's risk at that θ. So each step of the chain
    gains mass in proportion to exp(pace × the expected loss of the paths that take it).
    """
    fit = posterior(chain, chain.observe(rng, rows))
    # Each is a forward or backward factor times the expected loss of the coordinates that it covers.
    earlier, later = np.empty_like(fit.loss), np.zeros_like(fit.loss)
    carried = np.zeros_like(fit.loss[0])
    for i, step in enumerate(chain.steps):
        carried = earlier[i] = (carried @ step) * fit.evidence[i] + fit.forward[i] * fit.loss[i]
    onward = fit.evidence * fit.backward
    for i in range(len(chain.steps) - 1, -1, -1):
        later[i] = later[i] * fit.evidence[i] + onward[i] * fit.loss[i]
        if i > 0:
            later[i - 1] = later[i] @ chain.steps[i].T

    top = np.broadcast_to(np.eye(len(chain.levels))[-1], fit.loss[:1].shape)
    before = np.concatenate([top, fit.forward[:-1]]).transpose(0, 2, 1)
    loss_before = np.concatenate([0 * top, earlier[:-1]]).transpose(0, 2, 1)
    use = chain.steps * (before @ onward)
    loss = chain.steps * (loss_before @ onward + before @ later)
    usual = loss.sum(axis=2, keepdims=True) / (use.sum(axis=2, keepdims=True) + 1e-300)
    excess = _pooled(loss - usual * use) / (_pooled(use) + 1e-300)
    steps = chain.steps ** (1 - _EVENING * pace) * np.exp(np.clip(pace * excess, -1, 1))
    return replace(chain, steps=_normalised(np.tril(np.maximum(_normalised(steps), _RAREST_STEP))))


def _pooled(values: Array) -> Array:
    """Averaged over nearby coordinates, since one step is seldom taken. The nearer an end, the fewer are alike."""
    index = np.arange(len(values))
    width = 0.01 + np.minimum(index, index[::-1]) / 2
    distance = np.subtract.outer(index, index) / np.minimum.outer(width, width)
    return np.tensordot(np.exp(-0.5 * distance**2), values, 1)


def bayes_risk_from_below(chain: LevelChain, rng: Generator, rows: int) -> float:
    """A number that exceeds the chain's Bayes risk with probability under FAILURE_PROBABILITY.

    The posterior variances of `rows` fresh data sets are cut off at a cap, which can only lower their mean. The
    empirical Bernstein inequality for bounded variables (Maurer and Pontil, 2009) then gives a lower confidence limit.
    """

    def variances() -> Array:
        return posterior(chain, chain.observe(rng, _ROWS_AT_ONCE)).total_variance

    cap = 1.1 * variances().max()
    values = np.minimum(cap, np.concatenate([variances() for _ in range(math.ceil(rows / _ROWS_AT_ONCE))]))
    count, log_odds = len(values), math.log(2 / FAILURE_PROBABILITY)
    margin = math.sqrt(2 * values.var(ddof=1) * log_odds / count) + 7 * cap * log_odds / (3 * (count - 1))
    return float(values.mean() - margin)


def _normalised(weights: Array) -> Array:
    return weights / weights.sum(axis=-1, keepdims=True)
