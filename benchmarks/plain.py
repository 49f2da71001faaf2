"""Each estimator in plain vectorised NumPy, for a (replicates, p) batch with noise variance v. Nothing is checked."""

import functools

import numpy as np
from scipy import optimize, special

from benchmarks import scripts
from benchmarks.scripts import falling
from simstudy._numerics import chain, power_laws
from simstudy.estimators import unordered

RNG = np.random.default_rng(0)


def rowwise(rule):
    return lambda y, v, theta: np.array([rule(row / np.sqrt(v), RNG) for row in y]) * np.sqrt(v)


def weighted(weight):
    return lambda y, v, theta: weight(y**2 / v) * y


def universal(y, v):
    return np.sqrt(2 * v * np.log(y.shape[1]))


def unknown_sigma(y, rng):
    kept = 3 * len(y) // 4
    fit = falling(np.append(y[:kept] ** 2, np.mean(y[kept:] ** 2)), np.append(np.ones(kept), len(y) - kept))
    return np.append((1 - fit[-1] / fit[:-1]) * y[:kept], np.zeros(len(y) - kept))


def cp_truncation(y, v, theta):
    gain = np.cumsum(y**2 / v - 2, axis=1)
    return y * ((np.arange(y.shape[1]) <= gain.argmax(axis=1)[:, None]) & (gain.max(axis=1)[:, None] > 0))


def block_james_stein(y, v, theta):
    starts = np.arange(0, y.shape[1], int(np.log(y.shape[1])))
    sizes = np.diff(starts, append=y.shape[1])
    return np.repeat(np.maximum(1 - 4.50524 * sizes * v / np.add.reduceat(y**2, starts, axis=1), 0), sizes, axis=1) * y


def pinsker(y, v, theta):
    axes = np.arange(1.0, y.shape[1] + 1)
    mu = optimize.brentq(lambda mu: v * np.sum(axes * np.maximum(mu - axes, 0)) - 100, 1, 1e6)
    return np.maximum(1 - axes / mu, 0) * y


def sure(y, v, theta):
    t2, k = np.sort(y**2 / v, axis=1), np.arange(1, y.shape[1] + 1)
    risk = np.where(t2 <= 2 * np.log(y.shape[1]), np.cumsum(t2, axis=1) + (y.shape[1] - k) * t2 - 2 * k, np.inf)
    cut = np.sqrt(v * np.take_along_axis(t2, risk.argmin(axis=1)[:, None], axis=1))
    return np.sign(y) * np.maximum(np.abs(y) - cut, 0)


def slab_fit(z):
    up, down = special.erfcx((0.5 - z) / np.sqrt(2)), special.erfcx((0.5 + z) / np.sqrt(2))
    excess = 0.25 * np.sqrt(np.pi / 2) * (up + down) - 1
    low, high = np.zeros((len(z), 1)), np.ones((len(z), 1))
    for _ in range(30):
        w = (low + high) / 2
        rising = np.sum(excess / (1 + w * excess), axis=1, keepdims=True) > 0
        low, high = np.where(rising, w, low), np.where(rising, high, w)
    return w, up, down, excess


def spike_and_slab(y, v, theta):
    z = y / np.sqrt(v)
    w, up, down, excess = slab_fit(z)
    return w * (1 + excess) / (1 + w * excess) * (z - 0.5 * (up - down) / (up + down)) * np.sqrt(v)


def horseshoe(z, rng):
    u = np.arange(-30, 14, 0.3)
    removed = 1 / (1 + np.exp(2 * u))
    density = np.sqrt(removed) * np.exp(-0.5 * removed * z[:, None] ** 2)
    fit = optimize.minimize_scalar(lambda t: -np.log(density @ (1 / np.cosh(u - t))).sum(), bounds=(-np.log(len(z)), 0))
    prior = 1 / np.cosh(u - fit.x)
    return z * (density @ (prior * (1 - removed))) / (density @ prior)


def global_eb(y, v, theta):
    return np.maximum(1 - v / np.mean(y**2, axis=1, keepdims=True), 0) * y


def spike_and_slab_median(y, v, theta):
    z = np.abs(y) / np.sqrt(v)
    w, up, down, excess = slab_fit(z)
    beyond = w * (1 + excess) / (1 + w * excess) * up / (up + down)
    median = z - 0.5 - special.ndtri(special.ndtr(z - 0.5) / np.maximum(2 * beyond, 1))
    return np.sign(y) * np.where(beyond > 0.5, median, 0) * np.sqrt(v)


def toward_mean(lost):
    def rule(y, v, theta):
        residual = y - y.mean(axis=1, keepdims=True)
        return y - np.minimum((y.shape[1] - lost) * v / np.sum(residual**2, axis=1, keepdims=True), 1) * residual

    return rule


def one_chain(z, prior):
    """The log evidence and the weights, by the textbook forward-backward pass."""
    (v, mass), ends = chain.levels_at(chain.NODES, prior), chain.block_ends(z.shape[1])
    starts = np.append(0, ends[:-1])
    energies = np.add.reduceat(z**2, starts, axis=1).T[:, :, None]
    table = -((ends - starts)[:, None, None] * np.log(2 * np.pi * (1 + v)) + energies / (1 + v)) / 2
    likelihood = np.exp(table - table.max(axis=2, keepdims=True))
    draw = np.tril(np.tile(np.append(prior.ending, mass[1:]), (len(v), 1))) * (1 - np.eye(len(v)))
    draw += np.diag(np.append(1, np.full(len(v) - 1, prior.holding)))
    stay = (((prior.delay + starts) / (prior.delay + ends)) ** prior.rate)[:, None, None]
    moves = stay * np.eye(len(v)) + (1 - stay) * draw / draw.sum(axis=1, keepdims=True)
    forward, ahead, scales = np.empty_like(table), mass, np.empty((len(ends), len(z), 1))
    for block in range(len(ends)):
        scales[block] = (ahead * likelihood[block]).sum(axis=1, keepdims=True)
        forward[block] = ahead * likelihood[block] / scales[block]
        ahead = forward[block] @ moves[block]
    back = 1.0
    for block in range(len(ends) - 1, 0, -1):
        back = (back * likelihood[block] / scales[block]) @ moves[block - 1].T
        forward[block - 1] *= back
    log_evidence = (np.log(scales[:, :, 0]) + table.max(axis=2)).sum(axis=0)
    return log_evidence, np.repeat((forward @ (v / (1 + v))).T, ends - starts, axis=1)


def power_law(z):
    ends = chain.block_ends(z.shape[1])
    (steps, v, log_mass), sizes = power_laws.profiles(ends), np.diff(ends, prepend=0)
    v, energies = v[steps], np.add.reduceat(z**2, ends - sizes, axis=1)
    log_joint = log_mass - (sizes @ np.log(2 * np.pi * (1 + v)) + energies @ (1 / (1 + v))) / 2
    weights = special.softmax(log_joint, axis=1) @ (v / (1 + v)).T
    return special.logsumexp(log_joint, axis=1), np.repeat(weights, sizes, axis=1)


@functools.cache
def priors_without_order(p, dense=True):
    """Each prior's masses on the normals, and its probability."""
    spike, masses, odds = np.eye(len(unordered.CENTRES))[0], [], []
    for family in unordered.families(p, dense):
        members = [(1 - share) * spike + share * slab for share in family.shares for slab in family.slabs]
        masses, odds = masses + members, odds + [family.odds / len(members)] * len(members)
    return np.array(masses), np.array(odds) / sum(odds)


def without_order(z):
    """The log evidence and the posterior mean of one row under the priors without order, on 800 bins of z."""
    (masses, probability), v = priors_without_order(len(z)), unordered.VARIANCES[:, None]
    bins, width = np.linspace(z.min(), z.max(), 800, retstep=True)
    gap = bins - unordered.CENTRES[:, None]
    density = np.exp(-(gap**2) / (2 + 2 * v)) / np.sqrt(2 * np.pi * (1 + v))
    marginal, counts = masses @ density, np.bincount(np.rint((z - z.min()) / width).astype(int))
    log_joint = np.log(probability) + np.log(marginal) @ counts
    removed = special.softmax(log_joint) @ (masses @ (density * gap / (1 + v)) / marginal)
    return special.logsumexp(log_joint), z - np.interp(z, bins, removed)


def integrated(either_order):
    def rule(y, v, theta):
        z = y / np.sqrt(v)
        priors = chain.chains(z.shape[1])
        ordered, odds = (
            (*(one_chain(z, prior) for prior in priors), power_law(z)),
            [*(prior.odds for prior in priors), 1],
        )
        fits = [(log_evidence, weights * z) for log_evidence, weights in ordered]
        fits += [zip(*map(without_order, z))] if either_order else []
        shares = odds + [sum(odds)] * either_order
        log_evidence, means = map(np.array, zip(*fits))
        chance = special.softmax(log_evidence + np.log(shares)[:, None], axis=0)
        return (chance[:, :, None] * means).sum(axis=0) * np.sqrt(v)

    return rule


PLAIN = {
    "ordered_bayes": integrated(False),
    "global_local": integrated(True),
    "isotonic_eb": rowwise(scripts.isotonic_eb),
    "isotonic_eb_unknown_sigma": rowwise(unknown_sigma),
    "deaton": rowwise(scripts.deaton),
    "cloned_eb": rowwise(scripts.cloned_eb),
    "crossfit_eb": rowwise(scripts.crossfit_eb),
    "horseshoe": rowwise(horseshoe),
    "mle": lambda y, v, theta: y.copy(),
    "oracle": lambda y, v, theta: theta**2 / (theta**2 + v) * y,
    "james_stein": lambda y, v, theta: np.maximum(1 - (y.shape[1] - 2) * v / np.sum(y**2, axis=1)[:, None], 0) * y,
    "global_eb": global_eb,
    "mackay": global_eb,
    "ridge": lambda y, v, theta: y / (1 + 1.0),
    "pcr": lambda y, v, theta: y * (np.arange(y.shape[1]) < 10),
    "g_prior": lambda y, v, theta: 0.5 * y,
    "garotte": weighted(lambda t2: np.maximum(1 - 1 / t2, 0)),
    "grn": weighted(lambda t2: t2 / (1 + t2)),
    "gri1": weighted(lambda t2: 1 / (1 + (1 + 1 / t2) ** 2 / t2)),
    "gri": weighted(lambda t2: np.where(t2 > 4, (1 + np.sqrt(np.maximum(1 - 4 / t2, 0))) / 2, 0)),
    "grp": weighted(lambda t2: t2 > 2),
    "grc": weighted(lambda t2: np.maximum(1 - 1 / t2, 0)),
    "cp_truncation": cp_truncation,
    "block_james_stein": block_james_stein,
    "pinsker": pinsker,
    "soft_threshold": lambda y, v, theta: np.sign(y) * np.maximum(np.abs(y) - universal(y, v), 0),
    "soft_threshold(threshold=sure)": sure,
    "hard_threshold": lambda y, v, theta: y * (np.abs(y) > universal(y, v)),
    "spike_and_slab": spike_and_slab,
    "spike_and_slab(summary=median)": spike_and_slab_median,
    "efron_morris": toward_mean(3),
    "sure_centre": toward_mean(0),
}
