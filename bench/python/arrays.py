#!/usr/bin/env python3
"""On a GPU: PyTorch to PyOpenCL beside the trip through NumPy."""

import json

import pyopencl as cl
import pyopencl.array
import torch
from timing import race

import gpuferry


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


if __name__ == "__main__":
    print(json.dumps(to_opencl()))
