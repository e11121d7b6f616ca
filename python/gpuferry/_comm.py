"""Messages and collectives between processes."""

import functools
import math
import operator
import sys
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref
from dataclasses import dataclass
from typing import Any, Concatenate, Literal, ParamSpec

from . import _native
from ._autograd import note_read, note_write
from ._bootstrap import create_with
from ._buffer import Operand, Wrapped, destination
from ._devices import device_named
from ._keep_alive import drop_ended
from ._layout import Axis, Layout, Side, layout_of
from ._native import TYPES, MessageOptions, Region, check, choice, context, lib
from ._options import COMPRESSIONS, Compress, native_stream
from ._owned import LockedOwner, Owned
from ._request import Request, reap_all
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


def _dense(buffer: Operand) -> Operand:
    view = buffer.view
    if view.strides is not None and len(_in_c_order(buffer)) > 1:
        raise ValueError("a collective needs arrays in C order, without gaps")
    return buffer


def _written(array: Any) -> Operand:
    buffer = destination(array)
    if not buffer.view.gaps_are_padding:
        raise ValueError(
            "the destination is a view of some fields, and a message would overwrite the others: "
            "receive into an array of its own, and copy that"
        )
    return buffer


def _in_c_order(buffer: Operand) -> list[tuple[int, int]]:
    """(length, stride) from the run of bytes outward, in the order in which elements travel."""
    view = buffer.view
    packed = [view.itemsize * math.prod(view.shape[i + 1 :]) for i in range(len(view.shape))]
    layout = layout_of(view.shape, view.itemsize, Side(0, packed), Side(0, view.byte_strides()))
    return [(layout.run, 1), *((axis.length, axis.src) for axis in layout.axes)]


def _region(buffer: Operand) -> Region:
    (run, _), *axes = _in_c_order(buffer)
    both_sides = [Axis(length, stride, stride) for length, stride in axes]
    region = Layout(run, both_sides, buffer.offset, buffer.offset).region()
    if region is None:
        raise ValueError(
            "a message needs a view with at most two strided, forward dimensions, not transposed"
        )
    return region


def _message_values(buffer: Operand, peer: int, tag: int) -> Sequence[Any]:
    return buffer.handle, byref(_region(buffer)), _c_int("peer", peer), _c_int("tag", tag)


def _elements(buffer: Operand) -> tuple[int, int]:
    """The count and type for a call. Types that cannot be reduced travel as bytes."""
    view = buffer.view
    kind = TYPES.get(view.dtype, 0)
    return view.nbytes // view.itemsize if kind else view.nbytes, kind


def _reduction(buffer: Operand, name: str) -> int:
    if buffer.view.dtype not in TYPES:
        raise TypeError(f"{buffer.view.dtype} cannot be reduced, only {', '.join(TYPES)}")
    return choice("the reduction", name, _REDUCTIONS)


_P = ParamSpec("_P")


def _counted(
    method: Callable[Concatenate["Communicator", _P], Request],
) -> Callable[Concatenate["Communicator", _P], Request]:
    """Tells the library of a collective that was refused or interrupted, to keep ranks in step."""

    @functools.wraps(method)
    def counted(self: "Communicator", /, *arguments: _P.args, **options: _P.kwargs) -> Request:
        before = self._collectives_called
        try:
            return method(self, *arguments, **options)
        except BaseException:
            with self._lock:
                if self._is_open and self._collectives_called == before:
                    lib.ferry_broadcast(self._owner, None, 0, 0, 0, 0, None, None)
            raise

    return counted


_open: "weakref.WeakSet[Communicator]" = weakref.WeakSet()


class Communicator(LockedOwner):
    """Ranks that exchange arrays on any devices.

    Every call starts after the work on its array's stream. It then waits for its end, unless
    `wait` is false: in that case leave the arrays alone until the request has ended.
    """

    _is_open = False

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
        super().__init__()
        self._owner = Owned(lib.ferry_comm_destroy)
        self._collectives_called = 0
        self.rank, self.size = _c_int("rank", rank), _c_int("size", size)
        self._compression = choice("compress", compress, COMPRESSIONS)
        options = _native.CommOptions(
            device=device and device_named(device),
            timeout_ms=0 if timeout is None else int(min(max(timeout * 1000, 1), 2**32 - 1)),
            transport=choice("the transport", transport, _TRANSPORTS),
        )
        owner, ranks = self._owner, (context(), self.rank, self.size)

        def create(callback: Any) -> int:
            return int(
                lib.ferry_comm_create(*ranks, callback, None, byref(options), byref(owner.handle))
            )

        create_with(create, allgather, self.size)
        self._is_open = True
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

    def _handle(self) -> Owned:
        """For a caller that holds the lock."""
        if not self._is_open:
            raise ValueError("the communicator is closed")
        return self._owner

    def _options(self, buffers: Sequence[Operand]) -> MessageOptions:
        streams = {buffer.view.stream for buffer in buffers} - {NO_STREAM}
        if len(streams) > 1:
            raise ValueError("the arrays of one call must be on one stream or queue")
        kind = TYPES.get(buffers[0].view.dtype, 0) if buffers else 0
        return MessageOptions(
            stream=native_stream(streams.pop() if streams else NO_STREAM),
            type=kind,
            compression=self._compression if 0 < kind <= TYPES["float32"] else 0,
            flags=_ONLY_WAIT,
        )

    def _call(
        self,
        function: Any,
        buffers: Sequence[Operand],
        values: Callable[[], Sequence[Any]],
        *,
        reads: Operand | None = None,
        writes: Operand | None = None,
        wait: bool,
    ) -> Request:
        """`values` gives the function's own arguments, once the buffers are wrapped."""
        options = self._options(buffers)
        note_read(reads and reads.view.tensor)
        request = Request(buffers)
        try:
            with Wrapped(*buffers), self._lock:
                arguments = self._handle(), *values(), byref(options)
                self._collectives_called += function not in _MESSAGES
                request._start(function, *arguments)
        finally:
            request._seal()
            if request._parts and writes is not None:
                note_write(writes.view.tensor)
        if wait:
            request.wait()
        return request

    def send(self, array: Any, peer: int, tag: int = 0, *, wait: bool = True) -> Request:
        """Ends when the peer has received it: if both send first, one must not wait."""
        buffer = Operand(array)
        values = functools.partial(_message_values, buffer, peer, tag)
        return self._call(lib.ferry_send_region, [buffer], values, reads=buffer, wait=wait)

    def receive(self, array: Any, peer: int, tag: int = 0, *, wait: bool = True) -> Request:
        buffer = _written(array)
        values = functools.partial(_message_values, buffer, peer, tag)
        return self._call(lib.ferry_receive_region, [buffer], values, writes=buffer, wait=wait)

    def _pair(self, dst: Any, src: Any, dst_parts: int, src_parts: int) -> tuple[Operand, Operand]:
        to = _dense(_written(dst))
        start = to if src is None else _dense(Operand(src))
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
        self,
        function: Any,
        pair: tuple[Operand, Operand],
        parts: int,
        wait: bool,
        *more: int,
        writes: bool = True,
    ) -> Request:
        to, start = pair
        count, kind = _elements(to)

        def values() -> Sequence[Any]:
            return to.handle, to.offset, start.handle, start.offset, count // parts, kind, *more

        written = to if writes else None
        return self._call(function, pair, values, reads=start, writes=written, wait=wait)

    @_counted
    def broadcast(self, array: Any, root: int = 0, *, wait: bool = True) -> Request:
        buffer = _dense(Operand(array) if root == self.rank else _written(array))
        reads, writes = (buffer, None) if root == self.rank else (None, buffer)

        def values() -> Sequence[Any]:
            return buffer.handle, buffer.offset, *_elements(buffer), _c_int("root", root)

        return self._call(
            lib.ferry_broadcast, [buffer], values, reads=reads, writes=writes, wait=wait
        )

    @_counted
    def reduce(
        self, dst: Any, src: Any = None, *, op: Reduction = "sum", root: int = 0, wait: bool = True
    ) -> Request:
        """Only the root's `dst` is written. Without `src` it is in place."""
        pair = self._pair(dst, src, 1, 1)
        more = _reduction(pair[0], op), _c_int("root", root)
        return self._collective(lib.ferry_reduce, pair, 1, wait, *more, writes=root == self.rank)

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

    @_counted
    def barrier(self, *, wait: bool = True) -> Request:
        return self._call(lib.ferry_barrier, [], tuple, wait=wait)

    def peer(self, rank: int) -> Peer:
        """How the latest message to or from that rank travelled, and why."""
        raw = _native.PeerInfo()
        with self._lock:
            check(lib.ferry_comm_peer(self._handle(), _c_int("rank", rank), byref(raw)))
        transport = _native.text(lib.ferry_transport_name(raw.transport))
        return Peer(transport, _native.text(raw.reason), raw.bytes_sent, raw.bytes_received)

    def abort(self, reason: str = "") -> None:
        """Fails every pending and later call, on every rank."""
        with self._lock:
            check(lib.ferry_comm_abort(self._handle(), reason.encode() or None))

    def close(self) -> None:
        """Calls that are pending, on any thread, fail and abort the communicator."""
        with self._lock:
            self._is_open = False
            self._owner.release()
        reap_all()
        drop_ended(None)

    def __enter__(self) -> "Communicator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._is_open and not is_finalizing():
            self.close()


def close_communicators() -> None:
    for ranks in list(_open):
        ranks.close()
