"""Work in flight."""

import os
import time
import warnings
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import byref
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from . import _native
from ._buffer import Operand
from ._errors import TIMEOUT
from ._native import check, error_for, lib, text
from ._owned import HandleOwner, Owned

# Waits are cut into slices so that Ctrl-C gets through.
_SLICE_MS = 100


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


class _Failure:
    """Keeps no exception, whose traceback would keep the caller's arrays."""

    raised = True  # until it is complete

    def __init__(self, error: Exception) -> None:
        self.kind, self.message, self.raised = type(error), str(error), False

    def __del__(self) -> None:
        if not self.raised:
            warnings.warn(f"nobody waited for a request that failed: {self.message}", stacklevel=1)


class Request(HandleOwner):
    """A copy, message or collective in flight. It keeps its arrays alive, even if it is dropped."""

    def __init__(self, operands: Sequence[Operand]) -> None:
        self._parts: list[Owned] = []
        self._operands = operands  # their views keep their streams alive
        self._ended = False
        self._failures: dict[None, _Failure] = {}  # of two threads, only one can add to this

    def _start(self, function: Callable[..., int], *arguments: Any) -> None:
        """Adds the library's request that `function` gives through its last parameter."""
        _reap()
        part = Owned(lib.ferry_request_release)
        try:
            check(function(*arguments, byref(part.handle)))
        finally:
            if part.handle:
                self._parts.append(part)

    def _await_parts(self) -> None:
        for part in self._parts:
            check(wait_in_slices(partial(lib.ferry_request_wait, part), None))

    def _seal(self) -> None:
        """After its last part. From now on it is reaped, even if nobody waits."""
        if self._parts:
            _in_flight[self] = None

    def _poll(self, milliseconds: int) -> int:
        for part in () if self._ended else self._parts:
            status: int = lib.ferry_request_wait(part, milliseconds)
            if status == TIMEOUT:
                return status
            if status:
                failure = _Failure(error_for(status))
                if self._failures.setdefault(None, failure) is not failure:
                    failure.raised = True
        self._ended = True
        operands, self._operands = self._operands, ()
        _in_flight.pop(self, None)
        for operand in operands:
            if operand.hold is not None:
                operand.hold.drop_if_over()
        return 0

    def _raise_failure(self) -> None:
        if failure := self._failures.get(None):
            failure.raised = True
            raise failure.kind(failure.message)

    def wait(self, timeout: float | None = None) -> None:
        """Raises its failure, or TimeoutError after `timeout` seconds, which cancels nothing."""
        if wait_in_slices(self._poll, timeout) == TIMEOUT:
            raise TimeoutError("the request has not ended yet, and goes on")
        self._raise_failure()

    def done(self) -> bool:
        """Never blocks. Raises the failure of a request that has ended badly."""
        if self._poll(0) == TIMEOUT:
            return False
        self._raise_failure()
        return True

    def report(self) -> Report:
        """Waits for it. The route of a message or collective is "auto"."""
        self.wait()
        raws = [_native.Report() for _ in self._parts]
        for part, raw in zip(self._parts, raws, strict=True):
            check(lib.ferry_request_report(part, byref(raw)))
        return Report(
            text(lib.ferry_route_name(raws[-1].route)),
            sum(raw.bytes for raw in raws),
            sum(raw.wire_bytes for raw in raws),
            sum(raw.seconds for raw in raws),
        )


_in_flight: "OrderedDict[Request, None]" = OrderedDict()


def _reap(most: int | None = 2) -> None:
    """Polls only the oldest requests, to stay quick, and requeues those still running."""
    if not _in_flight:
        return
    with suppress(KeyError, RuntimeError):  # another thread or a finalizer was quicker
        for oldest in list(islice(_in_flight, most)):
            if oldest._poll(0) == TIMEOUT:
                _in_flight.move_to_end(oldest)


def reap_all() -> None:
    _reap(None)


os.register_at_fork(after_in_child=_in_flight.clear)
