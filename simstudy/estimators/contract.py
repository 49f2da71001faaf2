"""What all estimators share: the result type, and the checks around a batched core."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from simstudy._numerics.sums import all_within, squared_distance
from simstudy.estimators.marginals import AS_GIVEN, NORMAL, Interval, Marginals, far_from_zero, tail_of
from simstudy.validation import Array, InputError, checked, finite_array, real_array, shared_index

NoiseVar = float | Array
Estimator = Callable[..., "Estimate"]

# Within these limits y²/λ and its sums stay inside the range of floats.
_LARGEST_VALUE = 1e80
_VARIANCE_RANGE = (1e-120, 1e120)


class Estimate:
    """An estimate of θ.

    Parameters
    ----------
    mean : array of shape (p,) or (replicates, p)
        The estimate itself.
    variance : array like `mean`, optional
        The posterior variance of each coordinate.
    weights : array like `mean`, optional
        The factors by which the rule shrinks. For most rules `mean` is weights·y. `efron_morris` and `sure_centre`
        shrink y − centre, and `cloned_eb` shrinks a clone of y.
    marginals : Marginals, optional
        The posterior behind `interval` and `selection`. The built-in rules set it.
    **details : array
        Further attributes, such as a fitted `tau`. `lower` and `upper` are the limits of your own intervals, and
        `selected` marks the coordinates that you select.

    Notes
    -----
    Each parameter becomes an attribute. It may be given as a function without arguments, which is called when the
    attribute is first read.

    Examples
    --------
    >>> fit = Estimate(np.array([3.0, 0.0]), variance=np.array([1.0, 0.25]))
    >>> np.round(fit.interval(), 2).tolist()
    [[1.04, -0.98], [4.96, 0.98]]
    >>> fit.selection().tolist()
    [True, False]
    """

    _index: Any = None  # Of the Series from which it was fitted, if there were any.

    def __init__(
        self, mean: Any, variance: Any = None, weights: Any = None, *, marginals: Marginals = AS_GIVEN, **details: Any
    ) -> None:
        self._fields = {"mean": mean, "variance": variance, "weights": weights, **details}
        self.marginals = marginals

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"this estimate has no {name!r}")
        if callable(self._fields[name]):
            self._fields[name] = self._fields[name]()
        return self._fields[name]

    def __getstate__(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self._fields}
        return {"_fields": fields, "marginals": self.marginals, "_index": self._index}

    def __repr__(self) -> str:
        return f"Estimate(mean={self.mean!r}; also {', '.join(list(self._fields)[1:])})"

    @property
    def has_interval(self) -> bool:
        """Whether `interval` gives one. It is false for a rule with no posterior, such as `soft_threshold`."""
        return self.marginals.exist(self)

    def interval(self, level: float = 0.95) -> Interval | None:
        """An interval for each θᵢ.

        A built-in Bayesian rule gives its equal-tailed posterior interval. Another estimate gives its own `lower`
        and `upper`, whatever the level, or else mean ± z·sd.

        Parameters
        ----------
        level : float
            The probability of each interval, between 0 and 1.

        Returns
        -------
        (lower, upper) or None
            Two arrays shaped like `mean`, or None for a rule with no posterior.
        """
        tail = tail_of(level)
        if not self.has_interval:
            return None
        lower, upper = self.marginals.interval(self, tail)
        shape = np.shape(self.mean)
        return np.broadcast_to(lower, shape).astype(np.float64), np.broadcast_to(upper, shape).astype(np.float64)

    def covers(self, theta: ArrayLike, level: float = 0.95) -> Array | None:
        """Whether each interval holds θᵢ. This needs no quantiles, so it costs less than `interval`.

        Parameters
        ----------
        theta : array
            Values that broadcast to the shape of `mean`. If y was a Series, a Series must have its index.
        level : float
            The probability of each interval, between 0 and 1.

        Returns
        -------
        boolean array or None
            Shaped like `mean`, or None for a rule with no posterior.
        """
        tail = tail_of(level)
        if not self.has_interval:
            return None
        shared_index({"theta": theta}, self._index)
        return self.marginals.cover(self, np.asarray(theta, dtype=np.float64), tail)

    def selection(self, level: float = 0.95) -> Array:
        """Which θᵢ are declared nonzero.

        A built-in Bayesian rule selects where its interval leaves out 0. Another estimate gives its own
        `selected`, or else its nonzero entries.

        Parameters
        ----------
        level : float
            The probability of each interval, between 0 and 1.

        Returns
        -------
        boolean array
            Shaped like `mean`.
        """
        return self.marginals.select(self, tail_of(level))

    def false_sign_rate(self) -> Array | None:
        """Stephens's local false sign rate: the lesser of P(θᵢ ≤ 0 | y) and P(θᵢ ≥ 0 | y).

        Returns
        -------
        array or None
            Shaped like `mean`, or None for a rule with no posterior.
        """
        return self.marginals.false_sign_rate(self) if self.has_interval else None

    def loss(self, head: Array, counts: Array | None = None) -> Array:
        """Internal: ‖mean − θ‖² for each replicate of a batch, where `head` is θ without its trailing zeros."""
        return squared_distance(self.mean, head, counts)

    def detached(self, rows: int | slice) -> "Estimate":
        """Internal: the only row (0) or all rows, with the mean computed now, before the caller can change y."""

        def part(name: str) -> Any:
            value = getattr(self, name)
            return None if value is None else value[rows]

        fields: dict[str, Any] = {name: functools.partial(part, name) for name in self._fields}
        fields["mean"] = self.mean[rows]
        return Estimate(**fields, marginals=self.marginals.detached(rows))


class _Shrunk(Estimate):
    """The result of `shrunk`. Its selection needs no full array of variances."""

    def __init__(self, y: Array, weights: float | Array, noise_var: NoiseVar, **details: Any) -> None:
        shape = y.shape
        super().__init__(
            weights * y,
            lambda: np.broadcast_to(weights * noise_var, shape).copy(),
            lambda: np.broadcast_to(weights, shape).copy(),
            **details,
        )
        self._factors = weights, noise_var

    def selection(self, level: float = 0.95) -> Array:
        if not self.has_interval:
            return super().selection(level)
        weights, noise_var = self._factors
        return far_from_zero(self.mean, weights * noise_var, tail_of(level))


def shrunk(
    y: Array, weights: float | Array, noise_var: NoiseVar, marginals: Marginals = NORMAL, **details: Any
) -> Estimate:
    """w·y with variance w·λ: the Gaussian posterior under the prior variance that implies w (eq. 41)."""
    return _Shrunk(y, weights, noise_var, marginals=marginals, **details)


def standardised(y: Array, noise_var: NoiseVar) -> tuple[Array, float]:
    """Data with one common noise variance, and that variance. Equal variances need no copy."""
    return (y / np.sqrt(noise_var), 1.0) if isinstance(noise_var, np.ndarray) else (y, noise_var)


def distinct_rows(theta: Array) -> Array:
    """One row if the batch shares its θ, so that work on θ is done once."""
    return theta[:1] if theta.strides[0] == 0 else theta


def dimension(y: Array, counts: Array | None) -> float:
    """p, which for a pooled tail exceeds the number of columns."""
    return y.shape[1] if counts is None else float(counts[0].sum())


def batched(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark your estimator or metric as taking a whole (replicates, p) batch in one call.

    Parameters
    ----------
    function : callable
        It gets y with a row for each replicate, and must give each row what it would give that row alone.

    Returns
    -------
    callable
        The same function.

    Examples
    --------
    >>> @batched
    ... def centred(y):
    ...     return y - y.mean(axis=1, keepdims=True)
    >>> centred(np.array([[1.0, 3.0], [0.0, 8.0]])).tolist()
    [[-1.0, 1.0], [-4.0, 4.0]]
    """
    function.batched = True  # type: ignore[attr-defined]
    return function


def estimator(
    *,
    equal_variances: bool = False,
    form: Callable[[Mapping[str, Any]], str] | None = None,
    unmet: Callable[[Mapping[str, Any]], str | None] | None = None,
    not_pooled: Callable[[Mapping[str, Any]], str | None] | None = None,
) -> Callable[[Estimator], Estimator]:
    """Make a public estimator from a core that takes a clean (replicates, p) array.

    The three functions get the estimator's arguments with `p`. `form` says whether this is a
    theorem's printed or repaired estimator, `unmet` why it cannot run at all, and `not_pooled` why
    it is not exact on a pooled tail whose first `head` entries are single coordinates.
    """

    def decorate(core: Estimator) -> Estimator:
        parameters = inspect.signature(core).parameters
        defaults = {name: value.default for name, value in parameters.items() if value.default is not value.empty}
        required = [name for name in list(parameters)[1:] if name not in defaults]

        def checked_options(options: dict[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
            for name, value in options.items():
                if name not in parameters:
                    raise TypeError(f"{core.__name__}() has no parameter {name!r}")
                is_left_out = value is None and name in defaults and defaults[name] is None
                if not is_left_out:
                    options[name] = _checked_argument(name, value, parameters[name].annotation, shape)
            if missing := [name for name in required if name not in options]:
                raise InputError(f"{core.__name__} needs {' and '.join(missing)}")
            return options

        @functools.wraps(core)
        def public(y: ArrayLike, noise_var: ArrayLike | None = None, **options: Any) -> Estimate:
            # Only `rss` runs along the replicates. Any other Series runs along the coordinates.
            index = shared_index({"y": y, "noise_var": noise_var, **options, "rss": None})
            data = _checked_data(y)
            rows = data.reshape(-1, data.shape[-1])
            options = checked_options(options | {"noise_var": noise_var}, rows.shape)
            if equal_variances and isinstance(options["noise_var"], np.ndarray):
                raise InputError(f"{core.__name__} needs the same noise variance in every coordinate")
            if unmet and (reason := unmet({**defaults, **options, "p": dimension(rows, options.get("counts"))})):
                raise InputError(f"{core.__name__} {reason}")
            estimate = core(rows, **options).detached(0 if data.ndim == 1 else slice(None))
            estimate._index = index
            return estimate

        vars(public).update(core=core, equal_variances=equal_variances, form=form, unmet=unmet, not_pooled=not_pooled)
        return batched(public)

    return decorate


def _checked_data(y: ArrayLike) -> Array:
    data = real_array("y", y)
    if data.ndim not in (1, 2):
        raise InputError(f"y must have shape (p,) or (replicates, p), not {data.shape}")
    data = np.ascontiguousarray(data)
    if not all_within(data.reshape(-1), _LARGEST_VALUE):
        finite_array("y", data)
        raise InputError(f"y has entries beyond ±{_LARGEST_VALUE:g}; rescale it")
    return data


def _checked_argument(name: str, value: Any, annotation: Any, shape: tuple[int, ...]) -> Any:
    if name == "noise_var":
        return _checked_noise_var(value, shape[1])
    shapes = {"theta": shape, "counts": shape, "prior_var": shape[1:], "d": shape[1:], "rss": shape[:1]}
    if name not in shapes:
        return checked(name, value, annotation)
    array = finite_array(name, value)
    if name != "theta" and array.min() < 0:
        raise InputError(f"{name} must not be negative")
    if name == "d" and array.min() == 0:
        raise InputError("d must be positive")
    try:
        array = np.broadcast_to(array, shapes[name])
    except ValueError:
        raise InputError(f"{name} has shape {array.shape}, where {shapes[name]} is needed") from None
    return array if name == "theta" else array.copy()  # Kernels take the others, and want them contiguous.


def _checked_noise_var(value: Any, p: int) -> NoiseVar:
    if value is None:
        raise InputError("noise_var is needed")
    low, high = _VARIANCE_RANGE
    if isinstance(value, float) and low <= value <= high:
        return float(value)
    variances = finite_array("noise_var", value)
    if variances.shape not in ((), (p,)):
        raise InputError(f"noise_var must be a number or have shape ({p},), not {variances.shape}")
    smallest, largest = float(variances.min()), float(variances.max())
    if smallest < low or largest > high:
        raise InputError(
            f"noise_var must be positive, between {low:g} and {high:g}; it spans {smallest:g} to {largest:g}"
        )
    return smallest if smallest == largest else variances.copy()
