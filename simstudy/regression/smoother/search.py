"""The search for atoms. One is added, moved or dropped whenever that raises the marginal likelihood."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from simstudy.regression.smoother import prior
from simstudy.regression.smoother.atoms import (
    Atom,
    AtomParameter,
    Atoms,
    cost_of,
    fixed_cost,
    moved,
    owners,
    parameter_names,
    parameters_of,
    parts_of,
    tangents,
)
from simstudy.regression.smoother.evidence import AtomModel, Problem, Ridges, products
from simstudy.regression.smoother.proposals import Allowed, proposals
from simstudy.regression.smoother.trend import Trends, joined
from simstudy.validation import Array

_TRIES = 3  # Proposals that are fitted in full, though they promise no gain.
_WITHIN_REACH = 6.0  # What tuning may add to a proposal's log evidence.
_SETTLED = 0.1  # A smaller gain in log evidence ends the tuning.
_MOST_MOVES = 8
_LIKELY_TRENDS, _WORK = 24, 2000


class _Proposal(NamedTuple):
    atoms: Atoms
    ratios: Array
    log_evidence: float  # A rough one.
    trends: Trends  # Those that are likely with it.


def start(problem: Problem, atoms: Atoms = ()) -> AtomModel:
    """With the given atoms, tuned to this problem."""
    plain = AtomModel((), Ridges(problem, problem.columns(()), np.empty(0), problem.trends))
    if not atoms:
        return plain
    ratios = np.full(len(owners(atoms)), problem.largest_ratio(np.array(plain.noise_variance)))
    model = AtomModel(atoms, Ridges(problem, problem.columns(atoms), ratios, _trends_to_scan(plain, len(ratios))))
    return _tuned(AtomModel(atoms, replace(model.regression, ratios=model.better_ratios())), parameters_of(atoms))


def search(model: AtomModel, allowed: Allowed, least_gain: float) -> list[AtomModel]:
    """The best model that can be reached from this one by steps of `least_gain` or more, and then its neighbours."""
    model, smaller = _pruned(model)
    while True:
        grown, larger = _grown(model, allowed)
        if grown is model:
            break
        before = model.log_evidence
        model, smaller = _pruned(_tuned(grown, parameters_of(grown.atoms)))
        if model.log_evidence < before + max(least_gain, _SETTLED):
            break
    if model.atoms and all(neighbour.atoms for neighbour in smaller):
        smaller.append(start(model.problem))
    return sorted([model, *smaller, *larger], key=lambda model: -model.log_evidence)


def _likeliest(trends: Trends, log_joint: Array) -> Trends:
    return trends.take(np.sort(np.argsort(-log_joint)[:_LIKELY_TRENDS]))


def _affordable(columns: int) -> int:
    """How many trends a model is averaged over. The work for each grows with the square of the `columns`."""
    return _LIKELY_TRENDS + _WORK // (1 + columns) ** 2


def _with_likely_trends(model: AtomModel, count: int) -> AtomModel:
    trends = model.problem.trends.take(np.sort(model.trends_by_fit()[:count]))
    return AtomModel(model.atoms, replace(model.regression, trends=trends))


def _trends_to_scan(model: AtomModel, columns: int) -> Trends:
    """The likeliest, and an even choice of the others, since a new atom may call for quite another trend."""
    order = model.trends_by_fit()
    spread = np.arange(0, len(order), 1 + len(order) // (2 * _affordable(columns)))
    return model.problem.trends.take(np.union1d(order[: _LIKELY_TRENDS // 2], spread))


def _grown(model: AtomModel, allowed: Allowed) -> tuple[AtomModel, list[AtomModel]]:
    """The model with the proposals that gain, and the larger models that did not.

    The most promising few compete for the first place. More waves of a known season may then join the winner.
    """
    leaders = _leaders(model, _ranked(model, proposals(model, allowed)))
    trials = [_with(model, proposal, proposal.trends) for proposal in leaders[:_TRIES]]
    best = max(trials, key=lambda trial: trial.log_evidence, default=model)
    if best.log_evidence < model.log_evidence + _SETTLED:
        return model, trials
    for proposal in leaders:
        is_season = proposal.atoms[0].cycles in parts_of(model.atoms)
        if is_season and proposal.log_evidence > model.log_evidence and _has_room(best, proposal):
            trial = _with(best, proposal, best.regression.trends)
            best = max(best, trial, key=lambda rival: rival.log_evidence)
    return best, []


def _leaders(model: AtomModel, ranked: list[_Proposal]) -> list[_Proposal]:
    """The best proposal of each kind, if tuning could make it gain."""
    leaders: dict[tuple[str, bool, int, int], _Proposal] = {}
    for proposal in ranked:
        first = proposal.atoms[0]
        if proposal.log_evidence > model.log_evidence - _WITHIN_REACH and _has_room(model, proposal):
            leaders.setdefault((first.shape.kind, first.cycles > 0, first.harmonic, len(proposal.atoms)), proposal)
    return list(leaders.values())


def _has_room(model: AtomModel, proposal: _Proposal) -> bool:
    is_new = not any(atom in model.atoms for atom in proposal.atoms)
    return is_new and len(model.owners) + len(proposal.ratios) <= min(prior.MOST_COLUMNS, len(model.problem.u) / 2)


def _with(model: AtomModel, proposal: _Proposal, trends: Trends) -> AtomModel:
    problem, regression, known = model.problem, model.regression, parts_of(model.atoms)
    columns = joined(regression.columns, problem.columns(proposal.atoms))
    larger = Ridges(problem, columns, np.r_[regression.ratios, proposal.ratios], trends)
    new = [parameter for parameter in parameters_of(proposal.atoms) if parameter.part not in known]
    return _tuned(AtomModel(model.atoms + proposal.atoms, larger), new)


def _ranked(model: AtomModel, suggested: list[Atoms]) -> list[_Proposal]:
    """By Tipping and Faul's formulas for one more column, under every trend. New columns are taken as orthogonal."""
    if not suggested:
        return []
    problem, trends = model.problem, _trends_to_scan(model, len(model.owners))
    regression = replace(model.regression, trends=trends)
    atoms = tuple(dict.fromkeys(atom for proposal in suggested for atom in proposal))
    information, explained = _scores(regression, atoms)
    counts = np.array([atom.column_count for atom in atoms])
    known, ranked = parts_of(model.atoms), []
    pinning = model.cost - fixed_cost(model.atoms, len(problem.u))
    for proposal in suggested:
        at = [atoms.index(atom) for atom in proposal]
        least = regression.totals * len(at) / problem.df  # Where columns overlap, their shares add up to too much.
        noise = problem.noise_variance(np.maximum(regression.totals - explained[:, at].sum(axis=1), least))[:, None]
        clarity = explained[:, at] / noise
        ratios = np.minimum(np.maximum(clarity - counts[at], 1) / information[:, at], problem.largest_ratio(noise))
        gains = 1 + ratios * information[:, at] / counts[at]
        totals = np.maximum(regression.totals - np.sum(explained[:, at] * (1 - 1 / gains), axis=1), least)
        log_joint = regression.log_weights - np.log(gains) @ counts[at] / 2
        log_joint += problem.log_density(totals, trends.strength)

        best, cost = log_joint.argmax(), pinning + fixed_cost(model.atoms + proposal, len(problem.u))
        for part in parts_of(proposal).keys() - known.keys():
            cost += len(parameter_names(part)) * np.log1p(clarity[best].sum()) / 2
        log_evidence = log_joint[best] + np.log(np.exp(log_joint - log_joint[best]).sum()) - cost
        ranked.append(
            _Proposal(proposal, np.repeat(ratios[best], counts[at]), log_evidence, _likeliest(trends, log_joint))
        )
    return sorted(ranked, key=lambda proposal: -proposal.log_evidence)


def _scores(regression: Ridges, atoms: Atoms) -> tuple[Array, Array]:
    """For each trend and new atom: the squared length of what the model leaves of it, and the squares it explains."""
    trends, new = regression.trends, regression.problem.columns(atoms)
    lengths = np.concatenate([trends.removed[trends.kernel == k] @ terms.T**2 for k, terms in enumerate(new.terms)])
    lengths += np.einsum("ai,ai->a", new.rest, new.rest)
    along = np.linalg.inv(regression.roots) @ products(regression.with_response, new, trends)
    information = np.maximum(lengths - np.sum(along[:, :-1] ** 2, axis=1), 1e-9 * lengths + 1e-100)
    explained = (along[:, -1] * regression.roots[:, -1:, -1]) ** 2 / information
    starts = np.flatnonzero(np.diff(owners(atoms), prepend=-1))
    return np.add.reduceat(information, starts, axis=1), np.add.reduceat(explained, starts, axis=1)


def with_tangents(model: AtomModel, parameters: list[AtomParameter], trends: Trends) -> Ridges:
    """The model, linearised in the parameters. Each has a prior sd of one unit."""
    problem, regression = model.problem, model.regression
    columns = problem.basis.split(tangents(model.atoms, model.coefficients, parameters, problem.u))
    ratios = np.r_[regression.ratios, np.full(len(parameters), 1 / model.noise_variance)]
    return Ridges(problem, joined(regression.columns, columns), ratios, trends)


def _tuned(model: AtomModel, parameters: list[AtomParameter]) -> AtomModel:
    """Gauss-Newton steps in the `parameters`, and MacKay's in the atoms' prior variances."""
    model = _with_likely_trends(model, _LIKELY_TRENDS)
    positions = [parameters_of(model.atoms).index(parameter) for parameter in parameters]
    for _ in range(_MOST_MOVES):
        current = parameters_of(model.atoms)
        trial = _after_one_move(model, [current[at] for at in positions if at < len(current)])
        if trial.log_evidence <= model.log_evidence:
            break
        model, gain = trial, trial.log_evidence - model.log_evidence
        if gain < _SETTLED:
            break
        if gain > _WITHIN_REACH:  # Quite another trend may now be the best.
            model = _with_likely_trends(model, _LIKELY_TRENDS)
    return _with_likely_trends(model, _affordable(len(model.owners)))


def _after_one_move(model: AtomModel, parameters: list[AtomParameter]) -> AtomModel:
    regression = replace(model.regression, ratios=model.better_ratios())
    if not parameters:
        return AtomModel(model.atoms, regression)
    linearised = with_tangents(model, parameters, regression.trends.take(np.array([model.best])))
    moves = np.clip(linearised.posterior(0)[0][-len(parameters) :], -1.5, 1.5)
    for share in (1, 0.3):
        atoms = tuple(
            _moved_within(atom, dict(zip(parameters, share * moves)), model.problem.u) for atom in model.atoms
        )
        has_moved = np.array([new != old for new, old in zip(atoms, model.atoms)])
        columns = model.problem.columns(tuple(compress(atoms, has_moved)))
        trial = AtomModel(
            atoms, replace(regression, columns=regression.columns.updated(has_moved[model.owners], columns))
        )
        if trial.log_evidence > model.log_evidence:
            return trial
    return AtomModel(model.atoms, regression)


def _moved_within(atom: Atom, moves: dict[AtomParameter, float], u: Array) -> Atom:
    new = moved(atom, moves)
    if new.shape != atom.shape:
        new = new._replace(shape=new.shape.seen_at(u))
    if new.cycles != atom.cycles:
        new = new._replace(cycles=max(new.cycles, prior.FEWEST_CYCLES))
    return new


def _pruned(model: AtomModel) -> tuple[AtomModel, list[AtomModel]]:
    """Without the atoms that do not pay for themselves, and the smaller models that came close."""
    while True:
        smaller = []
        for dropped in _doubtful(model):
            stays = ~np.isin(model.owners, dropped)
            regression = model.regression
            regression = replace(regression, columns=regression.columns.take(stays), ratios=regression.ratios[stays])
            smaller.append(
                AtomModel(tuple(atom for at, atom in enumerate(model.atoms) if at not in dropped), regression)
            )
            if smaller[-1].log_evidence > model.log_evidence:
                model = smaller[-1]
                break
        else:
            return model, smaller


def _doubtful(model: AtomModel) -> list[tuple[int, ...]]:
    """Single atoms, and those that share a part, with the least to lose by Savage and Dickey's ratio."""
    shrinking = model.by_atom(np.log(np.diag(model.covariance) / model.regression.ratios))
    worth = (model.clarity + shrinking) / 2 - prior.COST_OF_ATOM
    losses: dict[tuple[int, ...], float] = {(index,): loss for index, loss in enumerate(worth)}
    for part, indices in parts_of(model.atoms).items():
        losses[tuple(indices)] = worth[indices].sum() - cost_of(part, len(model.problem.u))
    return [group for group in sorted(losses, key=losses.__getitem__)[:_TRIES] if losses[group] < 2 * _WITHIN_REACH]
