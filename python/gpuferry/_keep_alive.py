"""Keeping an array alive for as long as the library can touch its memory, and no longer.

That can outlast the call: after Ctrl-C, after a failure that left a device running, or while
another rank has the memory mapped. So every array is registered here before it is wrapped, and
dropped only once the library has posted a semaphore. No Python code runs on the library's threads.
"""

import ctypes
import itertools
import os
import time
import weakref
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress

from ._native import BufferOptions, Usage, context, lib
from ._owned import Owned

_libc = ctypes.PyDLL(None)
_CHECKS_A_CALL = 8

_OPTIONS = bytes(BufferOptions(on_release=ctypes.cast(_libc.sem_post, ctypes.c_void_p)))
_Semaphore = ctypes.c_uint64 * 8


def _unposted_semaphore() -> bytes:
    """Linux's semaphores hold no address, so copying these bytes is a quicker sem_init()."""
    semaphore = _Semaphore()
    _libc.sem_init(semaphore, 0, 0)
    return bytes(semaphore)


_UNPOSTED = _unposted_semaphore()


class Hold:
    __slots__ = ("keeper",)

    keeper: object

    def is_over(self) -> bool:
        raise NotImplementedError

    def drop_if_over(self) -> bool:
        if self in held and not self.is_over():
            return False
        held.pop(self, None)
        self.keeper = None
        return True


class BufferHold(Hold):
    """For the buffer that is about to be made in `owner`, with `options`."""

    __slots__ = ("_handle", "_owner", "_semaphore", "options")

    def __init__(self, keeper: object, owner: Owned) -> None:
        self.keeper = keeper
        self._owner, self._handle = weakref.ref(owner), owner.handle
        self._semaphore = semaphore = _Semaphore.from_buffer_copy(_UNPOSTED)
        self.options = BufferOptions.from_buffer_copy(_OPTIONS)
        self.options.on_release_argument = ctypes.addressof(semaphore)
        held[self] = None

    def is_over(self) -> bool:
        # The semaphore is only looked at: an interrupt could lose the result of taking it.
        if bytes(self._semaphore) != _UNPOSTED:
            return True
        return self._owner() is None and not self._handle  # the buffer was never made


class PointerHold(Hold):
    """For memory that a failed ferry_copy_pointers() was given."""

    __slots__ = ()

    def __init__(self, keeper: object) -> None:
        self.keeper = keeper
        held[self] = None

    def is_over(self) -> bool:
        usage = Usage()
        asked: int = lib.ferry_context_usage(context(), ctypes.byref(usage))
        return asked == 0 and usage.held_pointers == 0


held: "OrderedDict[Hold, None]" = OrderedDict()
# The interpreter's shutdown must not free memory that a hung copy may still write.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(held))


def drop_ended(most: int | None = _CHECKS_A_CALL) -> None:
    """Checks the holds that were checked longest ago, or with None all of them."""
    with suppress(KeyError, RuntimeError):  # another thread or a finalizer was quicker
        for hold in list(itertools.islice(held, most)):
            if not hold.drop_if_over():
                held.move_to_end(hold)


def drop_soon(holds: Iterable[Hold], seconds: float = 0.1) -> None:
    """Waits that long for them to end. Later calls check those that have not."""
    deadline = time.monotonic() + seconds
    for hold in holds:
        while not hold.drop_if_over() and time.monotonic() < deadline:
            time.sleep(0.0002)


os.register_at_fork(after_in_child=held.clear)
