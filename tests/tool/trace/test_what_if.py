"""The replay, on timelines whose outcome can be worked out by hand."""

import json
import tempfile
import unittest

from tool import ToolTest

# On this machine a copy of SIZE takes 1000 us, between GPUs and to or from the host.
SIZE = 10_000_000
GPU = {"to_host_gbps": 10, "from_host_gbps": 10}
STAGED = {"staged": {"gbps": 20, "latency_us": 500}}
PAIRS = [{"src": a, "dst": b, "measured": STAGED} for a in range(3) for b in range(3) if a != b]
MACHINE = {"gpuferry_machine": 1, "gpus": [GPU] * 3, "pairs": PAIRS}
EVERY_STREAM, PAGEABLE, BLOCKING = 2**32 - 1, 1, 4


def record(letter, start, end, stream, rest, process=1):
    return f"{letter} {start * 1000} {(end - start) * 1000} {process} 0 {stream} {{}} {rest}\n"


def kernel(start, end, stream=7, process=1):
    return record("K", start, end, stream, 1, process)


def copy(start, end, stream=7, sides="0 1", flags=0):
    return record("C", start, end, stream, f"{sides} {SIZE} 0 {flags}")


def trace(*records):
    """The records are in the order of their calls, which count from 1."""
    body = "".join(line.format(order) for order, line in enumerate(records, 1))
    return f"gpuferry-trace 1\nprocess 1 40 app\nname 1 step\n{body}end\n".encode()


class WhatIf(ToolTest):
    def answers(self, text, *options, machine=MACHINE):
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump(machine, file)
            file.flush()
            return self.run_json("profile", "--what-if", file.name, *options, "-", stdin=text)

    def assert_takes(self, microseconds, *records, options=()):
        answer = self.answers(trace(*records), *options)["what_if"][0]
        self.assertAlmostEqual(answer["predicted_seconds"] * 1e6, microseconds, places=2)

    def test_a_stream_keeps_its_order_on_a_slower_or_a_faster_link(self):
        self.assert_takes(1200, kernel(0, 100), copy(100, 150), kernel(150, 250))
        self.assert_takes(1200, kernel(0, 100), copy(100, 5100), kernel(5100, 5200))

    def test_a_copy_behind_compute_costs_nothing_until_it_outlasts_it(self):
        wait = record("W", 1, 1, 7, "8 3")
        self.assert_takes(2100, kernel(0, 2000), copy(0, 50, 8), wait, kernel(2000, 2100))
        self.assert_takes(1100, kernel(0, 400), copy(0, 50, 8), wait, kernel(400, 500))
        self.assert_takes(1000, kernel(0, 400), copy(0, 50, 8), kernel(400, 500))

    def test_a_stream_without_work_passes_a_wait_on(self):
        waits = record("W", 1, 1, 9, "8 2"), record("W", 2, 2, 7, "9 3")
        self.assert_takes(1100, copy(0, 50, 8), *waits, kernel(50, 150))

    def test_the_host_s_pauses_absorb_a_delay_unless_it_waits(self):
        self.assert_takes(5100, copy(0, 50), kernel(5000, 5100))
        self.assert_takes(6050, copy(0, 50), record("H", 1, 55, 0, "7 2"), kernel(5000, 5100))
        every = record("H", 1, 55, 0, f"{EVERY_STREAM} 2")
        self.assert_takes(6050, copy(0, 50), every, kernel(5000, 5100, 8))
        self.assert_takes(6050, copy(0, 50, sides="0 h", flags=BLOCKING), kernel(5000, 5100))

    def test_a_faster_link_does_not_hurry_the_host_s_own_work(self):
        wait = record("H", 2500, 3000, 0, "7 2")
        self.assert_takes(3100, copy(0, 3000), wait, kernel(3500, 3600))

    def test_copies_take_turns_on_a_link_in_one_direction(self):
        self.assert_takes(2000, copy(0, 50), copy(0, 50, 8, "0 2"))
        self.assert_takes(1000, copy(0, 50), copy(0, 50, 8, "1 0"))

    def test_a_pageable_copy_gains_nothing(self):
        self.assert_takes(4000, copy(0, 4000, sides="h 0", flags=PAGEABLE))
        self.assert_takes(1000, copy(0, 4000, sides="h 0"))

    def test_local_copies_move_only_when_split(self):
        self.assert_takes(50, copy(0, 50, sides="0 0"))
        self.assert_takes(1000, copy(0, 50, sides="0 0"), options=["--split"])

    def test_one_gpu_s_own_round_trip_replaces_the_estimate(self):
        measured = {"round_trip_gbps": 5, "round_trip_latency_us": 30}
        for gpu, microseconds in (GPU, 10 + 1000 / 0.85), (GPU | measured, 2030):
            machine = {"gpuferry_machine": 1, "gpus": [gpu]}
            report = self.answers(trace(copy(0, 50, sides="0 0")), "--split", machine=machine)
            self.assertAlmostEqual(report["what_if"][0]["predicted_seconds"] * 1e6, microseconds, 2)

    def test_a_later_process_inherits_the_delay(self):
        self.assert_takes(6050, copy(0, 50), kernel(5000, 5100, process=2))

    def test_named_links_use_the_planner_s_rates(self):
        links = "pcie3,pcie4,pcie5,nvlink"
        report = self.run_json("profile", "--what-if", links, "-", stdin=trace(copy(0, 50)))
        for answer, gbps in zip(report["what_if"], (12, 25, 53, 18 * 21), strict=True):
            self.assertAlmostEqual(answer["predicted_seconds"], 10e-6 + SIZE / gbps / 1e9)
        self.assertEqual(len(report["what_if"]), 4)

    def test_more_records_than_fit_in_memory_are_sorted(self):
        steps = [kernel(10 * i, 10 * i + 10) for i in range(600_000)]
        steps[1] = copy(10, 20)
        lines = trace(*steps).splitlines(keepends=True)
        mixed = b"".join(lines[:3] + lines[3:-1:2] + lines[4:-1:2][::-1] + lines[-1:])
        answer = self.answers(mixed)["what_if"][0]
        self.assertAlmostEqual(answer["predicted_seconds"], 6.00099)

    def test_another_profiler_s_timeline_is_replayed(self):
        place = {"device": 0, "stream": 7}
        upload = {"cat": "gpu_memcpy", "name": "Memcpy HtoD (Pinned -> Device)", "ts": 0, "dur": 50}
        events = [
            upload | {"ph": "X", "pid": 0, "args": place | {"bytes": SIZE}},
            {"ph": "X", "cat": "kernel", "name": "k", "ts": 90, "dur": 10, "pid": 0, "args": place},
        ]
        report = self.answers(json.dumps({"traceEvents": events}).encode())
        self.assertAlmostEqual(report["what_if"][0]["predicted_seconds"], 1050e-6)
        self.assertIn("infers", " ".join(report["notes"]))

    def test_what_cannot_be_predicted_is_said(self):
        answer = self.answers(trace(copy(0, 50)), "--route", "peer")["what_if"][0]
        self.assertIn("1 copies without a size or a rate", answer["basis"])
        log = b"node:5:6 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/IPC\n"
        report = self.answers(log)
        self.assertEqual(report["what_if"], [])
        self.assertIn("no timeline", " ".join(report["notes"]))
        with self.assertRaisesRegex(AssertionError, "the trace uses 6 GPUs"):
            self.answers(trace(copy(0, 50, sides="0 5")))


if __name__ == "__main__":
    unittest.main()
