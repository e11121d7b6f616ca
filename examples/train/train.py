#!/usr/bin/env python3
"""Data-parallel training with gradients averaged by gpuferry.

    torchrun --standalone --nproc-per-node 2 train.py

By default it trains a small network on the handwritten digits that scikit-learn ships (Alpaydin
and Kaynak, UCI Machine Learning Repository). `--time-resnet` times ResNet-50 steps instead.
"""

import argparse
import contextlib
import json
import os
import statistics
import time
from collections.abc import Iterator

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import gpuferry
import gpuferry.ddp

DIGITS_BATCH = 120  # in all; it divides among 1 to 6, 8, 10 or 12 ranks
HELD_OUT = 297
RESNET_BATCH = 32  # for each rank
WARM_UP_STEPS = 5


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--exchange", choices=["gpuferry", "gloo", "nccl"], default="gpuferry")
    parser.add_argument("--transport", choices=["auto", "ipc", "shm", "net"], default="auto")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--cpu", action="store_true", help="even where there is a GPU")
    parser.add_argument("--time-resnet", action="store_true", help="on synthetic images")
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    return arguments


def pick_device(cpu: bool) -> torch.device:
    if cpu or not torch.cuda.is_available():
        return torch.device("cpu")
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device())


def distribute(model: nn.Module, arguments: argparse.Namespace, device: torch.device) -> nn.Module:
    if not dist.is_initialized():
        return model
    model = DistributedDataParallel(model, broadcast_buffers=False)
    if arguments.exchange == "gpuferry":
        name = "host" if device.type == "cpu" else str(device)
        ranks = gpuferry.Communicator.from_torch(device=name, transport=arguments.transport)
        gpuferry.ddp.register(model, ranks)
    return model


def train_digits(arguments: argparse.Namespace, device: torch.device) -> dict[str, object]:
    from sklearn.datasets import load_digits

    rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    if DIGITS_BATCH % ranks:
        raise SystemExit(f"a batch of {DIGITS_BATCH} does not divide among {ranks} ranks")
    digits = load_digits()
    images = torch.tensor(digits.data / 16, dtype=torch.float32, device=device)
    labels = torch.tensor(digits.target, device=device)
    network = nn.Sequential(
        nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 10)
    ).to(device)
    model = distribute(network, arguments, device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

    losses = []
    for _ in range(arguments.steps):
        # Every rank draws the same batch and takes its share, so any number trains alike.
        batch = torch.randperm(len(images) - HELD_OUT)[:DIGITS_BATCH].to(device)
        with torch.no_grad():
            losses.append(nn.functional.cross_entropy(network(images[batch]), labels[batch]).item())
        share = batch[rank::ranks]
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images[share]), labels[share]).backward()
        optimizer.step()
    right = network(images[-HELD_OUT:]).argmax(dim=1) == labels[-HELD_OUT:]
    return {"ranks": ranks, "losses": losses, "held_out_accuracy": right.float().mean().item()}


@contextlib.contextmanager
def stopwatch(times: list[float], device: torch.device) -> Iterator[None]:
    def settle() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize()
        dist.barrier()
        return time.perf_counter()

    start = settle()
    yield
    times.append((settle() - start) * 1000)


def time_resnet(arguments: argparse.Namespace, device: torch.device) -> dict[str, object]:
    """Steps with and without the exchange take turns. The difference is what it adds."""
    from torchvision.models import resnet50

    if not dist.is_initialized():
        raise SystemExit("--time-resnet needs ranks: start it with torchrun")
    model = distribute(resnet50().to(device), arguments, device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    torch.manual_seed(dist.get_rank())
    images = torch.randn(RESNET_BATCH, 3, 224, 224, device=device)
    labels = torch.randint(1000, (RESNET_BATCH,), device=device)

    alone: list[float] = []
    exchanging: list[float] = []
    for _ in range(WARM_UP_STEPS + arguments.steps):
        for times, mode in ((alone, model.no_sync), (exchanging, contextlib.nullcontext)):
            with stopwatch(times, device), mode():
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(images), labels).backward()
                optimizer.step()
    step, base = (statistics.median(times[WARM_UP_STEPS:]) for times in (exchanging, alone))
    return {"exchange": arguments.exchange, "step_ms": step, "added_ms": step - base}


def main() -> None:
    arguments = parse_arguments()
    device = pick_device(arguments.cpu)
    torch.manual_seed(0)
    launched = "RANK" in os.environ
    if launched:
        dist.init_process_group("nccl" if arguments.exchange == "nccl" else "gloo")
    result = (time_resnet if arguments.time_resnet else train_digits)(arguments, device)
    if not launched or dist.get_rank() == 0:
        print(json.dumps(result))
    if launched:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
