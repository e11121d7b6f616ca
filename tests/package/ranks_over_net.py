"""Usage: ranks_over_net.py PACKAGE-FOLDER. Two ranks ask for `net`, and print why they cannot."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

sys.path.insert(0, sys.argv[1])

import gpuferry

parts, barrier = [b"", b""], threading.Barrier(2, timeout=30)


def join(rank: int) -> str:
    def allgather(mine: bytes) -> list[bytes]:
        parts[rank] = mine
        barrier.wait()
        everyone = list(parts)
        barrier.wait()
        return everyone

    try:
        with gpuferry.Communicator(rank, 2, allgather, transport="net"):
            return "joined"
    except gpuferry.Error as error:
        return str(error)


with ThreadPoolExecutor(2) as pool:
    print(*pool.map(join, range(2)), sep="\n")
