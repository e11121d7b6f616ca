"""The runs whose output a release fixes. `commands.py FOLDER` records them for a new release."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import machines

TOOL = os.environ["GPUFERRY_TOOL"]
MIB = 1 << 20
PAIR = ("--from", "cuda:0", "--to", "cuda:1")
QUICK = ("--seconds", "0.001")
# On a healthy machine doctor may have no findings, and so none of their keys.
BROKEN = ("env", "XDG_CACHE_HOME=/dev/null", "FAKE_CUDA_FAULTS=drop-kernels,ipc-corrupt=0")
RANKS = (os.environ.get("GPUFERRY_MPIRUN", ""), "-n", "2")

# Steps of tests/tool/trace/program.c that leave every kind of record in a trace.
TRACED = (
    os.environ["TRACED_PROGRAM"],
    "kernel 7 0 100 step",
    "call 119 0 0 1 7",
    "call 295 0 0 8 1",
    f"d2h 8 100 500 {8 * MIB} 0x10000000",
    "call 121 0 0 1",
    f"h2d 7 510 1000 {8 * MIB} 0x10000000",
    "d2d 7 1000 1030 100",
    "peer 7 1030 1200 300000 1 0",
    "memset 7 1200 1250 64",
    "kernel 7 1250 1400 ncclDevKernel_AllReduce",
    "call 313 0 0 1",
)


def readers(saved):
    """The commands that open the files which a release saved in this folder."""
    machine, trace = str(saved / "machine.json"), str(saved / "program.trace")
    return {
        "topo FILE": (TOOL, "topo", machine, "--pick", "2", "--json"),
        "topo MEASURED": (TOOL, "topo", str(saved / "measured.json"), "--json"),
        "profile": (TOOL, "profile", trace, "--what-if", f"pcie4,{machine}", "--json"),
    }


def live():
    """The commands that run on the test machine."""
    bench = (TOOL, "bench", *PAIR, *QUICK, "--json")
    runs = {
        "devices": (TOOL, "devices", "--json"),
        "bench": (*bench, "--sizes", "64K", "--route", "all"),
        "bench --dtype": (*bench, "--sizes", "64K", "--dtype", "bf16", "--compress", "on"),
        "bench --face": (*bench, "--face", "16"),
        "bench --blocks": (*bench, "--blocks", "8x1K"),
        "bench --pattern": (*bench, "--sizes", "64K", "--pattern", "bidir"),
        "explain": (TOOL, "explain", *PAIR, "--json"),
        "topo": (TOOL, "topo", "--json"),  # after the commands whose timings it reports
        "doctor": (*BROKEN, TOOL, "doctor", *PAIR, "--json"),
        "trace": (TOOL, "trace", "--json", "--", *TRACED),
    }
    if RANKS[0]:
        on_cuda = ("--device", "cuda:0,cuda:1", "--json")
        runs["bench between ranks"] = (*RANKS, TOOL, "bench", "--sizes", "64K", *QUICK, *on_cuda)
        runs["doctor between ranks"] = (*BROKEN, *RANKS, TOOL, "doctor", *on_cuda)
    return runs


def output_of(command):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=400, check=False
    )
    assert done.returncode == (1 if command[0] == BROKEN[0] else 0), (command, done.stderr)
    return done.stdout


def keys_of(value, path=""):
    """Every key's path, such as `results[].baselines.staged`."""
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, path + "[]")}
    if not isinstance(value, dict):
        return set()
    members = {f"{path}.{name}".lstrip("."): member for name, member in value.items()}
    return set(members).union(*(keys_of(member, key) for key, member in members.items()))


def save_files(saved):
    described = machines.Machine(seed=3, count=4)
    formats = machines.nvidia_smi, machines.p2p_test, machines.nccl_xml
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, write.__name__) for write in formats]
        for path, write in zip(paths, formats, strict=True):
            path.write_text(write(described)[0])
        output_of((TOOL, "topo", *paths, "--save", saved / "machine.json"))
    output_of((TOOL, "bench", *PAIR, *QUICK, "--sizes", "1M", "--save", saved / "measured.json"))
    output_of((TOOL, "trace", "--save", saved / "program.trace", "--", *TRACED))


def record(saved):
    saved.mkdir()
    save_files(saved)
    os.chdir(saved)  # reports name their inputs, and must not name this checkout
    reports = {name: json.loads(output_of(run)) for name, run in readers(Path()).items()}
    keys = {name: sorted(keys_of(json.loads(output_of(run)))) for name, run in live().items()}
    Path("reports.json").write_text(json.dumps(reports, indent=1) + "\n")
    Path("keys.json").write_text(json.dumps(keys, indent=1) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
