"""Argument checks of the Python API. Each error gives the parameter's name and the expected and actual values."""

import math
from collections.abc import Collection, Iterable, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np

from scubm_cli.errors import InputError

Shape = tuple[int | str, ...]  # A string names an axis of any length.


def check_integer(name: str, value: Any, minimum: int, maximum: float = math.inf) -> None:
    """Require an integer in [`minimum`, `maximum`]."""
    if not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        expected = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise InputError(f"{name} must be an integer {expected}, got {value!r}.")


def check_positive(name: str, value: Any, limit: float = math.inf, include_limit: bool = False) -> None:
    """Require a number in (0, `limit`), or in (0, `limit`] with `include_limit`."""
    if not isinstance(value, Real) or not (0 < float(value) < limit or (include_limit and float(value) == limit)):
        raise InputError(f"{name} must be a number in (0, {limit:g}{']' if include_limit else ')'}, got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Require one of the strings in `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def check_length(name: str, values: Collection[Any], expected: int, unit: str) -> None:
    """Require one item for each of `expected` things, which `unit` names in the singular."""
    if len(values) != expected:
        raise InputError(f"{name} must have length {expected} (one item for each {unit}), got {len(values)}.")


def check_finite(name: str, values: np.ndarray) -> None:
    """Reject NaN and infinity, giving the index of the first such value."""
    if not np.isfinite(values).all():
        index = np.argwhere(~np.isfinite(values))[0].tolist()
        raise InputError(f"{name} must be finite, got {values[tuple(index)]} at index {index}.")


def as_array(name: str, values: Any, shape: Shape) -> np.ndarray:
    """Return `values` as a numeric array of `shape`. An array is neither copied nor scanned."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be a rectangular array, got rows of unequal length.") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be an array of numbers, got {type(values).__name__} of dtype {array.dtype}.")
    if array.ndim != len(shape) or any(
        actual != expected and not isinstance(expected, str)
        for actual, expected in zip(array.shape, shape, strict=True)
    ):
        axes = ", ".join(map(str, shape)) + "," * (len(shape) == 1)
        raise InputError(f"{name} must have shape ({axes}), got {array.shape}.")
    return array


def as_float_array(name: str, values: Any, shape: Shape) -> np.ndarray:
    """Like `as_array`, but integers and booleans become float64."""
    array = as_array(name, values, shape)
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def as_finite_array(name: str, values: Any, shape: Shape) -> np.ndarray:
    """Like `as_float_array`, but NaN and infinity are errors."""
    array = as_float_array(name, values, shape)
    check_finite(name, array)
    return array


def as_indices(name: str, values: Any, shape: Shape, count: int) -> np.ndarray:
    """Return `values` as an integer array of `shape` with every value in [0, `count`)."""
    array = as_array(name, values, shape)
    if not array.size:
        return array.astype(np.intp)
    if array.dtype.kind not in "iu":
        raise InputError(f"{name} must hold integer indices, got dtype {array.dtype}.")
    if array.min() < 0 or array.max() >= count:
        invalid = array[(array < 0) | (array >= count)][0]
        raise InputError(f"{name} must hold indices in [0, {count}), got {invalid}.")
    return array


def as_mask(name: str, values: Any, length: int | str) -> np.ndarray:
    """Return `values`, which are booleans or the numbers 0 and 1, as a boolean vector of `length`."""
    array = as_array(name, values, (length,))
    if array.dtype != bool and (invalid := array[(array != 0) & (array != 1)]).size:
        raise InputError(f"{name} must hold booleans, or 0 and 1, got {invalid[0]}.")
    return array.astype(bool, copy=False)


def as_reiterable[Item](items: Iterable[Item]) -> Iterable[Item]:
    """Return `items` in a form that can be iterated repeatedly. Only a single-use iterator is loaded into memory."""
    return list(items) if isinstance(items, Iterator) else items
