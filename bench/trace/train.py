"""Trains two small models, and prints the median time of a step of each as JSON.

With --profile it also times them under PyTorch's profiler, and counts their launches.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch.profiler import ProfilerActivity, profile

ROUNDS, STEPS = 9, 10


def trainer(model: torch.nn.Module, *shape: int) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(*shape).pin_memory()

    def step() -> None:
        inputs = batch.cuda(non_blocking=True)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), inputs).backward()
        optimizer.step()

    return step


def step_seconds(step: Callable[[], None]) -> float:
    times = []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(STEPS):
            step()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / STEPS)
    return statistics.median(times)


def under_profiler(step: Callable[[], None]) -> dict[str, float]:
    with profile(activities=[ProfilerActivity.CUDA]) as recorded:
        step()
        torch.cuda.synchronize()
    figures: dict[str, float] = {
        "launches": sum(event.device_type.name == "CUDA" for event in recorded.events())
    }
    cuda, cpu = ProfilerActivity.CUDA, ProfilerActivity.CPU
    for name, activities in ("profiler_cuda_only", [cuda]), ("profiler", [cuda, cpu]):
        with profile(activities=activities):
            figures[name] = step_seconds(step)
    return figures


def main() -> None:
    torch.set_default_device("cuda")
    block = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    transformer = torch.nn.TransformerEncoder(block, 4, enable_nested_tensor=False)
    layers = [part for _ in range(16) for part in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
    torch.set_default_device(None)
    steps = {
        "transformer": trainer(transformer, 8, 64, 256),
        "perceptron": trainer(torch.nn.Sequential(*layers), 64, 256),
    }
    figures = {name: {"seconds": step_seconds(step)} for name, step in steps.items()}
    if "--profile" in sys.argv:
        for name, step in steps.items():
            figures[name] |= under_profiler(step)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
