"""Structured types with gaps. A gap is padding, or else holds fields that a view leaves out."""

import functools
import math
from typing import Any

import numpy as np

Runs = tuple[tuple[int, int], ...]
"""The offset and size of each run of bytes that an element's fields cover."""


def _covered(dtype: np.dtype[Any]) -> list[tuple[int, int]]:
    if dtype.subdtype is not None:
        item, shape = dtype.subdtype
        inner = _covered(item)
        if inner == [(0, item.itemsize)]:
            return [(0, dtype.itemsize)]
        places = [(index * item.itemsize, inner) for index in range(math.prod(shape))]
    elif dtype.fields is not None:
        places = [(field[1], _covered(field[0])) for field in dtype.fields.values()]
    else:
        return [(0, dtype.itemsize)]
    joined: list[tuple[int, int]] = []
    for begin, size in sorted((at + offset, size) for at, runs in places for offset, size in runs):
        if joined and begin <= sum(joined[-1]):
            joined[-1] = joined[-1][0], max(joined[-1][1], begin + size - joined[-1][0])
        elif size:
            joined.append((begin, size))
    return joined


@functools.cache
def _runs(dtype: np.dtype[Any]) -> Runs | None:
    runs = _covered(dtype)
    return None if runs == [(0, dtype.itemsize)] else tuple(runs) or ((0, 0),)


def _aligned(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The same fields, as a C compiler lays them out."""
    if dtype.subdtype is not None:
        return np.dtype((_aligned(dtype.subdtype[0]), dtype.subdtype[1]))
    if dtype.names is None:
        return dtype
    return np.dtype([(name, _aligned(dtype[name])) for name in dtype.names], align=True)


def could_be_padded(dtype: np.dtype[Any]) -> bool:
    """Whether alignment alone explains the type's gaps."""
    return bool(_aligned(dtype) == dtype)


def runs_of_fields(dtype: np.dtype[Any], array: object) -> tuple[Runs | None, bool]:
    """The bytes to write, or None for all; and whether the rest is probably only padding."""
    runs = None if dtype.names is None else _runs(dtype)
    if runs is None:
        return None, True
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    if isinstance(array, np.ndarray) and array.dtype.names is not None:
        if array.dtype != dtype:
            return runs, False
        if array.flags.owndata:
            return None, True
    return runs, could_be_padded(dtype)
