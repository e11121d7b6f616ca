"""Owning the library's handles under Ctrl-C, other threads and fork.

KeyboardInterrupt can arrive between any two steps of Python code, and is lost if that code is a
finalizer. So a handle has its owner before the library makes it, and no Python code releases it.
"""

import os
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from ._native import Handle


class Owned:
    """A place for a handle, which is released once: by `release()`, or with the last reference.

    Pass the object itself to the library, which keeps the handle alive for that call.
    """

    __slots__ = ("__del__", "__weakref__", "_as_parameter_", "handle", "release")

    def __init__(self, release: Callable[[Handle], object]) -> None:
        self._as_parameter_ = self.handle = handle = Handle()
        self.__del__ = self.release = partial(next, map(release, (handle,)), None)


class HandleOwner:
    """A public object with a handle. It cannot be copied, since both would own that."""

    __slots__ = ()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a gpuferry.{type(self).__name__} cannot be copied or pickled")


class LockedOwner(HandleOwner):
    """One whose handle is used and released only under `_lock`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locked.add(self)


_locked: "weakref.WeakSet[LockedOwner]" = weakref.WeakSet()


def _renew_locks() -> None:
    """A thread that held one at the fork does not exist in the child."""
    for owner in _locked:
        owner._lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)
