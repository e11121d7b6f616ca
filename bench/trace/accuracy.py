"""Holds a trace's counts, times and predictions against what happens on a GPU.

Usage: accuracy.py GPUFERRY copies | what-if EXCHANGE
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
KINDS = ("h2d", "d2h", "d2d")


def run(*command: Any) -> Any:
    """The JSON value on the last line of the command's output."""
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def trace(tool: str, command: list[Any], *options: Any) -> tuple[Any, Any]:
    with tempfile.NamedTemporaryFile() as report:
        printed = run(tool, "trace", "--json", "--report", report.name, *options, "--", *command)
        return printed, json.loads(Path(report.name).read_text())


def check_copies(tool: str, library: str, case: str) -> str:
    command = [sys.executable, HERE / "copies.py", library, case]
    issued, report = trace(tool, command)
    found = [finding["id"] for finding in report["findings"]]
    lines = [f"{library}, {case}: findings {found}, partial {report['partial']}"]
    for kind in KINDS:
        seen = report["counts"][kind], report["bytes"][kind]
        lines.append(
            f"  {kind}: issued {issued['copies'][kind], issued['bytes'][kind]}, saw {seen}"
        )
    if case == "clean":
        theirs = run(*command, "--profile")["seconds"]
        for kind in *KINDS, "compute":
            ours = report["seconds"][kind]
            lines.append(f"  {kind}: {ours:.6f} s, {ours / theirs[kind] - 1:+.1%} on the profiler")
    return "\n".join(lines)


def copies(tool: str) -> None:
    """The planted cases are not timed, so they share the GPU."""
    libraries = "torch", "cupy"
    planted = [(library, case) for library in libraries for case in ("pageable", "staging")]
    with ThreadPoolExecutor() as pool:
        print(*pool.map(lambda case: check_copies(tool, *case), planted), sep="\n")
    for library in libraries:
        print(check_copies(tool, library, "clean"))


def measure_machine(tool: str, saved: Path) -> dict[str, Any]:
    """Saves this card's rates, and gives the same machine with those of the host link alone."""
    bench = [tool, "bench", "--from", "cuda:0", "--to", "cuda:0", "--route", "staged"]
    subprocess.check_output([*bench, "--sizes", "4K,64M", "--save", saved])
    machine: dict[str, Any] = json.loads(saved.read_text())
    (gpu,) = machine["gpus"]
    print("measured:", {key: value for key, value in gpu.items() if key.endswith(("_gbps", "_us"))})
    del gpu["round_trip_gbps"], gpu["round_trip_latency_us"]
    return machine


def what_if(tool: str, exchange: str) -> None:
    cases = (100, "serial"), (5800, "serial"), (800, "overlapped"), (5800, "overlapped")
    with tempfile.TemporaryDirectory() as folder:
        saved, links = Path(folder, "round-trip.json"), Path(folder, "host-link.json")
        links.write_text(json.dumps(measure_machine(tool, saved)))
        question = "--what-if", f"{saved},{links}", "--split", "--route", "staged"
        for case in cases:
            _, report = trace(tool, [exchange, "local", *case], *question)
            local, staged = (run(exchange, route, *case) for route in ("local", "staged"))
            print(case, f"local {local:.4f} s, staged {staged:.4f} s, added {staged - local:.4f} s")
            for answer in report["what_if"]:
                added = answer["predicted_seconds"] - answer["traced_seconds"]
                print(f"  predicted from {answer['name']}: {added:.4f} s")
        _, report = trace(tool, [exchange, "staged", *cases[0]])
        print("findings for gpuferry's own staged copies:", report["findings"])


if __name__ == "__main__":
    checks: dict[str, Any] = {"copies": copies, "what-if": what_if}
    if len(sys.argv) < 3 or sys.argv[2] not in checks:
        raise SystemExit(__doc__)
    checks[sys.argv[2]](sys.argv[1], *sys.argv[3:])
