"""Copies that are planned once and started many times."""

import sys
from collections.abc import Callable, Iterable
from ctypes import byref, c_bool
from functools import partial
from typing import Any

from ._arrays import await_other_queues, current_cuda_streams, mark_in_use, stream_of
from ._autograd import note_write
from ._buffer import Operand, Wrapped
from ._copy import describe, layouts_between
from ._errors import TIMEOUT
from ._keep_alive import drop_soon
from ._native import CUDA, check, context, lib
from ._options import Compress, native_stream
from ._owned import LockedOwner, Owned
from ._request import wait_in_slices
from ._view import StreamRef

_MAX_FINALIZER_WAIT = 10.0
_LEGACY_STREAMS = (0, 1)  # which cannot be captured


def _is_capturing(stream: StreamRef) -> bool:
    capturing = c_bool()
    if stream[1] not in _LEGACY_STREAMS:
        lib.ferry_stream_is_capturing(byref(native_stream(stream)), byref(capturing))
    return capturing.value


class Prepared(LockedOwner):
    """Copies that are planned once, and run side by side at every `start`.

    `pairs` holds (destination, source). The arrays' streams of this moment order every run.
    """

    _open = False
    _may_be_running = False

    def __init__(
        self, pairs: Iterable[tuple[Any, Any]], *, route: str = "auto", compress: Compress = "auto"
    ) -> None:
        super().__init__()
        self._owner = Owned(lib.ferry_prepared_release)
        self._operands: list[Operand] = []  # their views keep their streams alive
        self._written_tensors: list[Any] = []
        self._opencl_operands: list[Operand] = []
        self._cuda_streams: set[StreamRef] = set()
        self._stream_getters: dict[object, Callable[[], int]] = {}
        try:
            check(lib.ferry_prepared_create(context(), byref(self._owner.handle)))
            for dst, src in pairs:
                self._add(*describe(dst, src, route, compress, None, None))
            check(lib.ferry_prepared_commit(self._owner))
        except BaseException:
            self._release()
            raise
        self._open = True

    def _add(self, to: Operand, start: Operand, options: Any) -> None:
        self._operands += (to, start)
        self._opencl_operands += (each for each in (to, start) if each.view.cl_mem)
        if to.view.tensor is not None:
            self._written_tensors.append(to.view.tensor)
        for view in to.view, start.view:
            if view.stream[0] == CUDA:
                self._cuda_streams.add(view.stream)
            if view.stream_source is not None:
                getter, subject = view.stream_source
                key = getter, subject if isinstance(subject, int) else id(subject)
                self._stream_getters[key] = partial(getter, subject)
        with Wrapped(to, start):
            handles = self._owner, to.handle, start.handle
            for layout in layouts_between(to, start):
                region = layout.region()
                if region is not None:
                    check(lib.ferry_prepared_add_region(*handles, byref(region), options))
                    continue
                for blocks in layout.block_lists():
                    lists = blocks.ctypes.data, len(blocks)
                    check(lib.ferry_prepared_add_blocks(*handles, *lists, options))

    def _captured_streams(self) -> set[StreamRef]:
        """`torch.cuda.graph` and its kin capture a stream that was not current at the planning."""
        current = {(CUDA, getter()) for getter in self._stream_getters.values()}
        return set(filter(_is_capturing, current | current_cuda_streams() | self._cuda_streams))

    def _stream_for_run(self, stream: Any) -> tuple[StreamRef | None, bool]:
        """The stream in place of the set's own, if any, and whether the run will be captured."""
        if stream is not None:
            given = stream_of(stream)
            return given, given[0] == CUDA and _is_capturing(given)
        if not self._cuda_streams:
            return None, False
        captured = self._captured_streams()
        if not captured or captured == self._cuda_streams:
            return None, bool(captured)
        if len(captured) > 1:
            raise ValueError("several streams are being captured: name one, as start(stream)")
        return captured.pop(), True

    def _poll(self, milliseconds: int) -> int:
        with self._lock:
            status = lib.ferry_prepared_wait(self._owner, milliseconds) if self._open else 0
            self._may_be_running = status == TIMEOUT
            return status

    def _poll_in_time(self, milliseconds: int) -> int:
        """Another thread may keep the lock for as long as the run lasts."""
        try:
            locked = self._lock.acquire(timeout=milliseconds / 1000)
            return self._poll(milliseconds) if locked else TIMEOUT
        finally:
            try:  # noqa: SIM105 - suppress() is Python code, which Ctrl-C could end before this
                self._lock.release()
            except RuntimeError:  # it was not acquired
                pass

    def start(self, stream: Any = None) -> None:
        """Starts a run. `stream` orders it in place of the arrays' own.

        If that stream, or without one the arrays' current stream, is being captured, the copies go
        into the CUDA graph or are refused. The graph then keeps the arrays alive.
        """
        with self._lock:
            if not self._open:
                raise ValueError("the prepared transfer is closed")
            ordering, captured = self._stream_for_run(stream)
            # The library would wait for the run before, deaf to Ctrl-C.
            if self._may_be_running and not captured:
                check(wait_in_slices(self._poll, None))
            given = None if ordering is None else byref(native_stream(ordering))
            for operand in self._opencl_operands:
                await_other_queues(operand.view.keeper, stream)
            for tensor in self._written_tensors:
                note_write(tensor)
            self._may_be_running = True
            check(lib.ferry_prepared_start(self._owner, given))
            for operand in self._opencl_operands:
                mark_in_use(operand.view, stream)

    def wait(self, timeout: float | None = None) -> None:
        if not self._open:
            raise ValueError("the prepared transfer is closed")
        status = wait_in_slices(self._poll_in_time, timeout)
        if status == TIMEOUT:
            raise TimeoutError("the run has not ended yet, and goes on")
        check(status)

    def _release(self) -> None:
        self._open = False
        self._owner.release()
        operands, self._operands = self._operands, []
        self._written_tensors, self._opencl_operands, self._stream_getters = [], [], {}
        # The library's thread takes a moment to forget a run that has ended.
        drop_soon(operand.hold for operand in operands if operand.owns_hold and operand.hold)

    def close(self) -> None:
        """Waits for a run in flight, and lets go of the arrays. After Ctrl-C it is still open."""
        with self._lock:
            wait_in_slices(self._poll, None)
            self._release()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._open and not is_finalizing():
            wait_in_slices(self._poll, _MAX_FINALIZER_WAIT)
            self._release()
