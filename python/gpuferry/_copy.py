"""Copies between arrays, once or prepared."""

from collections.abc import Iterable
from ctypes import byref
from typing import Any

from ._arrays import are_tensors, await_other_queues, mark_in_use, stream_of
from ._buffer import Buffer, buffer_of, writable_buffer_of
from ._errors import TIMEOUT
from ._layout import Layout, Side, layout_of
from ._native import Handle, HandleOwner, check, context, lib
from ._options import Compress, copy_options, native_stream
from ._request import Request, failure, wait_in_slices
from ._tensors import copy_tensors
from ._view import View


def _describe(
    dst: Any, src: Any, route: str, compress: str, dst_stream: Any, src_stream: Any
) -> tuple[Buffer, Buffer, Any]:
    to, start = writable_buffer_of(dst), buffer_of(src)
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
    return to, start, options


def layout_between(to: Buffer, start: Buffer) -> Layout:
    return layout_of(
        to.view.shape,
        to.view.itemsize,
        Side(to.offset, to.view.byte_strides()),
        Side(start.offset, start.view.byte_strides()),
    )


def _start(to: Buffer, start: Buffer, options: Any) -> Request:
    layout = layout_between(to, start)
    region = layout.region()
    if region is not None:
        handle = Handle()
        check(
            lib.ferry_copy_region_async(
                to.handle, start.handle, byref(region), options, byref(handle)
            )
        )
        return Request(handle, (to, start))
    return _start_lists(to, start, layout, options)


def _share_memory(to: Buffer, start: Buffer) -> bool:
    (a, a_size), (b, b_size) = to.view.extent(), start.view.extent()
    return to.view.cl_mem == start.view.cl_mem and a < b + b_size and b < a + a_size


def _start_lists(to: Buffer, start: Buffer, layout: Layout, options: Any) -> Request:
    # The library checks one list at a time, so it would miss an overlap between two.
    if layout.needs_several_lists() and _share_memory(to, start):
        raise ValueError("the source and the destination may overlap, and are too large to tell")
    request = None
    for blocks in layout.block_lists():
        if request is not None:
            request.wait()
        handle = Handle()
        check(
            lib.ferry_copy_blocks_async(
                to.handle, start.handle, blocks.ctypes.data, len(blocks), options, byref(handle)
            )
        )
        request = Request(handle, (to, start))
    assert request is not None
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
    to, start, options = _describe(dst, src, route, compress, dst_stream, src_stream)
    if to.view.strides is not None or start.view.strides is not None:
        _start(to, start, options).wait()
        return
    status = lib.ferry_copy(
        to.handle, to.offset, start.handle, start.offset, to.view.nbytes, options
    )
    if status:
        raise failure(status, (to, start))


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
    to, start, options = _describe(dst, src, route, compress, dst_stream, src_stream)
    request = _start(to, start, options)
    mark_in_use(to.view, dst_stream)
    mark_in_use(start.view, src_stream)
    return request


class Prepared(HandleOwner):
    """Copies that are planned once, and run side by side at every `start`.

    `pairs` holds (destination, source). The arrays' streams of this moment order every run.
    """

    def __init__(
        self, pairs: Iterable[tuple[Any, Any]], *, route: str = "auto", compress: Compress = "auto"
    ) -> None:
        self._handle = Handle()
        self._buffers: list[object] = []
        self._opencl_views: list[View] = []
        check(lib.ferry_prepared_create(context(), byref(self._handle)))
        for dst, src in pairs:
            self._add(*_describe(dst, src, route, compress, None, None))
        check(lib.ferry_prepared_commit(self._handle))

    def _add(self, to: Buffer, start: Buffer, options: Any) -> None:
        self._buffers += (to, start, to.view, start.view)  # a view keeps its stream alive
        self._opencl_views += (view for view in (to.view, start.view) if view.cl_mem)
        handles = (self._handle, to.handle, start.handle)
        layout = layout_between(to, start)
        region = layout.region()
        if region is not None:
            check(lib.ferry_prepared_add_region(*handles, byref(region), options))
            return
        for blocks in layout.block_lists():
            check(lib.ferry_prepared_add_blocks(*handles, blocks.ctypes.data, len(blocks), options))

    def start(self, stream: Any = None) -> None:
        """Starts a run. `stream` orders it in place of the arrays' own.

        If that stream is being captured, the copies go into the CUDA graph. Keep this object for
        as long as the graph, since it keeps the arrays alive.
        """
        given = None if stream is None else byref(native_stream(stream_of(stream)))
        for view in self._opencl_views:
            await_other_queues(view.keeper, stream)
        check(lib.ferry_prepared_start(self._handle, given))
        for view in self._opencl_views:
            mark_in_use(view, stream)

    def wait(self, timeout: float | None = None) -> None:
        status = wait_in_slices(lambda ms: lib.ferry_prepared_wait(self._handle, ms), timeout)
        if status == TIMEOUT:
            raise TimeoutError("the run has not ended yet, and goes on")
        if status:
            raise failure(status, self._buffers)

    def close(self) -> None:
        """Waits for a run in flight, and lets go of the arrays."""
        if not self._handle:
            return
        status = lib.ferry_prepared_wait(self._handle, -1)
        if status:
            failure(status, self._buffers)
        lib.ferry_prepared_release(self._handle)
        self._handle = Handle()
        self._buffers = []
        self._opencl_views = []

    __del__ = close
