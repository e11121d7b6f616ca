"""Work in flight, and the arrays that it keeps alive."""

import atexit
import os
import threading
import time
import warnings
from collections.abc import Callable
from ctypes import byref
from dataclasses import dataclass

from . import _native
from ._errors import TIMEOUT, Error, RankFailedError
from ._native import Handle, HandleOwner, check, error_for, lib, text

# Waits are cut into slices so that Ctrl-C gets through.
_SLICE_MS = 100

# A failed copy may never drain, so its memory is never given back to an allocator.
_kept_for_good: list[object] = []


def failure(status: int, memory: object) -> Exception:
    error = error_for(status)
    if type(error) in (Error, RankFailedError):
        _kept_for_good.append(memory)
    return error


def wait_in_slices(wait: Callable[[int], int], timeout: float | None) -> int:
    """Gives the status of `wait`, which takes milliseconds."""
    deadline = None if timeout is None else time.monotonic() + timeout
    while True:
        left = _SLICE_MS if deadline is None else (deadline - time.monotonic()) * 1000
        status = wait(int(min(max(left, 0), _SLICE_MS)))
        if status != TIMEOUT or left <= 0:
            return status


@dataclass(frozen=True)
class Report:
    """What a copy did."""

    route: str
    bytes: int
    wire_bytes: int
    seconds: float


class Request(HandleOwner):
    """A copy, message or collective in flight. It keeps its arrays alive, even if it is dropped."""

    def __init__(self, handle: Handle, memory: object) -> None:
        self._handle = handle
        self._memory = memory
        self._ended = False
        self._error: Exception | None = None
        self._error_raised = False
        _reap()
        with _lock:
            _in_flight[id(self)] = self

    def _poll(self, milliseconds: int) -> int:
        if self._ended:
            return 0
        status: int = lib.ferry_request_wait(self._handle, milliseconds)
        if status != TIMEOUT:
            self._error = failure(status, self._memory) if status else None
            self._ended = True
            self._memory = None
            with _lock:
                _in_flight.pop(id(self), None)
        return status

    def _raise_failure(self) -> None:
        if self._error is not None:
            self._error_raised = True
            raise self._error

    def wait(self, timeout: float | None = None) -> None:
        """Raises its failure, or TimeoutError after `timeout` seconds, which cancels nothing."""
        if wait_in_slices(self._poll, timeout) == TIMEOUT:
            raise TimeoutError("the request has not ended yet, and goes on")
        self._raise_failure()

    def done(self) -> bool:
        """Never blocks. Raises the failure of a request that has ended badly."""
        self._poll(0)
        self._raise_failure()
        return self._ended

    def report(self) -> Report:
        """Waits for it. The route of a message or collective is "auto"."""
        self.wait()
        raw = _native.Report()
        check(lib.ferry_request_report(self._handle, byref(raw)))
        return Report(text(lib.ferry_route_name(raw.route)), raw.bytes, raw.wire_bytes, raw.seconds)

    def __del__(self, release: Callable[[Handle], None] = lib.ferry_request_release) -> None:
        if self._error is not None and not self._error_raised:
            warnings.warn(f"nobody waited for a request that failed: {self._error}", stacklevel=1)
        release(self._handle)


_lock = threading.RLock()
_in_flight: dict[int, Request] = {}


def _reap() -> None:
    """Polls only the two oldest requests, to stay quick, and requeues those still running."""
    for _ in range(2):
        with _lock:
            if not _in_flight:
                return
            key = next(iter(_in_flight))
            oldest = _in_flight[key] = _in_flight.pop(key)
        oldest._poll(0)


def _forget_parents_requests() -> None:
    global _lock
    _lock = threading.RLock()
    _in_flight.clear()


os.register_at_fork(after_in_child=_forget_parents_requests)
atexit.register(_native.close_context)
