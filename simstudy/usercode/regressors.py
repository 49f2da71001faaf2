"""Objects with `fit`, as scikit-learn has them: running one, and reading θ̂ from the fitted model."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from simstudy.validation import Array

Predict = Callable[[Any], Any]

_ROUNDING = 1e-11  # A change in a prediction below this share of its size is no change.
_LINEAR_WITHIN = 1e-6  # Of the predictions' spread.
_PROBES_AT_ONCE = 512


class Regressor:
    """A class or an object with `fit`, as an estimator. Each call fits a fresh copy."""

    def __init__(self, template: Any) -> None:
        self.template = template

    def __call__(self, X: Any, y: Any, **keys: Any) -> Any:
        if callable(self.template):
            model = self.template(**keys)
        else:
            model = copy.deepcopy(self.template)
            if keys:
                model.set_params(**keys)
        model.fit(X, y)
        return model


def as_function(found: Any) -> Any:
    inner = getattr(found, "func", found)
    if hasattr(inner, "fit") and (isinstance(inner, type) or not callable(found)):
        return Regressor(found)
    return found


def is_fitted_model(answer: Any) -> bool:
    return hasattr(answer, "coef_") or hasattr(answer, "predict")


def entries_of(model: Any, X: Any, for_prediction: bool) -> dict[str, Any]:
    """A fitted model as an estimator's answer: `mean` and `intercept_`, and `predict` if these cannot stand for it.

    The coefficients of a pipeline or a search are read from its predictions, so they are on the scale of X.
    """
    entries = {name: value for name, value in vars(model).items() if name.endswith("_")}
    if hasattr(getattr(model, "best_estimator_", None), "coef_"):
        return entries | entries_of(model.best_estimator_, X, for_prediction)
    if hasattr(model, "classes_") and hasattr(model, "predict_proba"):
        # Predictions are scored by squared error, so they are the mean of y and not the likeliest class.
        entries["predict"] = lambda rows: model.predict_proba(rows) @ np.asarray(model.classes_, np.float64)
        if hasattr(model, "coef_"):
            entries |= _stated_coefficients(model, X)
        elif hasattr(model, "decision_function") and len(model.classes_) == 2:
            entries |= _line_behind(model.decision_function, X)
    elif hasattr(model, "coef_"):
        entries |= _stated_coefficients(model, X)
        if for_prediction and hasattr(model, "predict") and not _is_linear(model.predict, X, entries):
            entries["predict"] = model.predict
    else:
        entries |= _line_behind(model.predict, X) or {"predict": model.predict}
    return entries


def _line_behind(predict: Predict, X: Any) -> dict[str, Any]:
    """`mean` and `intercept_` if the function is linear in X, and otherwise nothing."""
    line = _coefficients_from_predictions(predict, X)
    return line if _is_linear(predict, X, line) else {}


def _stated_coefficients(model: Any, X: Any) -> dict[str, Any]:
    is_one_row = np.ndim(model.coef_) == 2 and len(model.coef_) == 1
    stated = {"mean": model.coef_[0] if is_one_row else model.coef_}
    if getattr(model, "coef_std_", None) is not None:
        stated["variance"] = model.coef_std_**2
    if hasattr(model, "x_weights_"):  # PLS states its intercept for a centred X.
        stated["intercept_"] = float(_predictions(model.predict, X[:1])[0] - np.dot(X[:1], stated["mean"]).item())
    return stated


def _predictions(predict: Predict, rows: Any) -> Array:
    return np.ravel(np.asarray(predict(rows), np.float64))


def _coefficients_from_predictions(predict: Predict, X: Any) -> dict[str, Any]:
    """The slope along each column, from a step of that column's own size away from the mean row."""
    matrix = np.asarray(X, np.float64)
    centre, steps = matrix.mean(axis=0), np.ptp(matrix, axis=0)
    steps[steps == 0] = 1
    changes = np.empty(len(centre))
    for start in range(0, len(centre), _PROBES_AT_ONCE):
        columns = np.arange(start, min(start + _PROBES_AT_ONCE, len(centre)))
        probes = np.tile(centre, (len(columns) + 1, 1))
        probes[np.arange(len(columns)), columns] += steps[columns]
        predictions = _predictions(predict, type(X)(probes, columns=X.columns) if hasattr(X, "columns") else probes)
        at_centre = predictions[-1]
        changes[columns] = predictions[:-1] - at_centre
    changes[np.abs(changes) <= _ROUNDING * (abs(at_centre) + np.abs(changes).max())] = 0
    slopes = changes / steps
    return {"mean": slopes, "intercept_": float(at_centre - centre @ slopes)}


def _is_linear(predict: Predict, X: Any, line: dict[str, Any]) -> bool:
    predictions = _predictions(predict, X)
    on_the_line = np.asarray(X, np.float64) @ line["mean"] + np.ravel(line.get("intercept_", 0))
    tolerance = _LINEAR_WITHIN * np.ptp(predictions) + _ROUNDING * np.abs(predictions).max()
    return bool(np.abs(predictions - on_the_line).max() <= tolerance)
