"""A long trace is read and replayed in bounded memory. TRACE_MEGABYTES sets its size."""

import json
import os
import subprocess
import unittest

from tool import TOOL

MEGABYTES = int(os.environ.get("TRACE_MEGABYTES", "20"))
HEAD = b"gpuferry-trace 1\nprocess 1 40 app\nname 1 step\n"
STEP = (
    "K {0}00000 50000 1 0 7 {0}1 1\n"
    "C {0}50000 10000 1 0 7 {0}2 0 1 1000000 0 0\n"
    "H {0}55000 10000 1 0 0 {0}3 7 {0}3\n"
)
BLOCK = 1000


class Memory(unittest.TestCase):
    def test_a_long_trace(self):
        command = [TOOL, "profile", "--json", "--what-if", "pcie4", "-"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tool:
            size, steps = tool.stdin.write(HEAD), 0
            while size < MEGABYTES * 1e6:
                block = "".join(map(STEP.format, range(steps, steps + BLOCK)))
                size += tool.stdin.write(block.encode())
                steps += BLOCK
            tool.stdin.write(b"end\n")
            tool.stdin.close()
            report = json.load(tool.stdout)
            usage = os.wait4(tool.pid, 0)[2]
        seconds = usage.ru_utime + usage.ru_stime
        print(f"{size / 1e6:.0f} MB, {seconds:.1f} s, {usage.ru_maxrss >> 10} MiB")
        self.assertEqual(report["counts"]["peer"], steps)
        answer = report["what_if"][0]
        added = answer["predicted_seconds"] - answer["traced_seconds"]
        self.assertAlmostEqual(added / steps, 40e-6, delta=1e-9)
        if not os.environ.get("SANITIZERS"):
            self.assertLess(usage.ru_maxrss >> 10, 256)


if __name__ == "__main__":
    unittest.main()
