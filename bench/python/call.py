#!/usr/bin/env python3
"""What `gpuferry.copy` adds to a small copy between PyTorch tensors, on the CPU and any GPU."""

import functools
import json
import statistics
from collections.abc import Iterator
from ctypes import addressof, byref
from typing import Any

import torch
from timing import race

import gpuferry
from gpuferry import _buffer, _copy, _native, _options


def overhead(dst: Any, src: Any) -> dict[str, float]:
    """Against the same copy on buffers wrapped beforehand, as the library itself times it."""
    src.uniform_(1, 2)
    gpuferry.copy(dst, src)
    if not torch.equal(dst.cpu(), src.cpu()):
        raise SystemExit("wrong bytes")
    to, start = gpuferry.Buffer(dst), gpuferry.Buffer(src)
    region = next(_copy.layouts_between(_buffer.Operand(dst), _buffer.Operand(src))).region()
    assert region is not None
    report = _native.Report()
    options = _native.CopyOptions(
        dst_stream=_options.native_stream(to.view.stream),
        src_stream=_options.native_stream(start.view.stream),
        report=addressof(report),
    )
    arguments = to.handle, start.handle, byref(region), byref(options)
    in_library = []

    def bare() -> None:
        _native.check(_native.lib.ferry_copy_region(*arguments))
        in_library.append(report.seconds * 1e6)

    python, _ = race(3000, functools.partial(gpuferry.copy, dst, src), bare)
    library = statistics.median(in_library)
    return {"python_us": python, "library_us": library, "added_us": python - library}


def cases() -> Iterator[tuple[str, Any, Any]]:
    def block(device: str = "cpu") -> Any:
        return torch.zeros(32, 32, device=device)

    def face(device: str = "cpu") -> Any:
        return torch.zeros(32, 48, device=device)[:, :32]

    yield "cpu", block(), block()
    yield "cpu, strided", face(), block()
    if torch.cuda.is_available():
        yield "cuda", block("cuda"), block("cuda")
        yield "cuda, strided", face("cuda"), block("cuda")
        yield "cuda to pageable", block(), block("cuda")
        yield "cuda to pinned", block().pin_memory(), block("cuda")


if __name__ == "__main__":
    print(json.dumps({name: overhead(dst, src) for name, dst, src in cases()}, indent=1))
