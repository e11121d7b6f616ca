"""The dispatcher, bad usage, and `devices`."""

import unittest

from tool import ToolTest

PAIR = ["bench", "--from", "cuda:0", "--to", "cuda:1"]


class Usage(ToolTest):
    def test_help_and_version(self):
        self.assertIn("bench", self.run_tool("--help").stdout)
        self.assertIn("--sizes", self.run_tool("bench", "--help").stdout)
        self.assertIn("--json", self.run_tool("devices", "-h").stdout)
        self.assertRegex(self.run_tool("--version").stdout, r"^gpuferry \d+\.\d+\.\d+\n$")

    def test_bad_usage_names_its_cause(self):
        cases = [
            ([], "Usage"),
            (["ferry"], '"ferry"'),
            (["devices", "extra"], '"extra"'),
            (["bench", "--fast"], "--fast"),
            (["bench", "-xy"], "-x"),
            (["bench", "--sizes"], "--sizes needs a value"),
            (["bench", "--sizes", "4Q"], '"4Q" is not a size'),
            (["bench", "--sizes", "4K,"], '"" is not a size'),
            (["bench", "--sizes", "-1"], '"-1" is not a size'),
            (["bench", "--sizes", "0"], "at least 1 byte"),
            (["bench", "--sizes", "99999999999G"], "is not a size"),
            (["bench", "--sizes", "1M..4K"], "ends before it starts"),
            (["bench", "--sizes", ",".join(["1"] * 65)], "at most 64"),
            (["bench", "--route", "tunnel"], "tunnel"),
            (["bench", "--host-memory", "swap"], "neither pageable nor pinned"),
            (["bench", "--seconds", "nan"], "not a number of seconds"),
            (["bench", "--from", "cuda:0"], "--from and --to"),
            (["bench", "--from", "cuda:99", "--to", "host"], "cuda:99"),
            ([*PAIR, "--sizes", "4000T"], "too large"),
            ([*PAIR, "--sizes", "4K", "--route", "migrate"], "migrate"),
            ([*PAIR, "--input", "/no/such/file"], "cannot open /no/such/file"),
            ([*PAIR, "--input", "/"], "cannot read /"),
            ([*PAIR, "--input", "-"], "standard input is empty"),
        ]
        for arguments, cause in cases:
            with self.subTest(arguments=arguments):
                self.assert_refused(arguments, cause)

    def test_arguments_stay_text_on_the_terminal(self):
        name = "\x1b[2J\u202e\u00e9".encode() + b"\x9b\xc0\xaf"
        self.assert_refused([name], r"\x1b[2J\xe2\x80\xae" + "\u00e9" + r"\x9b\xc0\xaf")


class Devices(ToolTest):
    def test_json_lists_host_then_cuda_then_opencl(self):
        devices = self.run_json("devices", FAKE_CUDA_DEVICES="2")["devices"]
        names = [device["name"] for device in devices]
        self.assertEqual(names[:4], ["host", "cuda:0", "cuda:1", "opencl:0"])
        for device in devices:
            self.assertLessEqual({"name", "model", "pci", "uuid", "kind"}, set(device))
            self.assertIn(device["kind"], ("gpu", "cpu", "other"))
        self.assertIn("stand-in", devices[1]["caveat"])

    def test_says_why_an_api_has_no_device(self):
        self.assertTrue(self.run_json("devices", FAKE_CUDA_DEVICES="0")["unavailable"]["cuda"])
        text = self.run_tool("devices", FAKE_CUDA_DEVICES="0").stdout
        self.assertRegex(text, r"No CUDA device: \w+")


class Slurm(ToolTest):
    def test_plain_srun_is_warned_that_each_task_runs_alone(self):
        for command in "bench", "doctor":
            for tasks, warns in ("4", True), ("1", False):
                done = self.run_tool(
                    command, "--help", SLURM_STEP_NUM_TASKS=tasks, SLURM_NTASKS="4"
                )
                self.assertEqual("--mpi=pmix" in done.stderr, warns)


if __name__ == "__main__":
    unittest.main()
