"""What tracing costs on a GPU, beside PyTorch's profiler and beside CUPTI with no tracer.

Usage: overhead.py GPUFERRY training [SECONDS [PARTS...]] | launch PROGRAM [PARTS...]

PARTS are lists of what floor.c turns on. PROGRAM is built from launch.cu.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

TRAIN = [sys.executable, str(Path(__file__).with_name("train.py"))]
TRACERS_PARTS = "kernels,copies,calls,flush"
OTHER_PARTS = (
    "none",
    "calls",
    "copies",
    "kernels",
    "serial",
    *(f"kernels,{setting}" for setting in ("zeroed", "pinned", "shared", "large")),
)

# Two processes that run the same loop differ by about as much as tracing costs.
PROCESSES_EACH = 6


def prefixes(tool: str, lists: tuple[str, ...]) -> dict[str, list[str]]:
    """What goes before a program's command line, for each variant."""
    library = Path(tool).resolve().with_name("libtrace-floor.so")
    if not library.exists():
        raise SystemExit(f"{library} is missing: build the target trace-floor")
    inject = ["env", f"CUDA_INJECTION64_PATH={library}"]
    return {
        "alone": [],
        "gpuferry trace": [tool, "trace", "--report", "/dev/null", "--"],
        **{f"CUPTI, {parts}": [*inject, f"FLOOR_PARTS={parts}"] for parts in lists},
    }


def take_turns(workers: list[Any], seconds: float) -> list[list[dict[str, float]]]:
    """Each worker's rounds. A drift of the machine's speed meets them all alike."""
    rounds: list[list[dict[str, float]]] = [[] for _ in workers]
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for worker, times in zip(workers, rounds, strict=True):
            worker.stdin.write(b"\n")
            times.append(json.loads(worker.stdout.readline()))
    return rounds


def print_steps(steps: dict[str, list[float]]) -> None:
    alone = statistics.mean(steps["alone"])
    for name, times in steps.items():
        mean = statistics.mean(times)
        spread = f"{min(times) / alone - 1:+.1%} to {max(times) / alone - 1:+.1%}"
        print(f"  {name}: {mean * 1e3:.3f} ms, {mean / alone - 1:+.1%} ({spread})")


def training(tool: str, seconds: str = "90", *lists: str) -> None:
    contenders = prefixes(tool, lists or (TRACERS_PARTS,))
    commands = [(name, [*prefix, *TRAIN]) for name, prefix in contenders.items()] * PROCESSES_EACH
    commands += [(f"profiler, {kinds}", [*TRAIN, kinds]) for kinds in ("cuda", "cuda,cpu")]
    workers: list[Any] = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        for _, command in commands
    ]
    try:
        *_, launches = (json.loads(worker.stdout.readline()) for worker in workers)
        rounds = take_turns(workers, float(seconds))
    finally:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.wait()
    for model, count in launches.items():
        steps: dict[str, list[float]] = {}
        for (name, _), times in zip(commands, rounds, strict=True):
            steps.setdefault(name, []).append(statistics.median(each[model] for each in times))
        rate = count / statistics.mean(steps["alone"])
        print(f"{model}: {rate:.0f} launches/s, {len(rounds[0])} rounds")
        print_steps(steps)


def launch(tool: str, program: str, *lists: str) -> None:
    contenders = prefixes(tool, lists or (TRACERS_PARTS, *OTHER_PARTS))
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(3):
        for name, prefix in contenders.items():
            times[name].append(float(subprocess.check_output([*prefix, program])))
    alone = statistics.median(times["alone"])
    for name, each in times.items():
        median = statistics.median(each)
        print(f"{name}: {median:.2f} us, {median - alone:+.2f} ({min(each)} to {max(each)})")


if __name__ == "__main__":
    measures: dict[str, Callable[..., None]] = {"training": training, "launch": launch}
    if len(sys.argv) < 3 or sys.argv[2] not in measures:
        raise SystemExit(__doc__)
    measures[sys.argv[2]](sys.argv[1], *sys.argv[3:])
