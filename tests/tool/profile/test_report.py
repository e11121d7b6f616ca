"""Verdicts, findings, bounds and the page."""

import unittest

import runs
from runs import MIB, MS, Event

SWITCH = "\tGPU0\tGPU1\nGPU0\tX\tPIX\nGPU1\tPIX\tX\n"


def steps(count, period, *events):
    return [e._replace(start=e.start + n * period) for n in range(count) for e in events]


class Report(runs.ProfileTest):
    def findings(self, events, *options):
        report = self.run_json("profile", self.save(runs.torch_trace(events)), *options)
        return [finding["id"] for finding in report["findings"]]

    def test_a_log_resolves_a_hidden_verdict(self):
        stats = runs.nsys_stats([Event("nccl", 0, MS), Event("h2d", 0, MS, MIB)])
        self.assertEqual(self.judge(stats)["p2p"], "hidden")
        self.assertNotIn("no p2p", self.run_tool("profile", self.save(stats)).stdout.lower())
        self.assertEqual(self.judge(stats, runs.nccl_log())["p2p"], "hidden")
        self.assertEqual(self.judge(stats, runs.nccl_log("P2P/IPC"))["p2p"], "seen")
        self.assertEqual(self.judge(runs.nccl_log("SHM/direct"), stats)["p2p"], "not-seen")

    def test_slow_transports_are_findings(self):
        for way, expected in [
            ("P2P/IPC", []),
            ("NET/IB/0/GDRDMA", []),
            ("NET/IB/0", ["nccl-no-gdr"]),
            ("NET/Socket/0", ["nccl-sockets"]),
            ("SHM/direct/direct", ["nccl-shm"]),
        ]:
            self.assertEqual(
                [f["id"] for f in self.judge(runs.nccl_log(way))["findings"]], expected
            )

    def test_a_clean_loop_has_no_finding(self):
        weights = Event("h2d", 0, 2 * MS, 16 * MIB, host="Pageable")
        loop = steps(
            600,
            2 * MS,
            Event("h2d", 2 * MS, MS // 2, 8 * MIB),
            Event("compute", 5 * MS // 2, MS),
            Event("d2h", 7 * MS // 2, 2000, 4, host="Pageable"),
            Event("d2h", 7 * MS // 2, MS // 2, 8 * MIB),
        )
        self.assertEqual(self.findings([weights, *loop]), [])

    def test_findings_are_ranked_by_cost(self):
        staged = [
            Event("d2h", 0, 4 * MS, 64 * MIB),
            Event("h2d", 4 * MS, 4 * MS, 64 * MIB, 1),
        ]
        tiny = steps(900, 9000, Event("h2d", 99 * MS, 2000, 64))
        for cost, expected in (
            (5, ["hand-staging", "pageable"]),
            (9, ["pageable", "hand-staging"]),
        ):
            pageable = Event("h2d", 50 * MS, cost * MS, MIB, host="Pageable")
            self.assertEqual(self.findings([*tiny, *staged, pageable]), [*expected, "tiny-copies"])

    def test_a_shared_uplink_needs_evidence(self):
        alone = [Event("h2d", 0, MS, 16 * MIB)]

        def together(time):
            return steps(5, 9 * MS, *(Event("h2d", MS, time, 16 * MIB, gpu) for gpu in (0, 1)))

        self.assertEqual(self.findings(alone + together(MS)), [])
        self.assertEqual(self.findings(alone + together(2 * MS)), ["shared-uplink"])
        for link, expected in ("PIX", ["shared-uplink"]), ("SYS", []):
            machine = self.save(SWITCH.replace("PIX", link))
            self.assertEqual(self.findings(together(MS), "--machine", machine), expected)

    def test_unused_peer_access(self):
        for kind, expected in ("d2d", ["peer-access-unused"]), ("peer", []):
            report = self.judge(runs.nsys_export([Event(kind, 0, MS, MIB)]))
            self.assertEqual([finding["id"] for finding in report["findings"]], expected)

    def test_the_bound_leaves_out_what_compute_hides(self):
        events = [
            Event("compute", 0, 6 * MS),
            Event("peer", 4 * MS, 4 * MS, MIB),
            Event("h2d", 7 * MS, 3 * MS, MIB),
        ]
        report = self.judge(runs.torch_trace(events))
        self.assertEqual(report["bound"]["between_gpus"], {"seconds": 2e-3, "share": 0.2})
        self.assertEqual(report["bound"]["all_links"], {"seconds": 4e-3, "share": 0.4})
        self.assertEqual(
            (report["pairs"][1]["src"], report["pairs"][1]["dst"]), ("cuda:0", "cuda:1")
        )
        bound = self.judge(runs.nvprof_summary(events))["bound"]
        self.assertEqual(bound["between_gpus"]["seconds"], 4e-3)
        self.assertIn("without a timeline", bound["text"][-1])

    def test_host_copies_that_may_go_between_gpus_are_not_ruled_out(self):
        def rank(gpu):
            legs = Event("d2h", 0, 2 * MS, MIB, gpu), Event("h2d", 3 * MS, 2 * MS, MIB, gpu)
            return [*legs, Event("compute", 5 * MS, MS, device=gpu)]

        summary = runs.nvprof_summary(rank(0))
        for alone in runs.torch_trace(rank(0)), summary:
            bound = self.judge(alone)["bound"]
            self.assertEqual(bound["between_gpus"]["seconds"], 0)
            self.assertRegex(bound["text"][0], "unless its host copies.* 4 ms, 80%")
        calls = "  API calls:  100.00%  9ms  1  9ms  9ms  9ms  cudaMemcpyPeer\n"
        for inputs in [runs.torch_trace(rank(gpu)) for gpu in (0, 1)], [summary + calls]:
            bound = self.judge(*inputs)["bound"]
            self.assertAlmostEqual(bound["between_gpus"]["share"], 0.8)
            self.assertNotIn("would not help", " ".join(bound["text"]))
        uploads = self.judge(runs.nvprof_summary(rank(0)[1:]))["bound"]
        self.assertIn("would not help this run: ", uploads["text"][0])

    def test_an_input_with_nothing_to_look_at_is_not_judged(self):
        self.assertFalse(self.judge(runs.nccl_log())["judged"])
        self.assertTrue(self.judge(runs.nccl_log("SHM/direct"))["judged"])

    def test_a_file_under_two_names_is_one_file(self):
        path = self.save(runs.torch_trace([Event("compute", 0, MS)]))
        alias = "/." + path
        self.assert_seconds(self.run_json("profile", path, alias), compute=1e-3)
        outputs = "--html", path + ".new", "--timeline", alias + ".new"
        self.assert_refused(["profile", path, *outputs], "the same file")

    def test_kernel_names_stay_text(self):
        trace = runs.torch_trace([Event("compute", 0, MS)])
        path = self.save(trace.replace("scale", "<script>\x07"))
        page = self.run_tool("profile", path, "--html", "-").stdout
        self.assertIn("&#60;script&#62;", page)
        self.assertNotIn("<script", page)
        self.assertIn("<script>\\x07", self.run_tool("profile", path).stdout)
        self.assert_refused(["profile", path, "--html", path], "would be overwritten")


if __name__ == "__main__":
    unittest.main()
