"""A long input is read in bounded memory. PROFILE_MEGABYTES sets its size, and prints figures."""

import json
import os
import subprocess
import unittest

import runs
from runs import MIB, Event
from tool import TOOL

MEGABYTES = int(os.environ.get("PROFILE_MEGABYTES", "0"))
STEP = [
    Event("compute", 123_000_000, 600_000),
    Event("peer", 123_400_000, 400_000, MIB),
]
BLOCK_STEPS = 1000


def repeated(step, stamp):
    """Gives blocks of steps, each step a millisecond after the last."""
    pieces = step.split(stamp)
    return lambda block: "".join(
        str(at).join(pieces) for at in range(block * BLOCK_STEPS + 1, (block + 1) * BLOCK_STEPS + 1)
    )


class Memory(unittest.TestCase):
    def read(self, head, make_block, tail, megabytes):
        command = [TOOL, "profile", "-", "--json"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tool:
            size, blocks = tool.stdin.write(head.encode()), 0
            while size < (MEGABYTES or megabytes) * 1e6:
                size += tool.stdin.write(make_block(blocks).encode())
                blocks += 1
            tool.stdin.write(tail.encode())
            tool.stdin.close()
            report = json.load(tool.stdout)
            usage = os.wait4(tool.pid, 0)[2]
        if MEGABYTES:
            seconds = usage.ru_utime + usage.ru_stime
            print(f"{self.id()}: {size / 1e6:.0f} MB, {seconds:.1f} s, {usage.ru_maxrss >> 10} MiB")
        if not os.environ.get("SANITIZERS"):
            self.assertLess(usage.ru_maxrss >> 10, 96)
        return report, blocks * BLOCK_STEPS

    def check_steps(self, report, steps):
        self.assertEqual(report["bytes"]["peer"], steps * MIB)
        self.assertTrue(report["overlap_exact"])
        self.assertAlmostEqual(report["overlapped_seconds"]["peer"] / steps, 200e-6, delta=1e-8)

    def test_torch_trace_on_one_line(self):
        step = "".join(json.dumps(runs.torch_event(event)) + "," for event in STEP)
        self.check_steps(*self.read('{"traceEvents": [', repeated(step, "123"), "{}]}", 110))

    def test_gpu_trace(self):
        *head, kernel, copy = runs.nvprof_trace_csv(STEP).splitlines(keepends=True)
        self.check_steps(*self.read("".join(head), repeated(kernel + copy, "123"), "", 10))

    def test_log(self):
        line = runs.nccl_log("P2P/IPC").replace("box:1:", "box:123:")
        report, _ = self.read("", repeated(line, "123"), "", 110)
        self.assertEqual(report["transports"], [{"src": 0, "dst": 1, "via": "p2p"}])


if __name__ == "__main__":
    unittest.main()
