"""Trains three small models. For each line on stdin, prints the time of a step of each as JSON.

Usage: train.py [cuda|cuda,cpu], which runs PyTorch's profiler with these activities. The first
line printed holds the launches in a step of each model, if there is a profiler to count them.
"""

import json
import sys
import time
from collections.abc import Callable

import torch
from torch.profiler import ProfilerActivity, profile

STEPS = 10


def transformer(width: int) -> torch.nn.Module:
    block = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
    return torch.nn.TransformerEncoder(block, 4, enable_nested_tensor=False)


def perceptron(width: int) -> torch.nn.Module:
    pairs = [(torch.nn.Linear(width, width), torch.nn.ReLU()) for _ in range(16)]
    return torch.nn.Sequential(*(layer for pair in pairs for layer in pair))


def trainer(model: torch.nn.Module, *shape: int) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(model.cuda().parameters())
    batch = torch.randn(*shape).pin_memory()

    def step() -> None:
        inputs = batch.cuda(non_blocking=True)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), inputs).backward()
        optimizer.step()

    step()
    return step


def step_seconds(step: Callable[[], None]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(STEPS):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / STEPS


def launches(step: Callable[[], None]) -> int:
    with profile(activities=[ProfilerActivity.CUDA]) as recorded:
        step()
        torch.cuda.synchronize()
    return sum(event.device_type.name == "CUDA" for event in recorded.events())


def main() -> None:
    steps = {
        "transformer 512": trainer(transformer(512), 32, 128, 512),
        "transformer 256": trainer(transformer(256), 8, 64, 256),
        "perceptron": trainer(perceptron(256), 64, 256),
    }
    counts = {}
    if len(sys.argv) > 1:
        counts = {name: launches(step) for name, step in steps.items()}
        names = sys.argv[1].upper().split(",")
        profiler = profile(activities=[getattr(ProfilerActivity, name) for name in names])
        profiler.start()
    print(json.dumps(counts), flush=True)
    for _ in sys.stdin:
        print(json.dumps({name: step_seconds(step) for name, step in steps.items()}), flush=True)


if __name__ == "__main__":
    main()
