"""Bad input exits 2 with the file, the line and the cause."""

import tempfile
import unittest

from tool import ToolTest

TABLE = "\tGPU0\tGPU1\tCPU Affinity\nGPU0\tX\tNV2\t0-7\nGPU1\tNV2\tX\t0-7\n"
ACCESS = "GPU0 GPU1\nGPU0 X OK\nGPU1 OK X\n"
MACHINE = '{"gpuferry_machine": 1, "gpus": [{}, {}],\n"%s": [\n%s]}'
NO_ACCESS = "P2P Connectivity Matrix\nD\\D 0 1\n0 1 0\n1 0 1\n"

CASES = [
    ("", "stdin:1: it is empty"),
    ("hello\n", "stdin:1: it holds no whole table of a known format"),
    (TABLE.replace("NV2", "SYS", 1), "stdin:3: GPUs 1 and 0 are joined by NV2 here, but line 2"),
    (TABLE.replace("NV2", "NVX", 1), 'stdin:2: the row of GPU0 has "NVX"'),
    (TABLE.replace("NV2", "NV2\tPIX"), "stdin:2: the row of GPU0 has more cells"),
    (
        TABLE + TABLE.replace("NV2", "PHB"),
        "stdin:5: GPUs 0 and 1 are joined by PHB here, but by NV2 in stdin:2",
    ),
    (TABLE + "GPU0 CPU Affinity\nGPU0 X 0-7\n", "stdin:4: this shows 1 GPUs, but stdin:1 shows 2"),
    (ACCESS + NO_ACCESS, "stdin:6: GPU 0 has no peer access to GPU 1 here, but stdin:2"),
    (" ".join(f"GPU{gpu}" for gpu in range(300)), "limit of 256 GPUs"),
    ('<system version="1">' + "<cpu>" * 200, "deeper than the limit of 128"),
    ('<system version="1">\n<cpu/>\n</system>', "stdin:3: the topology that ends here has no GPU"),
    ('<system version="1"><cpu><pci busid="0000:00:01.0"/></cpu></system>', "have no class"),
    (TABLE.replace("NV2\t0-7", "NV20-7"), 'the row of GPU0 has "NV20-7"'),
    (
        '<!DOCTYPE s [<!ENTITY a "b">]>\n<system version="1">&a;</system>',
        "stdin:2: the XML uses an entity",
    ),
    ('{"gpuferry_machine": 2}', "version 1 only"),
    (MACHINE % ("pairs", '{"src": 0, "dst": 1},\n{"src": 0, "dst": 2}'), "stdin:4: pairs[1]"),
    (MACHINE % ("pci_nodes", '{"parent": 0}'), "stdin:3: pci_nodes[0]: it refers to PCI node 0"),
]


class Refusals(ToolTest):
    def test_each_fault_is_named(self):
        for text, cause in CASES:
            with self.subTest(cause=cause):
                done = self.assert_refused(["topo", "-"], cause, stdin=text.encode())
                self.assertEqual(done.stdout, "")

    def test_an_oversized_file_is_refused(self):
        with tempfile.NamedTemporaryFile() as file:
            file.truncate(65 << 20)
            self.assert_refused(["topo", file.name], "limit of 64 MiB")

    def test_an_input_is_not_overwritten(self):
        with tempfile.NamedTemporaryFile("w+") as file:
            file.write(TABLE)
            file.flush()
            for option in "--save", "--html":
                self.assert_refused(["topo", file.name, option, file.name], "would be overwritten")
            file.seek(0)
            self.assertEqual(file.read(), TABLE)

    def test_bad_picks_are_refused(self):
        for options, cause in (
            (["--pick", "3"], "cannot pick 3 of 2"),
            (["--pick", "0"], "takes a number"),
            (["--pick", "1", "--for", "fun"], "peer or host"),
            (["--for", "host"], "needs --pick"),
        ):
            self.assert_refused(["topo", "-", *options], cause, stdin=TABLE.encode())


if __name__ == "__main__":
    unittest.main()
