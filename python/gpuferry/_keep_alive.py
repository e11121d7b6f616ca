"""Keeping an array alive until the library has let go of it, which may be after its release.

Another rank keeps CUDA memory mapped for a moment longer than the message lasts. The library then
posts a semaphore, so that no Python code runs on its threads.
"""

import ctypes
import time
from collections import deque

from ._native import BufferOptions

_libc = ctypes.CDLL(None)
_SEMAPHORE_WORDS = 16
_MAX_WAIT = 10.0


class KeepAlive:
    def __init__(self, keeper: object) -> None:
        self._keeper = keeper
        self._semaphore = (ctypes.c_uint64 * _SEMAPHORE_WORDS)()
        self._over = False
        _libc.sem_init(self._semaphore, 0, 0)
        self.options = BufferOptions(
            on_release=ctypes.cast(_libc.sem_post, ctypes.c_void_p),
            on_release_argument=ctypes.addressof(self._semaphore),
        )

    def is_over(self) -> bool:
        self._over = self._over or _libc.sem_trywait(self._semaphore) == 0
        return self._over

    def end(self, wait: bool) -> None:
        """Call it once the buffer is released."""
        deadline = time.monotonic() + _MAX_WAIT
        while wait and not self.is_over() and time.monotonic() < deadline:
            time.sleep(0.001)
        _lingering.append(self)
        drop_ended()


_lingering: deque[KeepAlive] = deque()


def drop_ended() -> None:
    for _ in range(len(_lingering)):
        try:
            keep_alive = _lingering.popleft()
        except IndexError:  # another thread was quicker
            return
        if not keep_alive.is_over():
            _lingering.append(keep_alive)
