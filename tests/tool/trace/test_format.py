"""Reading gpuferry's traces, and writing the timeline."""

import gzip
import json
import random
import unittest

from tool import ToolTest

HEAD = "gpuferry-trace 1\nprocess 1 40 app\nname 1 step\n"
BODY = "K 0 5000 1 0 7 1 1\nC 5000 2500 1 0 7 2 0 1 4096 0 0\n"
WHOLE = HEAD + BODY + "end\n"


class Format(ToolTest):
    def read(self, text):
        return self.run_json("profile", "-", stdin=text.encode() if isinstance(text, str) else text)

    def test_variants_read_like_the_clean_file(self):
        clean = self.read(WHOLE)
        self.assertEqual((clean["p2p"], clean["partial"]), ("seen", False))
        for variant in (
            WHOLE.replace("\n", "\r\n"),
            WHOLE.replace("\n", "\r"),
            WHOLE.replace(" ", "\t").replace("\n", " \n\n  "),
            WHOLE.rstrip(),
            WHOLE.replace("name", "later addition\nname"),
            WHOLE.encode("utf-8-sig"),
            WHOLE.encode("utf-16"),
            gzip.compress(WHOLE.encode()),
        ):
            self.assertEqual(self.read(variant), clean)

    def test_an_excerpt_is_partial(self):
        report = self.read(HEAD + BODY)
        self.assertEqual((report["partial"], report["counts"]["peer"]), (True, 1))

    def test_damage_is_refused_with_its_line(self):
        for text, cause in (
            (HEAD + BODY[:-1], "stdin:5: the trace is cut off"),
            (WHOLE.replace("trace 1", "trace 2"), "has format 2"),
            (WHOLE.replace("K 0 5000", "K 0 -5000"), "stdin:4:"),
            (WHOLE.replace("K 0", "K " + "9" * 30), "stdin:4:"),
            (WHOLE.replace("0 1 4096", "0 64 4096"), "stdin:5:"),
            (WHOLE.replace("name 1", "name 9"), "stdin:3:"),
            (WHOLE + WHOLE, "a second trace"),
        ):
            self.assert_refused(["profile", "-"], cause, stdin=text.encode())

    def test_sums_hold_for_random_traces(self):
        sides = {"h2d": "h 0", "d2h": "1 h", "d2d": "1 1", "peer": "0 1"}
        for seed in range(10):
            draw = random.Random(seed)
            copies = [
                (draw.choice(list(sides)), draw.randrange(10**6), draw.randrange(2**32))
                for _ in range(300)
            ]
            lines = [
                f"C {draw.randrange(10**9)} {ns} 1 0 7 {order} {sides[kind]} {size} 0 0\n"
                for order, (kind, ns, size) in enumerate(copies, 1)
            ]
            report = self.read(HEAD + "".join(lines) + "end\n")
            for kind in sides:
                own = [copy for copy in copies if copy[0] == kind]
                self.assertEqual(report["bytes"][kind], sum(size for _, _, size in own), seed)
                self.assertAlmostEqual(report["seconds"][kind], sum(ns for _, ns, _ in own) / 1e9)

    def timeline(self, trace):
        done = self.run_tool("profile", "--timeline", "-", "-", stdin=trace)
        return json.loads(done.stdout)["traceEvents"]

    def test_the_timeline_keeps_times_and_names(self):
        name = 'a"</script>\\'
        events = self.timeline(WHOLE.replace("step", name).encode())
        spans = [(e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"]
        self.assertEqual(spans, [(name, 0, 5), ("GPU 0 to GPU 1", 5, 2.5)])
        titles = [e["args"]["name"] for e in events if e["ph"] == "M"]
        self.assertEqual(titles, ["40 app", "GPU 0, stream 7"])
        self.assertEqual(len(self.timeline(WHOLE.encode().replace(b"step", b"\xff"))), 4)

    def test_kernels_that_overlap_on_one_stream_get_rows_of_their_own(self):
        spans = (0, 5000), (4000, 5000), (4500, 100), (5000, 1000), (9000, 10)
        body = "".join(f"K {start} {ns} 1 0 7 {n + 1} 1\n" for n, (start, ns) in enumerate(spans))
        events = self.timeline((HEAD + body + "end\n").encode())
        self.assertEqual([e["tid"] for e in events if e["ph"] == "X"], [1, 2, 3, 1, 1])
        titles = [e["args"]["name"] for e in events if e["name"] == "thread_name"]
        self.assertEqual(titles, ["GPU 0, stream 7", *["GPU 0, stream 7, overlapping"] * 2])


if __name__ == "__main__":
    unittest.main()
