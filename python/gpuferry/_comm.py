"""Messages and collectives between processes."""

import atexit
import ctypes
import functools
import math
import operator
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref
from dataclasses import dataclass
from typing import Any, Concatenate, Literal, ParamSpec

from . import _native
from ._buffer import Buffer, buffer_of, writable_buffer_of
from ._devices import device_named
from ._keep_alive import drop_ended
from ._layout import Axis, Layout, Side, layout_of
from ._native import TYPES, Handle, HandleOwner, MessageOptions, Region, check, choice, context, lib
from ._options import COMPRESSIONS, Compress, native_stream
from ._request import Request
from ._view import NO_STREAM

Reduction = Literal["sum", "product", "min", "max", "average"]
Transport = Literal["auto", "ipc", "shm", "net"]
_REDUCTIONS = ("sum", "product", "min", "max", "average")
_TRANSPORTS = ("auto", "ipc", "shm", "net")
_ONLY_WAIT = 1
_MESSAGES = (lib.ferry_send_region, lib.ferry_receive_region)


@dataclass(frozen=True)
class Peer:
    transport: str
    reason: str
    bytes_sent: int
    bytes_received: int


def _c_int(what: str, value: int) -> int:
    number = operator.index(value)
    if not -(2**31) <= number < 2**31:
        raise ValueError(f"the {what}, {number}, is no 32-bit integer")
    return number


def _dense(buffer: Buffer) -> Buffer:
    view = buffer.view
    if view.strides is not None and len(_in_c_order(buffer)) > 1:
        raise ValueError("a collective needs arrays in C order, without gaps")
    return buffer


def _in_c_order(buffer: Buffer) -> list[tuple[int, int]]:
    """(length, stride) from the run of bytes outward, in the order in which elements travel."""
    view = buffer.view
    packed = [view.itemsize * math.prod(view.shape[i + 1 :]) for i in range(len(view.shape))]
    layout = layout_of(view.shape, view.itemsize, Side(0, packed), Side(0, view.byte_strides()))
    return [(layout.run, 1), *((axis.length, axis.src) for axis in layout.axes)]


def _region(buffer: Buffer) -> Region:
    (run, _), *axes = _in_c_order(buffer)
    both_sides = [Axis(length, stride, stride) for length, stride in axes]
    region = Layout(run, both_sides, buffer.offset, buffer.offset).region()
    if region is None:
        raise ValueError(
            "a message needs a view with at most two strided, forward dimensions, not transposed"
        )
    return region


def _elements(buffer: Buffer) -> tuple[int, int]:
    """The count and type for a call. Types that cannot be reduced travel as bytes."""
    view = buffer.view
    kind = TYPES.get(view.dtype, 0)
    return view.nbytes // view.itemsize if kind else view.nbytes, kind


def _reduction(buffer: Buffer, name: str) -> int:
    if buffer.view.dtype not in TYPES:
        raise TypeError(f"{buffer.view.dtype} cannot be reduced, only {', '.join(TYPES)}")
    return choice("the reduction", name, _REDUCTIONS)


_P = ParamSpec("_P")


def _counted(
    method: Callable[Concatenate["Communicator", _P], Request],
) -> Callable[Concatenate["Communicator", _P], Request]:
    """Reports a collective that Python refused to the library, so that ranks stay in step."""

    @functools.wraps(method)
    def counted(self: "Communicator", /, *arguments: _P.args, **options: _P.kwargs) -> Request:
        before = self._collectives_called
        try:
            return method(self, *arguments, **options)
        except Exception:
            if self._collectives_called == before:
                lib.ferry_broadcast(self._handle, None, 0, 0, 0, 0, None, None)
            raise

    return counted


_open: "weakref.WeakSet[Communicator]" = weakref.WeakSet()


class Communicator(HandleOwner):
    """Ranks that exchange arrays on any devices.

    Every call starts after the work on its array's stream. It then waits for its end, unless
    `wait` is false: in that case leave the arrays alone until the request has ended.
    """

    def __init__(
        self,
        rank: int,
        size: int,
        allgather: Callable[[bytes], Sequence[bytes]],
        *,
        device: str | None = None,
        transport: Transport = "auto",
        compress: Compress = "auto",
        timeout: float | None = None,
    ) -> None:
        """`allgather` gives every rank's bytes in order. `device` names this rank's main one."""
        self._handle = Handle()
        self._collectives_called = 0
        self.rank, self.size = _c_int("rank", rank), _c_int("size", size)
        self._compression = choice("compress", compress, COMPRESSIONS)
        raised: list[BaseException] = []

        def gather(_: int, mine: int, everyone: int, length: int) -> int:
            try:
                parts = allgather(ctypes.string_at(mine, length))
                if [len(part) for part in parts] != [length] * size:
                    raise ValueError("the all-gather gave parts of the wrong number or size")
                ctypes.memmove(everyone, b"".join(parts), length * size)
            except BaseException as error:  # it cannot pass through C
                raised.append(error)
            return len(raised)

        options = _native.CommOptions(
            device=device and device_named(device),
            timeout_ms=0 if timeout is None else int(min(max(timeout * 1000, 1), 2**32 - 1)),
            transport=choice("the transport", transport, _TRANSPORTS),
        )
        callback = _native.AllGather(gather)
        status = lib.ferry_comm_create(
            context(), self.rank, self.size, callback, None, byref(options), byref(self._handle)
        )
        if raised:
            raise raised[0]
        check(status)
        _open.add(self)

    @classmethod
    def from_mpi(cls, ranks: Any, **options: Any) -> "Communicator":
        """Over an mpi4py communicator, with the options of the constructor."""
        return cls(ranks.Get_rank(), ranks.Get_size(), ranks.allgather, **options)

    @classmethod
    def from_torch(cls, group: Any = None, **options: Any) -> "Communicator":
        """Over a `torch.distributed` process group, by default the whole job's."""
        import torch.distributed as dist

        size = dist.get_world_size(group)

        def allgather(mine: bytes) -> list[bytes]:
            everyone = [b""] * size
            dist.all_gather_object(everyone, mine, group=group)
            return everyone

        return cls(dist.get_rank(group), size, allgather, **options)

    def _call(self, function: Any, buffers: Sequence[Buffer], wait: bool, *values: Any) -> Request:
        if not self._handle:
            raise ValueError("the communicator is closed")
        streams = {buffer.view.stream for buffer in buffers} - {NO_STREAM}
        if len(streams) > 1:
            raise ValueError("the arrays of one call must be on one stream or queue")
        kind = TYPES.get(buffers[0].view.dtype, 0) if buffers else 0
        options = MessageOptions(
            stream=native_stream(streams.pop() if streams else NO_STREAM),
            type=kind,
            compression=self._compression if 0 < kind <= TYPES["float32"] else 0,
            flags=_ONLY_WAIT,
        )
        handle = Handle()
        self._collectives_called += function not in _MESSAGES
        check(function(self._handle, *values, byref(options), byref(handle)))
        request = Request(handle, buffers)
        if wait:
            request.wait()
        return request

    def _message(self, function: Any, buffer: Buffer, peer: int, tag: int, wait: bool) -> Request:
        envelope = _c_int("peer", peer), _c_int("tag", tag)
        return self._call(
            function, [buffer], wait, buffer.handle, byref(_region(buffer)), *envelope
        )

    def send(self, array: Any, peer: int, tag: int = 0, *, wait: bool = True) -> Request:
        """Ends when the peer has received it: if both send first, one must not wait."""
        return self._message(
            lib.ferry_send_region, buffer_of(array, exported=True), peer, tag, wait
        )

    def receive(self, array: Any, peer: int, tag: int = 0, *, wait: bool = True) -> Request:
        return self._message(
            lib.ferry_receive_region, writable_buffer_of(array, exported=True), peer, tag, wait
        )

    def _pair(self, dst: Any, src: Any, dst_parts: int, src_parts: int) -> tuple[Buffer, Buffer]:
        to = _dense(writable_buffer_of(dst, exported=True))
        start = to if src is None else _dense(buffer_of(src, exported=True))
        a, b = to.view, start.view
        if a.dtype != b.dtype:
            raise TypeError(f"the destination holds {a.dtype}, but the source holds {b.dtype}")
        if a.nbytes * src_parts != b.nbytes * dst_parts or a.nbytes % (dst_parts * a.itemsize):
            raise ValueError(
                f"shapes {tuple(a.shape)} and {tuple(b.shape)} do not suit this call "
                f"between {self.size} ranks"
            )
        return to, start

    def _collective(
        self, function: Any, pair: tuple[Buffer, Buffer], parts: int, wait: bool, *more: int
    ) -> Request:
        to, start = pair
        count, kind = _elements(to)
        places = to.handle, to.offset, start.handle, start.offset
        return self._call(function, pair, wait, *places, count // parts, kind, *more)

    @_counted
    def broadcast(self, array: Any, root: int = 0, *, wait: bool = True) -> Request:
        buffer = _dense(
            buffer_of(array, exported=True)
            if root == self.rank
            else writable_buffer_of(array, exported=True)
        )
        values = buffer.handle, buffer.offset, *_elements(buffer), _c_int("root", root)
        return self._call(lib.ferry_broadcast, [buffer], wait, *values)

    @_counted
    def reduce(
        self, dst: Any, src: Any = None, *, op: Reduction = "sum", root: int = 0, wait: bool = True
    ) -> Request:
        """Only the root's `dst` is written. Without `src` it is in place."""
        pair = self._pair(dst, src, 1, 1)
        more = _reduction(pair[0], op), _c_int("root", root)
        return self._collective(lib.ferry_reduce, pair, 1, wait, *more)

    @_counted
    def all_reduce(
        self, dst: Any, src: Any = None, *, op: Reduction = "sum", wait: bool = True
    ) -> Request:
        """Without `src` it is in place."""
        pair = self._pair(dst, src, 1, 1)
        return self._collective(lib.ferry_all_reduce, pair, 1, wait, _reduction(pair[0], op))

    @_counted
    def all_gather(self, dst: Any, src: Any, *, wait: bool = True) -> Request:
        """`dst` holds a `src` for each rank."""
        pair = self._pair(dst, src, self.size, 1)
        return self._collective(lib.ferry_all_gather, pair, self.size, wait)

    @_counted
    def reduce_scatter(
        self, dst: Any, src: Any, *, op: Reduction = "sum", wait: bool = True
    ) -> Request:
        """`src` holds a `dst` for each rank."""
        pair = self._pair(dst, src, 1, self.size)
        return self._collective(lib.ferry_reduce_scatter, pair, 1, wait, _reduction(pair[0], op))

    @_counted
    def all_to_all(self, dst: Any, src: Any = None, *, wait: bool = True) -> Request:
        """Both hold an equal part for each rank. Without `src` it is in place."""
        pair = self._pair(dst, src, self.size, self.size)
        return self._collective(lib.ferry_all_to_all, pair, self.size, wait)

    def barrier(self, *, wait: bool = True) -> Request:
        return self._call(lib.ferry_barrier, [], wait)

    def peer(self, rank: int) -> Peer:
        """How the latest message to or from that rank travelled, and why."""
        raw = _native.PeerInfo()
        check(lib.ferry_comm_peer(self._handle, _c_int("rank", rank), byref(raw)))
        transport = _native.text(lib.ferry_transport_name(raw.transport))
        return Peer(transport, _native.text(raw.reason), raw.bytes_sent, raw.bytes_received)

    def abort(self, reason: str = "") -> None:
        """Fails every pending and later call, on every rank."""
        check(lib.ferry_comm_abort(self._handle, reason.encode() or None))

    def close(self) -> None:
        handle, self._handle = self._handle, Handle()
        if handle:
            lib.ferry_comm_destroy(handle)
            drop_ended()

    def __enter__(self) -> "Communicator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    __del__ = close


@atexit.register  # runs before the context is closed, having been registered after it
def _close_all() -> None:
    for ranks in list(_open):
        ranks.close()
