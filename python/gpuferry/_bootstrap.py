"""Serving the all-gathers with which the library creates a communicator.

An exception cannot pass through C, and ctypes makes up a result for a callback that Ctrl-C has
ended. Signal handlers run only on the main thread, so the library is called on another one. The
all-gather itself stays on the caller's thread, as MPI may require.
"""

import ctypes
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

from ._native import AllGather, error_for

_MAX_UNWIND_WAIT = 10.0


def create_with(
    create: Callable[[Any], int], allgather: Callable[[bytes], Sequence[bytes]], size: int
) -> None:
    """Calls `create` with the C callback for `allgather`, and raises the failure of either."""
    asks: SimpleQueue[bytes | Exception | None] = SimpleQueue()
    answers: SimpleQueue[bytes | None] = SimpleQueue()

    def gather(_: int, mine: int, everyone: int, length: int) -> int:
        asks.put(ctypes.string_at(mine, length))
        answer = answers.get()
        if answer is None:
            answers.put(None)  # for any later all-gather
            return 1
        ctypes.memmove(everyone, answer, len(answer))
        return 0

    def run() -> None:
        try:
            status = create(AllGather(gather))
            asks.put(error_for(status) if status else None)
        except Exception as error:
            asks.put(error)

    thread = threading.Thread(target=run, name="gpuferry-create", daemon=True)
    try:
        thread.start()
        while isinstance(asked := asks.get(), bytes):
            parts = allgather(asked)
            if [len(part) for part in parts] != [len(asked)] * size:
                raise ValueError("the all-gather gave parts of the wrong number or size")
            answers.put(b"".join(parts))
    finally:
        answers.put(None)
        if thread.is_alive():
            thread.join(_MAX_UNWIND_WAIT)
    if asked is not None:
        raise asked
