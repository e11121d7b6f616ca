#!/usr/bin/env python3
"""Times PyTorch Gloo's all-reduce of fp32 tensors between two processes over loopback.

Prints one JSON object, and exits with 1 if a sum was wrong. The figure to hold against it is that
of `mpirun -n 2 gpuferry bench --ops all-reduce --sizes 64M --transport shm`.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

RANKS = 2
WARM_UP_ROUNDS = 2


def terms(rank: int, count: int, device: torch.device) -> torch.Tensor:
    """Small integers, none of them zero, whose sums are exact."""
    return ((torch.arange(count, device=device) + 3 * rank) % 251 + 1).float()


def wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def time_one(tensor: torch.Tensor) -> float:
    wait_for(tensor.device)
    dist.barrier()
    start = time.perf_counter()
    dist.all_reduce(tensor)
    wait_for(tensor.device)
    return time.perf_counter() - start


def measure(rank: int, device: torch.device, size: int, rounds: int) -> tuple[float, bool]:
    """The median of the slower rank's times, and whether every sum on both ranks was right."""
    count = size // 4
    own = terms(rank, count, device)
    expected = own + terms(1 - rank, count, device)
    tensor = torch.empty_like(own)
    times: list[float] = []
    wrong = False
    for _ in range(WARM_UP_ROUNDS + rounds):
        tensor.copy_(own)
        times.append(time_one(tensor))
        wrong |= not torch.equal(tensor, expected)
    worst = torch.tensor([*times[WARM_UP_ROUNDS:], float(wrong)], dtype=torch.float64)
    dist.all_reduce(worst, op=dist.ReduceOp.MAX)
    *slowest, any_wrong = worst.tolist()
    return statistics.median(slowest), not any_wrong


def run_rank(rank: int, settings: argparse.Namespace, folder: Path) -> None:
    device = torch.device(settings.device)
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", rank % torch.cuda.device_count())
    dist.init_process_group(
        "gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=RANKS
    )
    size = settings.mib << 20
    seconds, verified = measure(rank, device, size, settings.rounds)
    dist.destroy_process_group()
    if rank == 0:
        result = {
            "peer": f"PyTorch {torch.__version__} Gloo",
            "op": "all-reduce",
            "device": settings.device,
            "ranks": RANKS,
            "bytes": size,
            "us": round(seconds * 1e6, 1),
            "gbps": round(size / seconds / 1e9, 4),
            "verified": verified,
        }
        (folder / "result").write_text(json.dumps(result))


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mib", nargs="?", type=positive, default=64, help="size in MiB (64)")
    parser.add_argument("--rounds", type=positive, default=15, help="timed rounds (15)")
    parser.add_argument("--device", default="cuda", help="cuda (GPUs in turn), cuda:N or cpu")
    settings = parser.parse_args()
    if settings.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("PyTorch sees no CUDA device")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        mp.spawn(run_rank, args=(settings, Path(folder)), nprocs=RANKS)
        result = (Path(folder) / "result").read_text()
    print(result)
    return 0 if json.loads(result)["verified"] else 1


if __name__ == "__main__":
    sys.exit(main())
