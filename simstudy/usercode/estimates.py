"""An estimator's answers: θ̂, and whichever of its other fields the metrics read."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simstudy.estimators.contract import Estimate
from simstudy.estimators.marginals import AS_GIVEN
from simstudy.usercode import aligning, regressors
from simstudy.usercode.answers import Answers, Rows, real
from simstudy.usercode.failures import WrongShapeError
from simstudy.validation import Array

# The fields that depend on `level`. `covered` says whether each interval holds θᵢ.
AT_A_LEVEL = frozenset({"lower", "upper", "covered", "selected"})
_FOR_EACH_COORDINATE = ("variance", "weights", "lower", "upper", "selected")
_DERIVED = AT_A_LEVEL | {"posterior_variance", "predictions"}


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


class Estimates(Answers):
    """Our own rules give one `whole` batch. Otherwise each field is a list, with None where a row lacks it."""

    def __init__(self, count: int, shape: tuple[int, ...], wanted: Wanted) -> None:
        super().__init__(count, shape)
        self.wanted = wanted
        self.whole: Estimate | None = None
        self.fields: dict[str, Any] = {}
        self.without_mean: set[int] = set()  # Rows whose fit only predicts.
        self.predicts = False  # Whether the estimator has a way of its own to predict y.

    def reset(self) -> None:
        super().reset()
        self.whole, self.fields, self.without_mean = None, {}, set()

    def take(self, answer: Estimate) -> None:
        self.whole = answer

    def put(self, rows: Rows, answer: Any) -> None:
        if type(answer) is np.ndarray and not self.wanted.fields:
            Answers.put(self, rows, answer)
            return
        entries = self._entries(rows, answer)
        self._require_one_order(rows, entries)
        if "predict" in entries and isinstance(rows, int):
            self.predicts = True
            self._put_predictions(rows, entries)
            if rows in self.without_mean:
                return
        Answers.put(self, rows, self._unlabelled(rows, entries["mean"]))
        for name in self.wanted.fields - _DERIVED:
            self.store(name, rows, self._checked(rows, name, entries.get(name)))
        if self.wanted.fields & (AT_A_LEVEL | {"posterior_variance"}):
            self._put_marginals(rows, answer, entries)

    def _entries(self, rows: Rows, answer: Any) -> Mapping[str, Any]:
        """The answer as a mapping, whichever of the allowed forms it has."""
        if isinstance(answer, Estimate):
            names = {"mean", *self.wanted.fields}
            if names & _DERIVED and answer.marginals is AS_GIVEN:
                names |= {"variance", "lower", "upper"}
            return {name: getattr(answer, name, None) for name in names}
        if isinstance(answer, Mapping) or {"mean", "estimate"} & set(getattr(answer, "columns", ())):
            if not {"mean", "estimate"} & set(answer.keys()):
                raise ValueError(f"returned the entries {', '.join(map(str, answer))}, and none is `mean`")
            return {"mean": answer.get("estimate"), **answer}
        if isinstance(rows, int) and self.wanted.design and regressors.is_fitted_model(answer):
            self.predicts = hasattr(answer, "predict")
            return regressors.entries_of(answer, self.wanted.design(rows), self.wanted.new_rows is not None)
        return {"mean": answer}

    def _put_predictions(self, row: int, entries: Mapping[str, Any]) -> None:
        if self.wanted.new_rows is not None:
            new_rows = self.wanted.new_rows(row)
            predictions = real(entries["predict"](new_rows), " as predictions").reshape(len(new_rows))
            self.store("predictions", row, predictions)
        if entries.get("mean") is None:
            if self.wanted.new_rows is None:
                raise ValueError("its fit is not linear in X, so it has no estimate of θ. Use loss=test_error")
            self.without_mean.add(row)

    def _labels(self, rows: Rows) -> Sequence[aligning.Labels | None]:
        if isinstance(rows, int):
            return self.wanted.labels.get(rows, [])
        return [None, *self.wanted.labels.get(rows.start or 0, [])]

    def _unlabelled(self, rows: Rows, value: Any) -> Any:
        return aligning.aligned(value, self._labels(rows)) if aligning.is_labelled(value) else value

    def _require_one_order(self, rows: Rows, entries: Mapping[str, Any]) -> None:
        """Beside an entry whose labels are out of order, one without labels could be in either order."""
        given: dict[str, Any] = {name: entries.get(name) for name in ("mean", *_FOR_EACH_COORDINATE)}
        labelled = [name for name, value in given.items() if aligning.is_labelled(value)]
        if not labelled:
            return
        plain = [name for name, value in given.items() if name not in labelled and len(np.unique(value)) > 1]
        if plain and any(aligning.is_reordered(given[name], self._labels(rows)) for name in labelled):
            raise ValueError(
                f"returned {labelled[0]} with labels in another order than θ's, and {plain[0]} without any"
            )

    def _checked(self, rows: Rows, name: str, value: Any) -> Any:
        mean = self.values[rows]
        if name == "weights" and value is None:
            return self._implied_weights(rows)
        if value is None:
            return None
        if name in _FOR_EACH_COORDINATE:
            return _for_each_coordinate(name, self._unlabelled(rows, value), np.shape(mean))
        if aligning.is_labelled(value) and value.shape == np.shape(mean):
            return self._unlabelled(rows, value)
        return copy.deepcopy(value)

    def _implied_weights(self, rows: Rows) -> Array | None:
        mean = self.values[rows]
        if self.wanted.y is None or np.shape(self.wanted.y[rows]) != np.shape(mean):
            return None
        y = np.asarray(self.wanted.y[rows])
        return np.divide(mean, y, out=np.zeros_like(mean), where=y != 0)  # type: ignore[no-any-return]

    def _put_marginals(self, rows: Rows, answer: Any, entries: Mapping[str, Any]) -> None:
        """Intervals and selections: those of one of our rules, or else from the entries that a user gave."""
        if not isinstance(answer, Estimate) or answer.marginals is AS_GIVEN:
            names = "variance", "lower", "upper", "selected"
            given = {name: self._checked(rows, name, entries.get(name)) for name in names}
            _require_ordered_limits(given["lower"], given["upper"])
            answer = Estimate(self.values[rows], **given)
        self.store_marginals(rows, answer)

    def store_marginals(self, rows: Rows, fit: Estimate) -> None:
        theta = self.wanted.theta().reshape(self.count, *self.shape)[rows] if "covered" in self.wanted.fields else None
        for name, value in _marginal_fields(fit, self.wanted, theta).items():
            self.store(name, rows, value)

    def store(self, name: str, rows: Rows, value: Any) -> None:
        """One field of one replicate, or of a slice of them."""
        if value is None:
            return
        if isinstance(rows, slice):
            count = len(range(self.count)[rows])
            if np.ndim(value) and len(value) != count:
                raise WrongShapeError(f"returned {name} with {len(value)} rows, for a batch of {count}")
            value = list(value) if np.ndim(value) else [value] * count
        self.fields.setdefault(name, [None] * self.count)[rows] = value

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

    def field_of(self, row: int, name: str) -> Any:
        values = self.field(name)
        return None if values is None else values[row]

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


def _for_each_coordinate(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """One number stands for all coordinates, except in `selected`, where it would be an index."""
    values = real(value, f" as {name}")
    if name == "selected":
        if values.shape != shape or not (values.dtype == bool or np.isin(values, (0, 1)).all()):
            raise ValueError("returned selected that is not one true or false for each coordinate")
        return values.astype(bool)
    if values.ndim > len(shape):
        raise WrongShapeError(f"returned {name} of shape {values.shape}, where {shape} is needed")
    values = np.broadcast_to(values, shape).astype(np.float64)
    if np.isnan(values).any() or (name in ("variance", "weights") and np.isinf(values).any()):
        raise ValueError(f"returned NaN or infinity as {name}")
    if name == "variance" and (values < 0).any():
        raise ValueError("returned a negative variance")
    return values


def _require_ordered_limits(lower: Array | None, upper: Array | None) -> None:
    if (lower is None) != (upper is None):
        raise ValueError("returned only one of lower and upper. For a one-sided interval, make the other infinite")
    if lower is not None and np.any(lower > upper):
        raise ValueError("returned a lower limit above its upper limit")
