"""`bench --pattern`, `--save` and `--html`."""

import json
import unittest

from tool import FreshMachineTest

QUICK = ["bench", "--seconds", "0.001", "--sizes", "1M"]


def ends(load):
    """Such as "01" for cuda:0 to cuda:1, and "0h" for cuda:0 to the host."""
    return {
        each["src"].removeprefix("cuda:")[0] + each["dst"].removeprefix("cuda:")[0]
        for each in load["transfers"]
    }


class Patterns(FreshMachineTest):
    def test_each_pattern_has_its_transfers(self):
        arguments = ["bench", "--seconds", "0.001", "--sizes", "64K", "--pattern", "all"]
        report = self.run_json(*arguments, FAKE_CUDA_DEVICES="3", GPUFERRY_PROOF="never")
        to_host, from_host = {"0h", "1h", "2h"}, {"h0", "h1", "h2"}
        expected = [
            ("bidir", {"01", "10"}),
            ("bidir", {"02", "20"}),
            ("bidir", {"12", "21"}),
            ("ring", {"01", "12", "20"}),
            ("all-to-all", {"01", "02", "10", "12", "20", "21"}),
            ("host", to_host),
            ("host", from_host),
            ("host", to_host | from_host),
        ]
        self.assertEqual([(load["pattern"], ends(load)) for load in report["patterns"]], expected)
        self.assertEqual(report["notes"], [])
        for load in report["patterns"]:
            total = load["bytes"] * len(load["transfers"])
            self.assertAlmostEqual(load["gbps"] * load["us"] * 1000 / total, 1, places=3)
            self.assertTrue(all(each["verified"] for each in load["transfers"]))

    def test_one_gpu_is_no_multi_gpu_measurement(self):
        text = self.run_tool(*QUICK, "--pattern", "bidir", FAKE_CUDA_DEVICES="1").stdout
        self.assertIn("not a multi-GPU measurement", text)
        self.assertEqual(text.count("cuda:0    -> cuda:0"), 2)
        self.assertNotIn("local", text)

    def test_wrong_bytes_exit_1(self):
        arguments = [*QUICK, "--pattern", "host", "--json"]
        faulty = {"FAKE_CUDA_FAULTS": "corrupt:1-host=0", "GPUFERRY_PROOF": "never"}
        done = self.run_tool(*arguments, exit_code=1, **faulty)
        to_host = json.loads(done.stdout)["patterns"][0]["transfers"]
        self.assertEqual([each["verified"] for each in to_host], [True, False])
        self.assertIn("cuda:1 -> host", done.stderr)

    def test_outputs_spare_the_input_and_each_other(self):
        file, alias = self.folder / "data", f"{self.folder}/./data"
        self.assert_refused(["bench", "--save", str(file), "--html", alias], "the same file")
        file.write_bytes(b"weights!")
        for option in "--save", "--html":
            self.assert_refused(["bench", "--input", str(file), option, alias], "overwritten")

    def test_saved_rates_feed_the_planner_and_the_page(self):
        saved, page = self.folder / "machine.json", self.folder / "bench.html"
        arguments = [*QUICK, "--pattern", "bidir", "--route", "staged"]
        report = self.run_json(*arguments, "--save", str(saved), "--html", str(page))
        forward = report["patterns"][0]["transfers"][0]
        pairs = self.run_json("topo", str(saved))["pairs"]
        (pair,) = [each for each in pairs if (each["src"], each["dst"]) == (0, 1)]
        self.assertAlmostEqual(pair["measured"]["staged"] / forward["alone_gbps"], 1, places=2)
        self.assertIn("bidir", saved.read_text())
        self.assertIn("both directions of a pair", page.read_text())

    def test_a_plain_bench_is_saved_and_drawn_too(self):
        saved, page = self.folder / "machine.json", self.folder / "bench.html"
        arguments = [*QUICK, "--from", "cuda:0", "--to", "cuda:1", "--route", "peer"]
        (row,) = self.run_json(*arguments, "--save", str(saved), "--html", str(page))["results"]
        pair = self.run_json("topo", str(saved))["pairs"][0]
        self.assertAlmostEqual(pair["measured"]["peer"] / row["gbps"], 1, places=2)
        self.assertIn("cuda:0 to cuda:1 [stand-in", page.read_text())

    def test_one_gpu_s_trip_through_the_host_is_saved(self):
        saved = self.folder / "machine.json"
        (row,) = self.run_json(
            *QUICK,
            "--from",
            "cuda:0",
            "--to",
            "cuda:0",
            "--route",
            "staged",
            "--save",
            str(saved),
            FAKE_CUDA_DEVICES="1",
        )["results"]
        (gpu,) = json.loads(self.run_tool("topo", str(saved), "--save", "-").stdout)["gpus"]
        self.assertAlmostEqual(gpu["round_trip_gbps"] / row["gbps"], 1, places=2)

    def test_bad_usage(self):
        self.assert_refused(["bench", "--pattern", "ring,star"], '"star"')
        self.assert_refused(["bench", "--pattern", "ring", "--route", "all"], "one route")
        self.assert_refused(["bench", "--pattern", "ring", "--sizes", "8M"], "too large")
        only_host = ["bench", "--pattern", "ring", "--from", "host", "--to", "host"]
        self.assert_refused(only_host, "other than the host")


if __name__ == "__main__":
    unittest.main()
