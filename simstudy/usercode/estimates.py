"""An estimator's answers: θ̂, and whichever of its other fields the metrics read."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from simstudy.estimators.contract import Estimate
from simstudy.estimators.marginals import AS_GIVEN
from simstudy.usercode import aligning, regressors, stated_marginals
from simstudy.usercode.answers import Answers, Rows, private, real
from simstudy.usercode.failures import Failure, WrongShapeError
from simstudy.validation import Array

# The fields that depend on `level`. `covered` says whether each interval holds θᵢ.
AT_A_LEVEL = frozenset({"lower", "upper", "covered", "selected"})
_FOR_EACH_COORDINATE = ("mean", "weights", *stated_marginals.NAMES)
_DERIVED = AT_A_LEVEL | {"posterior_variance", "predictions"}
_OF_THE_MARGINALS = AT_A_LEVEL | {"variance", "posterior_variance"}
# Where one of these entries is absent a default takes its place, so a slip in its name would change a number.
_STEMS = {"selected": "select", "lower": "lower", "upper": "upper", "intercept_": "intercept"}


@dataclass(frozen=True)
class Wanted:
    """Which fields to collect, and what is needed to work them out. The functions take a row."""

    fields: frozenset[str]
    level: float
    theta: Callable[[], Array]  # With a row for each replicate.
    y: Sequence[Any] | None = None  # If θ̂/y are the weights of an estimator that gives none.
    labels: Mapping[int, Sequence[aligning.Labels | None]] = field(default_factory=dict)
    design: Callable[[int], Any] | None = None
    new_rows: Callable[[int], Any] | None = None  # Where a fit that is not linear predicts.
    rotated_for: frozenset[str] = frozenset()  # In a regression's sequence form, the fields that are wanted of β.


class Estimates(Answers):
    """Our own rules give one `whole` batch. Otherwise each field is a list, with None where a row lacks it."""

    def __init__(self, count: int, shape: tuple[int, ...], wanted: Wanted) -> None:
        super().__init__(count, shape)
        self.wanted = wanted
        self.whole: Estimate | None = None
        self.fields: dict[str, Any] = {}
        self.without_mean: set[int] = set()  # Rows whose fit only predicts.
        self.predicts = False  # Whether the estimator has a way of its own to predict y.
        self._plain_fields = wanted.fields - _DERIVED - _OF_THE_MARGINALS
        self._stated = stated_marginals.StatedMarginals(count, shape)

    def reset(self) -> None:
        super().reset()
        self.whole, self.fields, self.without_mean = None, {}, set()
        self._stated = stated_marginals.StatedMarginals(self.count, self.shape)

    def take(self, answer: Estimate) -> None:
        self.whole = answer

    def put(self, rows: Rows, answer: Any) -> None:
        if type(answer) is np.ndarray and not self.wanted.fields:
            Answers.put(self, rows, answer)
            return
        entries = self._entries(rows, answer)
        if "predict" in entries and isinstance(rows, int):
            self.predicts = True
            self._put_predictions(rows, entries)
            if rows in self.without_mean:
                return
        if any(type(value) is not np.ndarray and aligning.is_labelled(value) for value in entries.values()):
            entries = self._in_order(rows, entries)
        Answers.put(self, rows, entries["mean"])
        for name in self._plain_fields:
            self.store(name, rows, self._checked(rows, name, entries.get(name)))
        if self.wanted.fields.isdisjoint(_OF_THE_MARGINALS):
            return
        if isinstance(answer, Estimate) and answer.marginals is not AS_GIVEN:  # It is one of our rules'.
            self.store("variance", rows, copy.copy(entries.get("variance")))
            self.store_marginals(rows, answer)
        else:
            names = _marginals_to_read(self.wanted.fields)
            self._stated.put(rows, {name: value for name in names if (value := entries.get(name)) is not None})

    def finish(self) -> None:
        """Check the variances, limits and selections that were put, and work out the fields that follow from them."""
        for row, fault in self._stated.faults().items():
            self.errors.setdefault(row, Failure(fault))
        for rows, stated in self._stated.groups(failed=self.errors):
            if "variance" in self.wanted.fields:
                self.store("variance", rows, stated.get("variance"))
            self.store_marginals(rows, Estimate(self.values[rows], marginals=AS_GIVEN, **stated))

    def _entries(self, rows: Rows, answer: Any) -> Mapping[str, Any]:
        """The answer as a mapping, whichever of the allowed forms it has."""
        if type(answer) is np.ndarray:
            return {"mean": answer}
        if isinstance(answer, Estimate):
            return self._entries_of_an_estimate(answer)
        if isinstance(answer, dict | Mapping) or {"mean", "estimate"} & set(getattr(answer, "columns", ())):
            _require_clear_names(tuple(answer.keys()), self.wanted.fields, self.wanted.rotated_for)
            return {"mean": answer.get("estimate"), "intercept_": answer.get("intercept"), **answer}
        if isinstance(rows, int) and self.wanted.design and regressors.is_fitted_model(answer):
            self.predicts = hasattr(answer, "predict")
            return regressors.entries_of(answer, self.wanted.design(rows), self.wanted.new_rows is not None)
        return {"mean": answer}

    def _entries_of_an_estimate(self, answer: Estimate) -> Mapping[str, Any]:
        """Only what is wanted is read, since an Estimate may compute a field when it is read."""
        names = {"mean", *self.wanted.fields}
        if answer.marginals is AS_GIVEN:
            _require_clear_names(tuple(answer._fields), self.wanted.fields, self.wanted.rotated_for)
            names.update(_marginals_to_read(self.wanted.fields))
        entries = {name: getattr(answer, name, None) for name in names}
        if "intercept_" in names and entries["intercept_"] is None:
            entries["intercept_"] = getattr(answer, "intercept", None)
        return entries

    def _put_predictions(self, row: int, entries: Mapping[str, Any]) -> None:
        if self.wanted.new_rows is not None:
            new_rows = self.wanted.new_rows(row)
            predictions = real(entries["predict"](new_rows), " as predictions").reshape(len(new_rows))
            self.store("predictions", row, predictions)
        if entries.get("mean") is None:
            if self.wanted.new_rows is None:
                raise ValueError("its fit is not linear in X, so it has no θ̂. Use loss=test_error, in model=regression")
            self.without_mean.add(row)

    def _labels(self, rows: Rows) -> Sequence[aligning.Labels | None]:
        if isinstance(rows, int):
            return self.wanted.labels.get(rows, [])
        return [None, *self.wanted.labels.get(rows.start or 0, [])]

    def _in_order(self, rows: Rows, entries: Mapping[str, Any]) -> Mapping[str, Any]:
        """The entries, with each labelled one that has a value for each coordinate as an array in θ's order."""
        self._require_one_order(rows, entries)
        shape, in_order = self.values[rows].shape, dict(entries)
        for name in {"mean", *self._plain_fields, *_marginals_to_read(self.wanted.fields)}:
            value = entries.get(name)
            if aligning.is_labelled(value) and (name in _FOR_EACH_COORDINATE or value.shape == shape):  # type: ignore[union-attr]
                in_order[name] = aligning.aligned(value, self._labels(rows))
        return in_order

    def _require_one_order(self, rows: Rows, entries: Mapping[str, Any]) -> None:
        """Beside an entry whose labels are out of order, one without labels could be in either order."""
        given: dict[str, Any] = {name: entries.get(name) for name in _FOR_EACH_COORDINATE}
        labelled = [name for name, value in given.items() if aligning.is_labelled(value)]
        plain = [name for name, value in given.items() if name not in labelled and len(np.unique(value)) > 1]
        if plain and any(aligning.is_reordered(given[name], self._labels(rows)) for name in labelled):
            raise ValueError(
                f"returned {labelled[0]} with labels in another order than θ's, and {plain[0]} without any"
            )

    def _checked(self, rows: Rows, name: str, value: Any) -> Any:
        if name != "weights":
            return private(value)
        if value is None:
            return self._implied_weights(rows)
        weights = np.empty_like(self.values[rows])
        weights[...] = stated_marginals.for_each_coordinate(name, value, weights.shape)
        if not np.isfinite(weights).all():
            raise ValueError("returned NaN or infinity as weights")
        return weights

    def _implied_weights(self, rows: Rows) -> Array | None:
        mean = self.values[rows]
        if self.wanted.y is None or np.shape(self.wanted.y[rows]) != np.shape(mean):
            return None
        y = np.asarray(self.wanted.y[rows])
        return np.divide(mean, y, out=np.zeros_like(mean), where=y != 0)  # type: ignore[no-any-return]

    def store_marginals(self, rows: Rows | list[int], fit: Estimate) -> None:
        theta = self.wanted.theta().reshape(self.count, *self.shape)[rows] if "covered" in self.wanted.fields else None
        for name, value in _marginal_fields(fit, self.wanted, theta).items():
            self.store(name, rows, value)

    def store(self, name: str, rows: Rows | list[int], value: Any) -> None:
        """One field of one replicate, or of several."""
        if value is None:
            return
        if name not in self.fields:
            self.fields[name] = [None] * self.count
        if isinstance(rows, int):
            self.fields[name][rows] = value
            return
        listed = range(self.count)[rows] if isinstance(rows, slice) else rows
        if np.ndim(value) and len(value) != len(listed):
            raise WrongShapeError(f"returned {name} with {len(value)} rows, for a batch of {len(listed)}")
        if isinstance(value, np.ndarray) and value.ndim and len(listed) == self.count:
            self.fields[name] = value
            return
        for row, of_the_row in zip(listed, list(value) if np.ndim(value) else [value] * len(listed)):
            self.fields[name][row] = of_the_row

    def field(self, name: str) -> Any:
        """An entry for each replicate, or None if no replicate has one."""
        if self.whole is None:
            return self.where_there_is_a_mean(self.values) if name == "estimate" else self.fields.get(name)
        if name == "estimate":
            return self.whole.mean
        if name not in _DERIVED:
            return getattr(self.whole, name, None)
        if not self.fields:
            theta = self.wanted.theta() if "covered" in self.wanted.fields else None
            self.fields = _marginal_fields(self.whole, self.wanted, theta)
        return self.fields.get(name)

    def where_there_is_a_mean(self, values: Array) -> Any:
        """The values, as a field that the rows without θ̂ lack."""
        if not self.without_mean:
            return values
        if len(self.without_mean | self.errors.keys()) == self.count:
            return None
        return [None if row in self.without_mean else value for row, value in enumerate(values)]

    @property
    def intercepts(self) -> Array:
        """That of each replicate, which is 0 where none was fitted."""
        fitted = self.field("intercept_")
        if fitted is None:
            return np.zeros(self.count)
        return np.array([0.0 if intercept is None else np.ravel(intercept)[0] for intercept in fitted])

    def copy_rows(self, source: "Estimates", rows: Array) -> None:
        """Make these replicates those of `source`."""
        if not len(rows):
            return
        self.values[rows] = source.means[rows]
        copied = set(rows.tolist())
        self.without_mean = self.without_mean - copied | source.without_mean & copied
        for name in self.wanted.fields - {"seconds"}:
            values = source.field(name)
            if values is not None or name in self.fields:
                own = self.fields.setdefault(name, [None] * self.count)
                for row in copied:
                    own[row] = None if values is None else values[row]

    @property
    def means(self) -> Array:
        """θ̂ with a row for each replicate. A row that has none holds zeros."""
        return self.values.reshape(self.count, -1) if self.whole is None else self.whole.mean

    def for_rows(self, rows: list[int]) -> "Estimates":
        whole = self.wanted
        wanted = replace(
            whole,
            theta=lambda: whole.theta()[rows],
            y=None if whole.y is None else [whole.y[row] for row in rows],
            labels={position: whole.labels[row] for position, row in enumerate(rows) if row in whole.labels},
        )
        part = Estimates(len(rows), self.shape, wanted)
        part.reset()
        return part

    def numbers_of(self, row: int) -> dict[str, Any]:
        return {"estimate": self.values[row]} | {name: values[row] for name, values in self.fields.items()}

    def squared_error(self, head: Array, counts: Array | None) -> Array:
        return (self.whole or Estimate(self.means)).loss(head, counts)


def _marginal_fields(fit: Estimate, wanted: Wanted, theta: Array | None) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if "selected" in wanted.fields:
        fields["selected"] = fit.selection(wanted.level)
    if theta is not None:
        fields["covered"] = fit.covers(theta, wanted.level)
    if "posterior_variance" in wanted.fields and fit.has_interval:
        fields["posterior_variance"] = fit.variance
    if wanted.fields & {"lower", "upper"} and (interval := fit.interval(wanted.level)):
        fields["lower"], fields["upper"] = interval
    return fields


@cache
def _marginals_to_read(wanted: frozenset[str]) -> tuple[str, ...]:
    if wanted & (AT_A_LEVEL | {"posterior_variance"}):
        return stated_marginals.NAMES
    return ("variance",) if "variance" in wanted else ()


@cache
def _require_clear_names(names: tuple[Any, ...], wanted: frozenset[str], rotated_for: frozenset[str]) -> None:
    """Refuse an answer with these entries if a default would take the place of one that it seems to give."""
    if "mean" not in names and "estimate" not in names:
        raise ValueError(f"returned the entries {', '.join(map(str, names))}, and none is `mean`")
    for name in _entries_behind(wanted):
        if name in names or name.rstrip("_") in names:
            continue
        for other in names:
            if other not in wanted and str(other).lower().startswith(_STEMS[name]):
                raise ValueError(f"returned {other} and no {name.rstrip('_')}, which a metric needs. Rename it")
    for name in _entries_behind(rotated_for):
        if name in names and name != "intercept_":
            raise ValueError(
                f"returned {name} for the coordinates of the design's SVD, which cannot be mapped back to β. "
                "Give the function a parameter X, or return only mean and variance"
            )


def _entries_behind(fields: frozenset[str]) -> list[str]:
    """Those of _STEMS that these fields are made from."""
    if "covered" in fields:
        fields |= {"lower", "upper"}
    return [name for name in _STEMS if name in fields]
