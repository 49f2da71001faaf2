"""Labelled results, such as a pandas Series or a named vector from R, put in the order of θ."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from simstudy.validation import Array

Labels = list[Hashable]
_NUMBERED = re.compile(r"(\D*)(\d+)")


def is_labelled(value: Any) -> bool:
    return hasattr(value, "axes") and hasattr(value, "to_numpy")


def labels_of(value: Any, axis: int = 0) -> Labels | None:
    return list(value.axes[axis]) if is_labelled(value) else None


def labels_of_theta(entries: Mapping[str, Any], shape: tuple[int, ...]) -> list[Labels | None]:
    """For each axis of a model's θ: its own labels, or else those of X's columns or of a y with its shape."""
    theta, X, y = entries["theta"], entries.get("X", ()), entries["y"]
    if is_labelled(theta):
        return [list(axis) for axis in theta.axes]
    if is_labelled(X) and X.shape[1:] == shape:
        return [labels_of(X, 1)]
    if is_labelled(y) and y.shape == shape:
        return [list(axis) for axis in y.axes]
    return [None] * len(shape)


def in_order_of(value: Any, labels: Labels) -> Any:
    """A model's entry in the order of θ's `labels`, if it has just those."""
    own = labels_of(value)
    if own is not None and own != labels and _is_reordering(own, labels):
        return value.loc[labels]
    return value


def columns_in_order_of(X: Any, labels: Labels) -> Any:
    """A model's design with its columns in the order of θ's `labels`, if it has just those."""
    own = list(X.axes[-1])
    if own != labels and _is_reordering(own, labels):
        return X[labels]
    return X


def aligned(value: Any, expected: Sequence[Labels | None]) -> Array:
    """The values, with each axis in the order of its `expected` labels. Axes that have none are numbered."""
    return _along_axes(np.asarray(value), value.axes, expected)


def _along_axes(values: Array, axes: Sequence[Any], expected: Sequence[Labels | None]) -> Array:
    for axis, labels in enumerate(axes):
        wanted = expected[axis] if axis < len(expected) else None
        values = values.take(_positions(list(labels), wanted), axis=axis)
    return values


def _is_reordering(labels: Labels, wanted: Labels) -> bool:
    return len(labels) == len(wanted) == len(set(labels)) and set(labels) == set(wanted)


def _positions(labels: Labels, wanted: Labels | None) -> Sequence[int] | Array:
    """Where each coordinate of θ stands among the labels."""
    if labels == wanted or len(set(labels)) <= 1:  # One label repeated says nothing of the order.
        return range(len(labels))
    if wanted is not None and _is_reordering(labels, wanted):
        position = {label: index for index, label in enumerate(labels)}
        return [position[label] for label in wanted]
    numbers = _numbers(labels)
    if numbers is not None and _is_one_numbering(labels, numbers):
        return np.argsort(numbers)
    shown = ", ".join(map(str, labels[:3]))
    raise ValueError(
        f"returned labels ({shown}, …) that do not tell θ's order. Give your model's θ the same labels. "
        "If the values are in θ's order, drop the labels with .to_numpy(), or unname() in R"
    )


def _is_one_numbering(labels: Labels, numbers: list[int]) -> bool:
    """Whether they count the coordinates from 0 or 1. site1, site10, site2 could be in θ's order already."""
    if sorted(numbers) not in (list(range(len(labels))), list(range(1, len(labels) + 1))):
        return False
    texts = [str(label) for label in labels]
    if numbers == sorted(numbers) or np.array_equal(np.argsort(texts), np.argsort(numbers)):
        return True
    is_in_the_order_of_text = texts == sorted(texts)
    return texts[0].isdigit() and not (is_in_the_order_of_text and isinstance(labels[0], str))


def is_reordered(value: Any, expected: Sequence[Labels | None]) -> bool:
    """Whether aligning it moves any of its values."""
    numbered = np.arange(value.size).reshape(value.shape)
    return not np.array_equal(_along_axes(numbered, value.axes, expected), numbered)


def _numbers(labels: Labels) -> list[int] | None:
    """The numbers in labels such as 0, 1, 2 or X1, X2, X3."""
    matches = [match for label in labels if (match := _NUMBERED.fullmatch(str(label)))]
    if len(matches) < len(labels) or len({match[1] for match in matches}) > 1:
        return None
    return [int(match[2]) for match in matches]
