#!/usr/bin/env python3
"""On a GPU: PyTorch to PyOpenCL beside the trip through NumPy, and what a Python call adds."""

import functools
import json
import statistics
import time
from collections.abc import Callable
from ctypes import addressof, byref

import pyopencl as cl
import pyopencl.array
import torch

import gpuferry
from gpuferry import _copy, _native


def race(rounds: int, *runs: Callable[[], object]) -> list[float]:
    """Median microseconds of each, taking turns."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for run, taken in zip(runs, times, strict=True):
            start = time.perf_counter()
            run()
            taken.append((time.perf_counter() - start) * 1e6)
    return [statistics.median(taken) for taken in times]


def to_opencl() -> dict[str, float]:
    gpu = next(
        device
        for platform in cl.get_platforms()
        for device in platform.get_devices()
        if device.type & cl.device_type.GPU
    )
    src = torch.randint(1, 1 << 30, (64 << 20,), dtype=torch.int32, device="cuda")
    dst = pyopencl.array.zeros(cl.CommandQueue(cl.Context([gpu])), len(src), "int32")
    gpuferry.warmup(dst, src)
    gpuferry.copy(dst, src)
    if not (dst.get() == src.cpu().numpy()).all():
        raise SystemExit("wrong bytes")
    ours, theirs = race(7, lambda: gpuferry.copy(dst, src), lambda: dst.set(src.cpu().numpy()))
    return {"gpuferry_us": ours, "through_numpy_us": theirs, "ratio": theirs / ours}


def call_overhead() -> dict[str, float]:
    """Against the same copy on buffers wrapped beforehand, as the library itself times it."""
    src = torch.rand(1024, device="cuda")
    dst = torch.zeros_like(src)
    to, start = gpuferry.Buffer(dst), gpuferry.Buffer(src)
    report = _native.Report()
    options = _native.CopyOptions(
        dst_stream=_copy.native_stream(to.view.stream),
        src_stream=_copy.native_stream(start.view.stream),
        report=addressof(report),
    )
    in_library = []

    def bare() -> None:
        _native.check(
            _native.lib.ferry_copy(to.handle, 0, start.handle, 0, src.nbytes, byref(options))
        )
        in_library.append(report.seconds * 1e6)

    python, _ = race(3000, functools.partial(gpuferry.copy, dst, src), bare)
    if not torch.equal(dst, src):
        raise SystemExit("wrong bytes")
    library = statistics.median(in_library)
    return {"python_us": python, "library_us": library, "added_us": python - library}


if __name__ == "__main__":
    print(json.dumps({"torch_to_pyopencl": to_opencl(), "call": call_overhead()}))
