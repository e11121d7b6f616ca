"""From the strides of two arrays to one region, or else to lists of blocks."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from ._native import Region, Strides

BLOCKS_A_LIST = 1 << 20

Blocks = npt.NDArray[np.int64]
"""Rows of destination offset, source offset and size."""


class Axis(NamedTuple):
    length: int
    dst: int
    src: int


class Layout(NamedTuple):
    """Runs of `run` bytes along `axes`, innermost first."""

    run: int
    axes: list[Axis]
    dst_offset: int
    src_offset: int

    def region(self) -> Region | None:
        """None if it has more than three dimensions, or its pitches do not nest on both sides."""
        if len(self.axes) > 2:
            return None
        dst_extent = src_extent = self.run
        for axis in self.axes:
            if axis.dst < dst_extent or axis.src < src_extent:
                return None
            dst_extent += (axis.length - 1) * axis.dst
            src_extent += (axis.length - 1) * axis.src
        rows, slices, *_ = (*self.axes, Axis(1, 0, 0), Axis(1, 0, 0))
        return Region(
            row_bytes=self.run,
            rows=rows.length,
            slices=slices.length,
            dst=Strides(self.dst_offset, rows.dst, slices.dst),
            src=Strides(self.src_offset, rows.src, slices.src),
        )

    def needs_several_lists(self) -> bool:
        return math.prod(axis.length for axis in self.axes) > BLOCKS_A_LIST

    def block_lists(self) -> Iterator[Blocks]:
        count = math.prod(axis.length for axis in self.axes)
        for first in range(0, count, BLOCKS_A_LIST):
            index = np.arange(first, min(first + BLOCKS_A_LIST, count), dtype=np.int64)
            blocks = np.empty((len(index), 3), dtype=np.int64)
            blocks[:] = (self.dst_offset, self.src_offset, self.run)
            for axis in self.axes:
                index, position = np.divmod(index, axis.length)
                blocks[:, 0] += position * axis.dst
                blocks[:, 1] += position * axis.src
            yield blocks


class Side(NamedTuple):
    offset: int
    strides: Sequence[int]


def layout_of(shape: Sequence[int], itemsize: int, dst: Side, src: Side) -> Layout:
    """Follows the destination through memory, and joins what continues on both sides."""
    if 0 in shape:
        return Layout(0, [], 0, 0)
    dst_offset, src_offset = dst.offset, src.offset
    axes = []
    for length, to, start in zip(shape, dst.strides, src.strides, strict=True):
        if length > 1 and to == 0:
            raise ValueError("the destination is a broadcast view, whose elements overlap")
        if length > 1 and to < 0:
            dst_offset += (length - 1) * to
            src_offset += (length - 1) * start
            axes.append(Axis(length, -to, -start))
        elif length > 1:
            axes.append(Axis(length, to, start))

    joined = [Axis(itemsize, 1, 1)]
    for axis in sorted(axes, key=lambda axis: axis.dst):
        inner = joined[-1]
        if (axis.dst, axis.src) == (inner.length * inner.dst, inner.length * inner.src):
            joined[-1] = inner._replace(length=inner.length * axis.length)
        else:
            joined.append(axis)
    return Layout(joined[0].length, joined[1:], dst_offset, src_offset)
