"""`gpuferry bench` and `gpuferry doctor` under a launcher."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest

from launch import LaunchTest

TOOL = os.environ["GPUFERRY_TOOL"]
QUICK = ("--seconds", "0.001")
# So that no noise in the timings can make a ring win over ipc.
SLOW_HOST = "slow:0-host=200,slow:1-host=200"


class Tool(LaunchTest):
    def report(self, ranks, *arguments, **settings):
        report = json.loads(self.launch(ranks, TOOL, *arguments, "--json", **settings).stdout)
        self.assertEqual(report["format"], 1)
        return report

    def test_bench_measures_messages_and_every_collective(self):
        devices = "cuda:0,opencl:0,host"
        options = ("--device", devices, "--sizes", "192K", "--dtype", "fp16", *QUICK)
        report = self.report(3, "bench", *options)
        self.assertEqual(",".join(rank["name"] for rank in report["ranks"]), devices)
        (row,) = report["results"]
        self.assertEqual((row["src"], row["dst"], row["route"]), ("cuda:0", "opencl:0", "shm"))
        self.assertEqual((row["bytes"], row["wire_bytes"]), (192 << 10, 192 << 10))
        self.assertIn("not CUDA memory", row["reason"])
        self.assertEqual(list(row["baselines"]), ["staged"])
        factors = {"broadcast": 1, "reduce": 1, "all-reduce": 4 / 3}
        factors.update(dict.fromkeys(("all-gather", "reduce-scatter", "all-to-all"), 2 / 3))
        self.assertEqual([each["op"] for each in report["collectives"]], list(factors))
        for each in report["collectives"]:
            self.assertEqual((each["ranks"], each["bytes"]), (3, 192 << 10))
            self.assertAlmostEqual(each["bus_gbps"] / each["gbps"], factors[each["op"]], places=3)
        for each in (row, *report["collectives"]):
            self.assertTrue(each["verified"])
            self.assertAlmostEqual(each["gbps"] * each["us"] * 1e3 / each["bytes"], 1, places=3)
        self.assertGreater(report["barrier_us"], 0)

    def test_bench_waits_for_ipc_and_labels_a_shared_card(self):
        options = ("--device", "cuda:0", "--sizes", "4M", "--ops", "send", *QUICK)
        text = self.launch(2, TOOL, "bench", *options, FAKE_CUDA_FAULTS=SLOW_HOST).stdout
        self.assertEqual(text.count("share a card, so these figures are no multi-GPU"), 1)
        self.assertIn("ipc (a test pattern arrived intact", text)
        self.assertNotIn("all-reduce", text)

    def test_bench_notices_wrong_bytes(self):
        options = ("--device", "host,cuda:0", "--sizes", "4K", "--ops", "send,broadcast", *QUICK)
        report = self.report(2, "bench", *options, exit_code=1, FAKE_CUDA_FAULTS="corrupt:host-0=9")
        rows = report["results"] + report["collectives"]
        self.assertEqual([row["verified"] for row in rows], [False, False])

    def test_bad_input_on_one_rank_ends_all(self):
        done = self.launch(2, TOOL, "bench", "--device", "host,cuda:9", exit_code=2)
        self.assertEqual(done.stderr.count("on rank 1: there is no device cuda:9"), 1)
        done = self.launch(2, TOOL, "bench", "--ops", "send,gossip", exit_code=2)
        self.assertIn('"gossip" is none of', done.stderr)

    def test_doctor_names_each_transport(self):
        report = self.report(
            3, "doctor", "--device", "cuda:0,cuda:1,host", FAKE_CUDA_FAULTS=SLOW_HOST
        )
        found = {
            (c["src_rank"], c["dst_rank"]): (c["route"], c["status"]) for c in report["checks"]
        }
        pairs = [(a, b) for a in range(3) for b in range(3) if a != b]
        self.assertEqual(found, {pair: ("shm" if 2 in pair else "ipc", "ok") for pair in pairs})

    def test_doctor_names_fall_backs(self):
        text = self.launch(2, TOOL, "doctor", FAKE_CUDA_FAULTS="ipc-open").stdout
        self.assertRegex(text, r"warning +rank 0 -> rank 1 falls back to shm .*cannot open")
        self.assertIn("Remedy:", text)
        report = self.report(2, "doctor", "--device", "host", "--transport", "net")
        self.assertIn("falls back to TCP", report["findings"][0]["text"])

    def test_doctor_names_broken_ipc(self):
        report = self.report(
            2, "doctor", exit_code=1, FAKE_CUDA_FAULTS=f"ipc-corrupt:1,{SLOW_HOST}"
        )
        checks = [(c["dst_rank"], c["route"], c["status"]) for c in report["checks"]]
        self.assertEqual(checks, [(1, "shm", "ok"), (1, "ipc", "corrupt"), (0, "ipc", "ok")])

    def test_doctor_names_a_rank_out_of_reach(self):
        options = ("--device", "host", "--transport", "net")
        ucx = {"UCX_TLS": "self", "UCX_LOG_LEVEL": "warn"}  # its complaints must miss the JSON
        report = self.report(3, "doctor", *options, exit_code=1, **ucx)
        self.assertEqual(
            [(c["route"], c["status"]) for c in report["checks"]], [("net", "hang")] * 2
        )
        self.assertEqual(report["findings"][0]["severity"], "fault")

    def test_without_its_module_the_tool_says_what_to_install(self):
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(
                [shutil.copy(TOOL, folder), "bench"],
                capture_output=True,
                text=True,
                env={**os.environ, "PMI_SIZE": "2", "LD_LIBRARY_PATH": os.path.dirname(TOOL)},
                check=False,
            )
        self.assertEqual(done.returncode, 2)
        self.assertIn("install MPI's development files", done.stderr)


if __name__ == "__main__":
    unittest.main()
