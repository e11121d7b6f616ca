"""Timing for the benchmarks in this folder."""

import statistics
import time
from collections.abc import Callable


def race(rounds: int, *runs: Callable[[], object]) -> list[float]:
    """Median microseconds of each, taking turns."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for run, taken in zip(runs, times, strict=True):
            start = time.perf_counter()
            run()
            taken.append((time.perf_counter() - start) * 1e6)
    return [statistics.median(taken) for taken in times]
