"""Issues known copies through PyTorch or CuPy, and prints their counts and bytes as JSON.

Usage: copies.py torch|cupy clean|pageable|staging [--profile]
"""

import collections
import json
import sys
from collections.abc import Callable
from typing import Any

FLOATS = 4 << 20
STEPS = 20


class Torch:
    def __init__(self) -> None:
        import torch

        self.torch = torch
        self.matrix = torch.ones(4096, 4096, device="cuda")

    def device(self) -> Any:
        return self.torch.empty(FLOATS, device="cuda")

    def host(self, pinned: bool) -> Any:
        return self.torch.ones(FLOATS, pin_memory=pinned)

    def copy(self, kind: str, dst: Any, src: Any) -> None:
        dst.copy_(src, non_blocking=True)

    def compute(self) -> None:
        self.torch.mm(self.matrix, self.matrix)

    def wait(self) -> None:
        self.torch.cuda.synchronize()


class CuPy:
    def __init__(self) -> None:
        import cupy
        import cupyx
        import numpy

        self.cupy, self.cupyx, self.numpy = cupy, cupyx, numpy
        self.matrix = cupy.ones((4096, 4096), "float32")

    def device(self) -> Any:
        return self.cupy.empty(FLOATS, "float32")

    def host(self, pinned: bool) -> Any:
        return (self.cupyx.zeros_pinned if pinned else self.numpy.ones)(FLOATS, "float32")

    def copy(self, kind: str, dst: Any, src: Any) -> None:
        if kind == "h2d":
            dst.set(src)
        elif kind == "d2h":
            src.get(out=dst)
        else:
            dst.data.copy_from_device_async(src.data, src.nbytes)

    def compute(self) -> None:
        self.matrix @ self.matrix

    def wait(self) -> None:
        self.cupy.cuda.Device().synchronize()


def prepare(gpu: Torch | CuPy, case: str, issued: dict[str, Any]) -> Callable[[], None]:
    first, second = gpu.device(), gpu.device()
    source = gpu.host(pinned=case != "pageable")
    result = source if case == "staging" else gpu.host(pinned=case != "pageable")
    copies = [("d2h", result, second), ("h2d", first, source), ("d2d", second, first)]

    def run() -> None:
        for _ in range(STEPS):
            for kind, dst, src in copies:
                gpu.copy(kind, dst, src)
                issued["copies"][kind] += 1
                issued["bytes"][kind] += 4 * FLOATS
            for _ in range(4):
                gpu.compute()
        gpu.wait()

    return run


def profiled_seconds(run: Callable[[], None]) -> dict[str, float]:
    from torch.profiler import ProfilerActivity, profile

    kinds = {"Memcpy HtoD": "h2d", "Memcpy DtoH": "d2h", "Memcpy DtoD": "d2d", "Memset": "memset"}
    seconds: dict[str, float] = collections.defaultdict(float)
    with profile(activities=[ProfilerActivity.CUDA]) as recorded:
        run()
    for event in recorded.events():
        if event.device_type.name == "CUDA":
            kind = kinds.get(event.name.split(" (")[0], "compute")
            seconds[kind] += event.device_time * 1e-6
    return seconds


def main() -> None:
    issued: dict[str, Any] = {"copies": collections.Counter(), "bytes": collections.Counter()}
    run = prepare(Torch() if sys.argv[1] == "torch" else CuPy(), sys.argv[2], issued)
    if "--profile" in sys.argv:
        issued["seconds"] = profiled_seconds(run)
    else:
        run()
    print(json.dumps(issued))


if __name__ == "__main__":
    main()
