"""Closing everything when the interpreter exits."""

import atexit
import ctypes
import time

from ._comm import close_communicators
from ._keep_alive import drop_ended
from ._native import Handle, detach_context, lib

_libc = ctypes.CDLL(None)


def _close_interruptibly(context: Handle) -> None:
    """ferry_close() waits a minute for a hung copy, and Python may start no thread by now."""
    thread = Handle()
    if _libc.pthread_create(ctypes.byref(thread), None, lib.ferry_close, context) != 0:
        lib.ferry_close(context)
        return
    while _libc.pthread_tryjoin_np(thread, None) != 0:
        time.sleep(0.001)


@atexit.register
def _close_all() -> None:
    close_communicators()
    context = detach_context()
    if context is None:
        return
    # A buffer keeps the closed context's handle valid, for daemon threads that are about to use it.
    lib.ferry_buffer_wrap_host(context, None, 0, None, ctypes.byref(Handle()))
    _close_interruptibly(context)
    drop_ended(None)
