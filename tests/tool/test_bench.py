"""`bench` on the stand-in CUDA driver and OpenCL's CPU devices."""

import json
import random
import tempfile
import unittest

from tool import FreshMachineTest, ToolTest

QUICK = ["bench", "--seconds", "0.001"]
THROUGH_HOST = {"d2h", "h2d", "malloc", "pinned", "pipeline", "best-hand-tuned"}


def pair(src, dst, *more):
    return [*QUICK, "--from", src, "--to", dst, *more]


class Results(ToolTest):
    def assert_sound(self, row):
        self.assertIs(row["verified"], True)
        self.assertEqual(row["baselines_wrong"], [])
        self.assertGreaterEqual(row["rounds"], 9)
        self.assertAlmostEqual(row["gbps"] * row["us"] * 1000 / row["bytes"], 1, places=3)
        for name, gbps in row["baselines"].items():
            ratio = gbps * row["baselines_us"][name] * 1000 / row["bytes"]
            self.assertAlmostEqual(ratio, 1, places=3)

    def test_each_kind_of_pair_has_its_baselines(self):
        cases = [
            ("cuda:0", "cuda:1", THROUGH_HOST | {"driver"}),
            ("opencl:0", "opencl:0", THROUGH_HOST | {"driver"}),
            ("cuda:0", "opencl:0", THROUGH_HOST),
            ("opencl:0", "cuda:0", THROUGH_HOST),
            ("host", "cuda:0", {"h2d", "driver"}),
            ("opencl:0", "host", {"d2h", "driver"}),
            ("host", "host", {"driver"}),
        ]
        for src, dst, baselines in cases:
            with self.subTest(src=src, dst=dst):
                rows = self.run_json(*pair(src, dst, "--sizes", "1,600001"))["results"]
                self.assertEqual([row["bytes"] for row in rows], [1, 600001])
                for row in rows:
                    self.assertEqual((row["src"], row["dst"]), (src, dst))
                    self.assertEqual(row["wire_bytes"], row["bytes"])
                    self.assertEqual(set(row["baselines"]), baselines)
                    self.assert_sound(row)

    def test_best_hand_tuned_is_the_fastest_and_names_its_variant(self):
        (row,) = self.run_json(*pair("cuda:0", "cuda:1", "--sizes", "128K"))["results"]
        rates = row["baselines"]
        self.assertEqual(rates["best-hand-tuned"], max(rates["pinned"], rates["pipeline"]))
        winner = row["baselines_variant"]["best-hand-tuned"].split()[0]
        self.assertEqual(rates[winner], rates["best-hand-tuned"])

    def test_pinned_host_memory_needs_no_staging(self):
        arguments = pair("cuda:0", "host", "--sizes", "4K..100K", "--host-memory", "pinned")
        rows = self.run_json(*arguments)["results"]
        self.assertEqual([row["bytes"] >> 10 for row in rows], [4, 16, 64, 100])
        self.assertEqual({row["route"] for row in rows}, {"local"})

    def test_forced_route_and_chunk(self):
        arguments = pair("cuda:0", "cuda:1", "--sizes", "1M", "--route", "staged", "--chunk", "64K")
        (row,) = self.run_json(*arguments)["results"]
        self.assertEqual((row["route"], row["chunk_bytes"]), ("staged", 65536))
        self.assertGreater(row["peak_pinned_bytes"], 0)
        self.assertEqual(row["driver_allocations"], 0)

    def test_a_device_against_itself_leaves_it_unless_asked(self):
        itself = pair("cuda:0", "cuda:0", "--sizes", "4K")
        report = self.run_json(*itself)
        self.assertNotEqual(report["results"][0]["route"], "local")
        self.assertIn("against itself", report["notes"][0])
        self.assertEqual(self.run_json(*itself, "--route", "auto")["results"][0]["route"], "local")

    def test_route_all(self):
        arguments = pair("cuda:0", "cuda:1", "--sizes", "4K", "--route", "all")
        automatic, *forced = self.run_json(*arguments)["results"]
        self.assertEqual(automatic["requested_route"], "auto")
        self.assertLessEqual({"peer", "staged"}, {row["route"] for row in forced})
        for row in forced:
            self.assertEqual(row["route"], row["requested_route"])
            self.assert_sound(row)

    def test_input_sets_the_size_or_is_repeated(self):
        data = random.Random(1).randbytes(10007)
        with tempfile.NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            (whole,) = self.run_json(*pair("cuda:0", "opencl:0", "--input", file.name))["results"]
        piped = pair("host", "cuda:0", "--input", "-", "--sizes", "64K")
        (repeated,) = self.run_json(*piped, stdin=data)["results"]
        self.assertEqual((whole["bytes"], repeated["bytes"]), (10007, 65536))
        self.assert_sound(whole)
        self.assert_sound(repeated)


class Text(ToolTest):
    def test_matrix_labels_what_is_no_gpu(self):
        done = self.run_tool(*QUICK, "--sizes", "4K,1M", FAKE_CUDA_DEVICES="1")
        for phrase in ("Bandwidth in GB/s at 1 MiB", "Latency in us at 4 KiB", "CPU device"):
            self.assertIn(phrase, done.stdout)
        self.assertIn("stand-in driver", done.stdout)
        self.assertIn("forced through `staged`", done.stdout)
        self.assertRegex(done.stdout, r"\ncuda:0 +[\d.]+ \S+ [\d.]+x +[\d.]+ staged [\d.]+x")
        self.assertNotIn("\x1b", done.stderr)

    def test_a_pair_gets_a_line_for_each_size(self):
        arguments = pair("cuda:0", "cuda:1", "--sizes", "4K,8K", "--route", "peer")
        text = self.run_tool(*arguments).stdout
        self.assertRegex(text, r"\n +4 KiB peer .*\n +8 KiB peer .*\n")


class Faults(FreshMachineTest):
    """A fault that appears after a clean proof is left to the bench's own check."""

    def run_with_late_fault(self, arguments, fault):
        """A proof whose timings were disturbed would be made again, and find the fault."""
        return self.run_tool(
            *arguments, exit_code=1, FAKE_CUDA_FAULTS=fault, GPUFERRY_PROOF="never"
        )

    def test_wrong_bytes_exit_1(self):
        arguments = pair("host", "cuda:0", "--sizes", "20001", "--json")
        self.run_tool(*arguments)
        done = self.run_with_late_fault(arguments, "corrupt:host-0=20000")
        self.assertIs(json.loads(done.stdout)["results"][0]["verified"], False)
        self.assertRegex(done.stderr, r"route \S+ delivered wrong bytes")

    def test_a_wrong_baseline_is_named_and_has_no_rate(self):
        arguments = pair("cuda:0", "cuda:1", "--sizes", "4K", "--route", "peer", "--json")
        self.run_tool(*arguments)
        done = self.run_with_late_fault(arguments, "drop:0-host")
        (row,) = json.loads(done.stdout)["results"]
        self.assertIs(row["verified"], True)
        self.assertLessEqual({"d2h", "malloc", "pinned", "pipeline"}, set(row["baselines_wrong"]))
        self.assertEqual(set(row["baselines"]), {"driver"})

    def test_a_route_that_fails_its_proof_exits_1(self):
        for route in ("peer", "all"):
            with self.subTest(route=route):
                arguments = pair("cuda:0", "cuda:1", "--sizes", "4K", "--route", route)
                done = self.run_tool(*arguments, exit_code=1, FAKE_CUDA_FAULTS="drop:0-1")
                self.assertIn("peer", done.stderr)


class DriverBaseline(FreshMachineTest):
    def baselines(self, **settings):
        ends = ["--from", "cuda:0", "--to", "cuda:1", "--sizes", "1M", "--seconds", "0.02"]
        (row,) = self.run_json("bench", *ends, "--route", "staged", **settings)["results"]
        return row["baselines_us"]

    def test_it_enables_peer_access_though_the_library_has_not(self):
        # Only a direct copy meets the slow link, on which 1 MiB takes 50 ms.
        slow = self.baselines(FAKE_CUDA_FAULTS="slow:0-1=20", GPUFERRY_DISABLE="peer")
        self.assertGreater(slow["driver"], 40_000)

    def test_it_leaves_broken_peer_access_off(self):
        self.assertIn("driver", self.baselines(FAKE_CUDA_FAULTS="crash"))


if __name__ == "__main__":
    unittest.main()
