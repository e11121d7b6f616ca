"""Copies between arrays."""

from collections.abc import Iterator
from ctypes import byref
from typing import Any

from ._arrays import are_tensors, mark_in_use, stream_of
from ._autograd import note_read, note_write
from ._buffer import Operand, Wrapped, destination
from ._errors import REFUSALS
from ._layout import Layout, Side, layout_of
from ._native import check, lib
from ._options import Compress, copy_options
from ._request import Request
from ._tensors import copy_tensors


def describe(
    dst: Any, src: Any, route: str, compress: str, dst_stream: Any, src_stream: Any
) -> tuple[Operand, Operand, Any]:
    to, start = destination(dst), Operand(src)
    a, b = to.view, start.view
    if a.dtype != b.dtype:
        raise TypeError(f"the destination holds {a.dtype}, but the source holds {b.dtype}")
    if a.shape != b.shape:
        raise ValueError(
            f"the destination's shape is {tuple(a.shape)}, but the source's is {tuple(b.shape)}"
        )
    options = copy_options(
        a.stream if dst_stream is None else stream_of(dst_stream),
        b.stream if src_stream is None else stream_of(src_stream),
        a.dtype,
        route,
        compress,
    )
    note_read(b.tensor)
    return to, start, options


def layouts_between(to: Operand, start: Operand) -> Iterator[Layout]:
    """One, or for a view of some fields one for each run of them."""
    for offset, size in to.view.fields or [(0, to.view.itemsize)]:
        yield layout_of(
            to.view.shape,
            size,
            Side(to.offset + offset, to.view.byte_strides()),
            Side(start.offset + offset, start.view.byte_strides()),
        )


def _share_memory(to: Operand, start: Operand) -> bool:
    (a, a_size), (b, b_size) = to.view.extent(), start.view.extent()
    return to.view.cl_mem == start.view.cl_mem and a < b + b_size and b < a + a_size


def _start_lists(
    request: Request, to: Operand, start: Operand, layout: Layout, options: Any
) -> None:
    # The library checks one list at a time, so it would miss an overlap between two.
    if layout.needs_several_lists() and _share_memory(to, start):
        raise ValueError("the source and the destination may overlap, and are too large to tell")
    for index, blocks in enumerate(layout.block_lists()):
        if index > 0:  # so that only one large list is in memory
            request._await_parts()
        lists = blocks.ctypes.data, len(blocks)
        request._start(lib.ferry_copy_blocks_async, to.handle, start.handle, *lists, options)


def _start(to: Operand, start: Operand, options: Any) -> Request:
    request = Request((to, start))
    try:
        with Wrapped(to, start):
            for layout in layouts_between(to, start):
                region = layout.region()
                if region is None:
                    _start_lists(request, to, start, layout, options)
                    continue
                handles = to.handle, start.handle
                request._start(lib.ferry_copy_region_async, *handles, byref(region), options)
    finally:
        request._seal()
        if request._parts:
            note_write(to.view.tensor)
    return request


def copy(
    dst: Any,
    src: Any,
    *,
    route: str = "auto",
    compress: Compress = "auto",
    dst_stream: Any = None,
    src_stream: Any = None,
) -> None:
    """Copies `src` into `dst`, which has the same shape and type, and returns when that is done.

    The copy runs after the work on each array's own stream: the current one for PyTorch and CuPy,
    the array's for Numba and PyOpenCL, the default one for PyCUDA. `dst_stream` and `src_stream`
    name others. Compression is lossless, and "auto" uses it where this machine gains by it.
    """
    on_own_streams = dst_stream is None and src_stream is None
    kinds: tuple[type, type] = type(dst), type(src)
    if on_own_streams and are_tensors(*kinds) and copy_tensors(dst, src, route, compress):
        return
    to, start, options = describe(dst, src, route, compress, dst_stream, src_stream)
    if to.view.strides is not None or start.view.strides is not None or to.view.fields:
        _start(to, start, options).wait()
        return
    with Wrapped(to, start):
        status = 0
        try:
            status = lib.ferry_copy(
                to.handle, to.offset, start.handle, start.offset, to.view.nbytes, options
            )
            check(status)
        finally:
            if status not in REFUSALS:
                note_write(to.view.tensor)


def copy_async(
    dst: Any,
    src: Any,
    *,
    route: str = "auto",
    compress: Compress = "auto",
    dst_stream: Any = None,
    src_stream: Any = None,
) -> Request:
    """As `copy`, but returns once it is enqueued. Later work on both streams waits for it."""
    to, start, options = describe(dst, src, route, compress, dst_stream, src_stream)
    request = _start(to, start, options)
    mark_in_use(to.view, dst_stream)
    mark_in_use(start.view, src_stream)
    return request
