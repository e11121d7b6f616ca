"""Devices, and what the planner knows of the routes between them."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_size_t
from dataclasses import dataclass
from typing import Any

from . import _native
from ._buffer import Operand, Wrapped
from ._native import Handle, check, context, lib, text
from ._options import copy_options
from ._owned import Owned
from ._view import NO_STREAM

_KINDS = {1: "gpu", 2: "cpu"}
_PROVE_COMPRESSION = 2


@dataclass(frozen=True)
class Device:
    name: str
    model: str
    kind: str
    pci: str
    uuid: str
    memory_bytes: int


@dataclass(frozen=True)
class Explanation:
    route: str
    chosen: bool
    verdict: str
    """Of its proof: "ok", "untried", "unavailable", "corrupt", "hang" or "crash"."""
    seconds: float | None
    """Predicted, if the route has been timed."""
    compressed: bool
    reason: str


def version() -> str:
    return text(lib.ferry_version())


def device_named(name: str) -> Handle:
    device = Handle()
    check(lib.ferry_device_find(context(), name.encode(), byref(device)))
    return device


def _describe(index: int) -> Device:
    device, info = Handle(), _native.DeviceInfo()
    check(lib.ferry_device_at(context(), index, byref(device)))
    check(lib.ferry_device_describe(device, byref(info)))
    kind = _KINDS.get(info.kind, "other")
    return Device(
        text(info.name), text(info.model), kind, text(info.pci), text(info.uuid), info.memory_bytes
    )


def devices() -> list[Device]:
    """The host, then CUDA's devices, then OpenCL's."""
    count = c_size_t()
    check(lib.ferry_device_count(context(), byref(count)))
    return [_describe(index) for index in range(count.value)]


@contextmanager
def _specimen(end: Any) -> Iterator[tuple[Owned | None, int, str]]:
    """A buffer like `end`, which is an array or a device's name, with its size and type."""
    if not isinstance(end, str):
        operand = Operand(end)
        with Wrapped(operand):
            yield operand.handle, operand.view.nbytes, operand.view.dtype
        return
    owner = Owned(lib.ferry_buffer_release)
    check(lib.ferry_buffer_alloc(device_named(end), 0, None, byref(owner.handle)))
    yield owner, 0, ""


def warmup(dst: Any, src: Any, *, compression: bool = False) -> None:
    """Proves and times the routes between two arrays or named devices, and waits for that.

    Without it that happens in the background, and copies are staged meanwhile.
    """
    with _specimen(dst) as (to, _, _), _specimen(src) as (start, _, _):
        check(lib.ferry_prove(to, start, _PROVE_COMPRESSION if compression else 0))


def _explanation(raw: _native.Explanation) -> Explanation:
    return Explanation(
        text(lib.ferry_route_name(raw.route)),
        bool(raw.chosen),
        text(lib.ferry_verdict_name(raw.verdict)),
        raw.seconds or None,
        bool(raw.compressed),
        text(raw.reason),
    )


def explain(dst: Any, src: Any, size: int | None = None) -> list[Explanation]:
    """Every route for a copy between two arrays or named devices, the chosen one first.

    `size` is in bytes, and defaults to the source array's. It waits for the proofs.
    """
    if (size is not None and size < 0) or (size is None and isinstance(src, str)):
        raise ValueError("explain needs an array as the source, or a size of 0 or more")
    found = []
    with ExitStack() as stack:
        to, _, _ = stack.enter_context(_specimen(dst))
        start, nbytes, dtype = stack.enter_context(_specimen(src))
        check(lib.ferry_prove(to, start, 0))
        options = copy_options(NO_STREAM, NO_STREAM, dtype, "auto", "auto")
        for route in itertools.takewhile(lib.ferry_route_name, itertools.count(1)):
            raw = _native.Explanation()
            asked = nbytes if size is None else size
            check(lib.ferry_explain(to, start, asked, options, route, byref(raw)))
            found.append(_explanation(raw))
    return sorted(found, key=lambda each: not each.chosen)
