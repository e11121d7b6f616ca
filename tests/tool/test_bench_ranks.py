"""`gpuferry bench --ops` and `gpuferry explain --ranks`, among ranks of one process."""

import random
import struct
import unittest

from tool import FreshMachineTest

QUICK = ("--seconds", "0.001")
ENQUEUED = ("eager", "graph")


class BenchRanks(FreshMachineTest):
    def bench(self, ops, devices, *options, **settings):
        arguments = ("bench", "--ops", ops, "--device", devices, *options, *QUICK)
        return self.run_json(*arguments, FAKE_CUDA_MEMORY="64M", **settings)

    def test_collectives_are_timed_blocking_eager_and_in_a_graph(self):
        ops = ["broadcast", "reduce", "all-reduce", "all-gather", "reduce-scatter", "all-to-all"]
        report = self.bench(",".join(ops), "cuda:0,cuda:1,cuda:0", "--sizes=6K", "--dtype=bf16")
        self.assertEqual([rank["name"] for rank in report["ranks"]], ["cuda:0", "cuda:1", "cuda:0"])
        self.assertIn("no multi-GPU measurement", report["notes"][0])
        self.assertIn("NCCL is not timed", report["notes"][1])
        self.assertEqual([row["op"] for row in report["collectives"]], ops)
        for row in report["collectives"]:
            for timing in row, row["eager"], row["graph"]:
                self.assertTrue(timing["verified"])
                self.assertIsNone(timing["nccl_ratio"])
                self.assertAlmostEqual(timing["gbps"] * timing["us"] * 1e3 / 6144, 1, places=3)
            self.assertGreater(row["eager"]["return_us"], 0)
            self.assertEqual(row["plan"] is not None, row["op"] == "all-reduce")

    def test_text_names_the_algorithm_and_one_device_makes_two_ranks(self):
        options = ("--ops=all-reduce", "--device", "cuda:0", "--sizes", "4K", "--modes", "graph")
        text = self.run_tool("bench", *options, *QUICK).stdout
        self.assertIn("Ranks share a card", text)
        self.assertIn("over 2 ranks", text)
        self.assertRegex(text, r"4 KiB +graph .* through host memory")
        self.assertNotIn("eager", text)

    def test_sums_of_an_input_are_checked_after_compression(self):
        draw = random.Random(1)
        weights = b"".join(struct.pack("<f", draw.gauss(0, 0.02))[2:] for _ in range(50021))
        path = self.folder / "weights.bin"
        path.write_bytes(weights)
        options = ("--input", str(path), "--dtype", "bf16", "--compress", "on", "--sizes", "256K")
        report = self.bench("all-reduce,reduce-scatter", "cuda:0,cuda:0,cuda:0", *options)
        self.assertEqual([row["verified"] for row in report["collectives"]], [True, True])
        self.assertTrue(report["collectives"][0]["plan"]["compressed"])

    def test_ranks_that_cannot_enqueue_are_timed_blocking(self):
        for dtype in "fp16", "fp64", "int64":
            options = ("--sizes", "4K", "--modes", "graph", "--dtype", dtype)
            (row,) = self.bench("all-reduce", "host,cuda:0", *options)["collectives"]
            self.assertTrue(row["verified"])
            self.assertGreater(row["us"], 0)
            self.assertEqual([row[mode] for mode in ENQUEUED], [None, None])

    def test_wrong_bytes_are_noticed(self):
        faults = {"exit_code": 1, "FAKE_CUDA_FAULTS": "corrupt:host-0=9"}
        (row,) = self.bench("broadcast", "host,cuda:0", "--sizes", "4K", **faults)["collectives"]
        self.assertFalse(row["verified"])

    def test_bad_usage_names_its_cause(self):
        for options, cause in [
            (["send"], "needs a launcher"),
            (["barrier", "--library", "nccl"], "neither send nor barrier"),
            (["reduce", "--library", "nccl"], "NCCL cannot be timed"),
            (["reduce", "--library", "gloo"], '"gloo" is none of'),
            (["reduce", "--modes", "lazy"], '"lazy" is none of'),
            (["reduce", "--device", "cuda:0,cuda:9"], "cuda:9"),
            (["reduce", "--device", ",".join(["host"] * 17)], "at most 16 ranks"),
        ]:
            with self.subTest(options=options):
                self.assert_refused(["bench", "--ops", *options], cause)

    def test_explain_gives_the_algorithm_and_its_reason(self):
        report = self.run_json("explain", "--ranks", "cuda:0,cuda:0", "--sizes", "4K,64M")
        self.assertEqual([plan["bytes"] for plan in report["plans"]], [4 << 10, 64 << 20])
        for plan in report["plans"]:
            self.assertTrue(plan["enqueues"])
            self.assertIn("share a card", plan["why"])
        self.assertIn("host-driven", self.run_tool("explain", "--ranks", "cuda:0,host").stdout)
        self.assert_refused(["explain", "--ranks", "cuda:0", "--to", "host"], "goes only with")


if __name__ == "__main__":
    unittest.main()
