"""Layouts that the random runs do not write, excerpts and bad input."""

import gzip
import json
import os
import unittest

import runs
from runs import MIB, MS, Event

RUN = [
    Event("compute", 0, 6 * MS),
    Event("h2d", 0, 3 * MS, MIB),
    Event("d2h", 7 * MS, MS, MIB),
]
OLD_NVPROF = """==5== Profiling result:
Time(%) Time Calls Avg Min Max Name
75.00% 3.0000s 2 1.5s 1.5s 1.5s cudaLikeKernel
25.00% 1.0000s 4 250ms 250ms 250ms [CUDA memcpy HtoD]

==5== API calls:
Time(%) Time Calls Avg Min Max Name
100.00% 9.0ms 2 4.5ms 4.5ms 4.5ms cudaDeviceEnablePeerAccess
"""
RANGES = """==5== NVTX result:
  Type  Time(%)  Time  Calls  Avg  Min  Max  Name
  Range:  100.00%  9ms  1  9ms  9ms  9ms  step
 GPU activities:  100.00%  3ms  1  3ms  3ms  3ms  [CUDA memcpy HtoD]
"""
CUT_DEVICE_NAMES = """Start  Duration  Grid Size  Block Size  Regs*  Size  Throughput  \
Device  Context  \
Stream  Src Dev  Src Ctx  Dst Dev  Dst Ctx  Name
1.00ms  2.00ms  -  -  -  8.0MB  4.0GB/s  Card GT 710  1  7  Card GT 710  1  Card GT 710  \
2  [CUDA memcpy PtoP]
1.00ms  1.00ms  (1 1 1)  (32 1 1)  8  -  -  Card GT 710  2  9  -  -  -  -  fill(int*) [12]
4.00ms  9.00ms  -  -  -  -  -  -  -  -  -  -  -  -  cudaDeviceEnablePeerAccess

Regs: Number of registers used per CUDA thread.
"""
NSYS_TRACE = """ Start (ns)  Duration (ns)  CorrId  GrdX  Bytes (MB)  Throughput (MB/s)  SrcMemKd  \
DstMemKd  Device  Ctx  GreenCtx  Strm  Name
 ----------  -------------
  1,000,000      2,000,000     11            1,200.500   9,000.000  Pageable  Device  \
Card (1)  1    7  \
[CUDA memcpy Host-to-Device]
  2,000,000      4,000,000     12  1,024                                              \
Card (1)  1    8  fill(int *)
"""
OLD_NSYS = """Time(%)  Total Time  Calls  Average  Minimum  Maximum  Name
100.0  9000  1  9000.0  9000  9000  poll
Time(%)  Total Time  Instances  Average  Minimum  Maximum  Range
100.0  7000  1  7000.0  7000  7000  step
Time(%)  Total Time  Operations  Average  Minimum  Maximum  Name
100.0  5000  2  2500.0  2500  2500  [CUDA Unified Memory memcpy DtoD]
Total  Operations  Average  Minimum  Maximum  Name
64.000  2  32.000  32.000  32.000  [CUDA Unified Memory memcpy DtoD]
"""
OLD_NSYS_TRACE = """Start(sec)  Duration(nsec)  CorrId  GrdX  Bytes  Thru(MB/s)  SrcMemKd  \
DstMemKd  Device  Ctx  Strm  Name
0.250000  2,000,000  5     6,000,000  3,000.000  Pinned  Device  Card (0)  1  7  [CUDA memcpy HtoD]
0.251000  4,000,000  6  64                                       Card (0)  1  8  fill(int *)
"""
TRIMMED_TRACE = """Start (ns)  Duration (ns)  GrdX  BlkX  Bytes (MB)  Throughput (MB/s)  Name
1,000,000  2,000,000            6.000  3,000.000  [CUDA memcpy Host-to-Device]
4,000,000  4,000,000  1,024  128                  fill(int *)
"""
MIGRATIONS = """Start  Duration  Grid Size  Regs*  Device  Context  Stream  Unified Memory  \
Virtual Address  Name
1.00ms  -  -  -  -  -  -  PC 0x4000  0x7000  [Unified Memory CPU page faults]
2.00ms  4.00ms  (1 1 1)  8  Card 900  1  7  -  -  fill(int*) [12]
2.10ms  1.00ms  -  -  Card 900  -  -  9  0x7000  [Unified Memory GPU page faults]
2.20ms  2.00ms  -  -  Card 900  -  -  64.000000KB  0x7000  [Unified Memory Memcpy HtoD]
"""
COMBINED = """Time (%)  Total Time (ns)  Instances  Category  Operation
60.0  6,000,000  1  CUDA_KERNEL  scale()
30.0  3,000,000  1  MEMORY_OPER  [CUDA memcpy Host-to-Device]
10.0  1,000,000  1  MEMORY_OPER  [CUDA memcpy Device-to-Host]
"""


class Layouts(runs.ProfileTest):
    def test_an_export_s_timeline_names_processes_by_their_own_ids(self):
        done = self.run_tool("profile", "--timeline", "-", self.save(runs.nsys_export(RUN)))
        events = json.loads(done.stdout)["traceEvents"]
        self.assertEqual(
            [e["args"]["name"] for e in events if e["name"] == "process_name"], ["145"]
        )

    def test_old_nvprof_keeps_calls_apart(self):
        report = self.judge(OLD_NVPROF + "3 tests passed\n")
        self.assert_seconds(report, compute=3, h2d=1)
        self.assertEqual((report["peer_access_calls"], report["partial"]), (2, False))

    def test_a_program_s_first_line_may_be_json(self):
        for line in '{"lr": 0.1, "name": "}\\""}\n', "[{'loss': 2}]\n", '{"step": 1}\n' * 999:
            for encoding in "utf-8", "utf-16":
                report = self.judge((line + OLD_NVPROF).encode(encoding))
                self.assert_seconds(report, compute=3, h2d=1)

    def test_a_second_pasted_table_needs_no_title(self):
        again = "".join(OLD_NVPROF.splitlines(keepends=True)[1:4]).replace("cudaLike", "plain")
        self.assert_seconds(self.judge(OLD_NVPROF + again), compute=6, h2d=2)

    def test_work_that_two_tables_list_counts_once(self):
        for text in (
            runs.nvprof_summary(RUN) + RANGES,
            runs.nsys_stats(RUN) + COMBINED,
            COMBINED,
            runs.nvprof_summary(RUN) + runs.nvprof_trace(RUN),
        ):
            report = self.judge(text)
            self.assert_seconds(report, compute=6e-3, h2d=3e-3)
            self.assertEqual([kernel["count"] for kernel in report["kernels"]], [1])

    def test_contexts_stand_in_for_cut_device_names(self):
        report = self.judge(CUT_DEVICE_NAMES)
        self.assert_seconds(report, peer=2e-3, compute=1e-3)
        self.assertEqual(report["bytes"]["peer"], 8 * MIB)
        self.assertEqual(report["overlapped_seconds"]["peer"], 0)
        self.assertEqual(report["kernels"][0]["name"], "fill(int*)")
        self.assertEqual(report["peer_access_calls"], 1)

    def test_nsys_trace_with_blank_cells(self):
        report = self.judge(NSYS_TRACE)
        self.assertEqual(report["pairs"][0]["dst"], "cuda:1")
        self.assertEqual(report["bytes"]["h2d"], 1_200_500_000)
        self.assertAlmostEqual(report["overlapped_seconds"]["h2d"], 1e-3)
        self.assertEqual(report["findings"][0]["id"], "pageable")

    def test_old_nsys_counts_in_kibibytes(self):
        report = self.judge(OLD_NSYS)
        self.assert_seconds(report, peer=5e-6, compute=0)
        self.assertEqual(report["bytes"]["peer"], 65536)

    def test_traces_with_fewer_units_or_columns(self):
        for text in OLD_NSYS_TRACE, TRIMMED_TRACE:
            report = self.judge(text)
            self.assert_seconds(report, h2d=2e-3, compute=4e-3)
            self.assertEqual((report["bytes"]["h2d"], report["partial"]), (6_000_000, False))

    def test_two_runs_in_a_file_do_not_overlap(self):
        header, copy, kernel = OLD_NSYS_TRACE.splitlines(keepends=True)
        for text, seconds in (OLD_NSYS_TRACE, 1e-3), (header + copy + header + kernel, 0):
            self.assertAlmostEqual(self.judge(text)["overlapped_seconds"]["h2d"], seconds)

    def test_starts_in_whole_seconds_make_no_timeline(self):
        text = OLD_NSYS_TRACE.replace(".250", ".000").replace(".251", ".000")
        report = self.judge(text.translate({ord(","): ".", ord("."): ","}))
        self.assert_seconds(report, h2d=2e-3, compute=4e-3)
        self.assertEqual(report["bytes"]["h2d"], 6_000_000)
        self.assertIsNone(report["overlapped_seconds"]["h2d"])

    def test_migrations_are_copies_and_page_faults_are_no_work(self):
        report = self.judge(MIGRATIONS)
        self.assert_seconds(report, h2d=2e-3, compute=4e-3)
        self.assertEqual((report["bytes"]["h2d"], report["counts"]["compute"]), (65536, 1))
        text = NSYS_TRACE.replace("1    7  [CUDA", "[CUDA Unified Memory")
        self.assertEqual(self.judge(text)["pairs"][0]["dst"], "cuda:1")

    def test_pytorch_s_own_faults_in_json_cost_only_their_event(self):
        events = [{"ph": "X", "cat": "python_function", "name": "NAME", "args": {"id": "ID"}}]
        text = json.dumps({"traceEvents": [*events, *map(runs.torch_event, RUN)]}, indent=2)
        for old, new, partial in (
            ('"ID"', "", False),
            ("NAME", 'run("a", "b")\n(1): <module>', True),
            ('"NAME"', "", True),
        ):
            report = self.judge(text.replace(old, new))
            self.assert_seconds(report, compute=6e-3, h2d=3e-3)
            self.assertEqual(report["partial"], partial)
        self.assertTrue(self.judge(text.replace("ID", "C:\\"))["partial"])

    def test_other_lines_near_a_trimmed_trace_are_no_kernels(self):
        for line in "Epochs\n1  500000000  53  21  done\n", "1  500000000  0.53  0.21  done\nend\n":
            self.assert_seconds(self.judge(TRIMMED_TRACE + line), h2d=2e-3, compute=4e-3)
        cut = TRIMMED_TRACE + "9,000,000  1,000,000  6  3,000  Device  Dev"
        self.assert_refused(["profile", "-"], "ends inside a row", stdin=cut.encode())

    def test_a_container_s_log_escapes_nccl_s_arrows(self):
        lines = 400 * ["starting"] + runs.nccl_log("P2P/CUMEM").splitlines()
        text = "".join(json.dumps({"log": line}) + "\n" for line in lines)
        report = self.judge(text.replace(">", "\\u003e"))
        self.assertEqual(report["transports"], [{"src": 0, "dst": 1, "via": "p2p"}])

    def test_nccl_s_rarer_transports(self):
        for line, p2p, findings in (
            ("NVLS multicast support is available on dev 0", "not-seen", []),
            ("NVLS comm 0x10 headRank 0 nHeads 8", "seen", []),
            ("CollNet 00/0 : 0 [send] via COLLNET/SHARP/1/GDRDMA", "not-seen", []),
            ("CollNet 00/0 : 0 [send] via COLLNET/SHARP/1", "not-seen", ["nccl-no-gdr"]),
            ("Channel 00 : 0 -> 1 [send] via NET/FastSocket/0", "not-seen", ["nccl-sockets"]),
        ):
            report = self.judge(f"box:1:2 [0] NCCL INFO {line}\n")
            self.assertEqual(report["p2p"], p2p)
            self.assertEqual([finding["id"] for finding in report["findings"]], findings)

    def test_interleaved_tasks_keep_their_own_tables(self):
        lines = runs.nsys_stats(RUN).splitlines()
        mixed = zip([*lines, "", "", ""], ["", "", "", *lines], strict=False)
        text = "".join(f" 0: {first}\n[1,11]<stdout>:{second}\n" for first, second in mixed)
        self.assert_seconds(self.judge(text), compute=12e-3, h2d=6e-3)

    def test_a_log_may_put_words_before_delimited_lines(self):
        lines = runs.nvprof_trace_csv(RUN).splitlines(keepends=True)
        report = self.judge("".join("[2030-01-02 03:04:05] " + line for line in lines))
        self.assert_seconds(report, compute=6e-3, h2d=3e-3)

    def test_an_export_is_left_as_it_was(self):
        path = self.save(runs.nsys_export(RUN))
        self.assertEqual(self.run_json("profile", path, path)["peer_access_calls"], 1)
        self.assertEqual(len(os.listdir(os.path.dirname(path))), 1)

    def test_excerpts_are_partial(self):
        lines = runs.nvprof_summary(RUN).splitlines(keepends=True)
        for text in (
            "".join(lines[:4]),
            "".join(lines[3:]),
            "30.00%,3ms,1,3ms,3ms,3ms,[CUDA memcpy HtoD]\n",
            "75.0  3,000,000  1  3.0  3  3  0.0  [CUDA memcpy HtoD]\n",
            runs.nsys_stats(RUN).split("\n\n")[1] + "\n",
            runs.nsys_stats(RUN).replace("25.0  1,000,000  1  [CUDA memcpy DtoH]\n", "...\n"),
        ):
            report = self.judge(text)
            self.assert_seconds(report, h2d=3e-3)
            self.assertTrue(report["partial"], text)
        self.assertTrue(self.judge(runs.nccl_log("P2P/IPC").splitlines()[0])["partial"])

    def test_bad_input_names_its_cause(self):
        trace = runs.torch_trace(RUN).encode()
        header = "Time(%),Time,Calls,Avg,Name\n"
        for content, cause in [
            ("", "it is empty"),
            ("Name,Total,Count\n", "not a profile of a known format"),
            ("==5== Profiling result:\n==5== Metric result:\n", "without --metrics"),
            (runs.torch_trace(RUN, indent=2).replace("}", "]"), "the JSON is broken"),
            ('{"a": 1}', 'no "traceEvents"'),
            ('{"a": ' + "[" * 999, "deeper than the limit"),
            (trace.replace(b", ", b" ", 1), ":1: the JSON is broken"),
            (gzip.compress(trace)[:-9], "gzip data is cut short"),
            (gzip.compress(trace)[:-8] + bytes(8), "gzip data is damaged"),
            (runs.nsys_export(RUN)[:5000], "cannot read the database"),
            (
                runs.nsys_export(RUN).replace(b"StringIds", b"Something"),
                "not an Nsight Systems",
            ),
            (
                runs.nsys_export(RUN).replace(b"copyKind", b"whatEver"),
                "no column copyKind",
            ),
            (gzip.compress(runs.nsys_export(RUN)), "name the plain file"),
            (header + "100,2.5,1,2.5,fill\n", ":2: this time has no unit"),
            (
                header + "%,ms,,ms,\n100,0,2,5,1,2,5,fill\n",
                ":3: this row has more numbers",
            ),
        ]:
            with self.subTest(cause=cause):
                self.assert_refused(["profile", self.save(content)], cause)
        self.assert_refused(["profile"], "needs a file")


if __name__ == "__main__":
    unittest.main()
