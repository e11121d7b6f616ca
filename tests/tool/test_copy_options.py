"""`bench` on regions, lists, tensor files and compression."""

import json
import random
import struct
import tempfile
import unittest

from tool import ToolTest

CUDA = ["bench", "--seconds", "0.001", "--from", "cuda:0", "--to", "cuda:1"]
STDIN = [*CUDA, "--input", "-"]


def weights(count):
    rng = random.Random(1)
    return struct.pack(f"<{count}f", *(rng.gauss(0, 0.02) for _ in range(count)))


def as_bf16(fp32):
    return memoryview(fp32).cast("H")[1::2].tobytes()


def safetensors(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def tensor(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def npy(descr, shape, data=b"", version=1):
    text = f"{{'descr': {descr!r}, 'fortran_order': False, 'shape': {shape}, }}\n".encode()
    length = struct.pack("<H" if version == 1 else "<I", len(text))
    return b"\x93NUMPY" + bytes([version, 0]) + length + text + data


class Layouts(ToolTest):
    def test_each_shape_has_both_calls_and_its_baselines(self):
        strided = {"contiguous", "driver-2d", "driver-2d-pipelined"}
        listed = {"contiguous", "call-each"}
        cases = [
            ("cuda:0", "cuda:1", "--face", "9", 9 * 9 * 4, strided),
            ("cuda:0", "opencl:0", "--region", "37x11x3:101", 37 * 33, strided),
            ("opencl:0", "opencl:0", "--region", "64x20:1K", 64 * 20, strided),
            ("cuda:0", "cuda:1", "--blocks", "20x1K", 20 * 1024, listed | {"batch"}),
            ("opencl:0", "opencl:1", "--blocks", "21x33", 21 * 33, listed),
            ("host", "host", "--blocks", "10001x3", 30003, {"contiguous"}),
        ]
        for src, dst, option, shape, size, baselines in cases:
            with self.subTest(src=src, dst=dst, shape=shape):
                rows = self.run_json(*CUDA[:3], "--from", src, "--to", dst, option, shape)[
                    "results"
                ]
                self.assertEqual([row["prepared"] for row in rows], [False, True])
                for row in rows:
                    self.assertEqual((row["bytes"], row["verified"]), (size, True))
                    self.assertEqual(set(row["baselines"]), baselines)

    def test_text_names_the_layout_and_every_route(self):
        text = self.run_tool(*CUDA, "--face", "4", "--route", "all").stdout
        self.assertIn("region 4x4x4:16", text)
        self.assertRegex(text, r"prepared +staged .* /driver-2d \d")

    def test_bad_layouts_are_refused(self):
        cases = [
            (["--face", "0"], "not a grid's edge"),
            (["--face", "60000"], "too large"),
            (["--region", "8x8"], "ROWBYTESxROWS"),
            (["--region", "8x8:4"], "smaller than a row"),
            (["--region", "1x16Gx16G:1"], "too large"),
            (["--blocks", "4x"], "COUNTxSIZE"),
            (["--blocks", "1Gx1"], "at most"),
            (["--blocks", "4x4", "--face", "4"], "only one of"),
            (["--blocks", "4x4", "--sizes", "4K"], "leave out --sizes"),
            (["--dtype", "int8"], "none of bf16"),
            (["--compress", "maybe"], "none of auto"),
            (["--compress", "on", "--sizes", "4K"], "needs a type"),
        ]
        for arguments, cause in cases:
            with self.subTest(arguments=arguments):
                self.assert_refused([*CUDA, *arguments], cause)


class Tensors(ToolTest):
    def test_the_type_with_most_bytes_is_taken_and_compressed(self):
        fp32 = weights(20000)
        header = {
            "__metadata__": {"format": "pt"},
            "late": tensor("BF16", [2, 10000], 40400, 80400),
            "norm": tensor("F32", [100], 40000, 40400),
            "early": tensor("BF16", [20000], 0, 40000),
        }
        file = safetensors(header, as_bf16(fp32) + fp32[:400] + as_bf16(fp32))
        report = self.run_json(*STDIN, "--compress", "on", "--sizes", "256K", stdin=file)
        (row,) = report["results"]
        self.assertEqual(
            (report["dtype"], row["compressed"], row["verified"]), ("bf16", True, True)
        )
        self.assertGreater(row["wire_ratio"], 1.3)
        self.assertAlmostEqual(row["wire_ratio"], row["bytes"] / row["wire_bytes"], places=3)
        self.assertIn("uncompressed", row["baselines"])

        text = self.run_tool(*STDIN, "--dtype", "fp32", "--compress", "off", stdin=file).stdout
        self.assertIn("copies of fp32", text)
        self.assertRegex(text, r"400 B +one-shot .* 400 B 1\.000")
        self.assert_refused([*STDIN, "--dtype", "fp16"], "no fp16 tensor", stdin=file)

    def test_nul_in_safetensors_names_and_metadata(self):
        header = {"__metadata__": {"note\0": "a\0b"}}
        for index, name in enumerate(["w", "w\0", "w\\u0000", "w\\uffff"]):
            header[name] = tensor("F32", [1], 4 * index, 4 * index + 4)
        report = self.run_json(*STDIN, stdin=safetensors(header, bytes(16)))
        self.assertEqual((report["dtype"], report["results"][0]["bytes"]), ("fp32", 16))

    def test_npy_versions_and_types(self):
        cases = [
            (npy("<f4", (2, 3), bytes(24)), [], "fp32", 24),
            (npy("<f2", (5,), bytes(10), version=2), [], "fp16", 10),
            (npy("<i8", (), bytes(8), version=3), [], "bytes", 8),
            (npy(">f4", (2,), bytes(8)), [], "bytes", 8),
            (npy("|V2", (3,), bytes(6)), ["--dtype", "bf16"], "bf16", 6),
            (b'        {"text": "that only looks like a header"}', [], "bytes", 49),
        ]
        host = [*CUDA[:3], "--from", "host", "--to", "host", "--input", "-"]
        for file, more, dtype, size in cases:
            with self.subTest(file=file):
                report = self.run_json(*host, *more, stdin=file)
                self.assertEqual((report["dtype"], report["results"][0]["bytes"]), (dtype, size))

    def test_a_malformed_file_is_refused_with_its_cause(self):
        four = tensor("F32", [1], 0, 4)
        cases = [
            (struct.pack("<Q", 2**62) + b'{"weight":{}}', "too large"),
            (safetensors({"weight": four})[:20], "cut short within its header"),
            (safetensors(b'{"weight": nonsense}'), "not valid JSON"),
            (safetensors({"__metadata__": {}}), "has no tensor"),
            (safetensors({"w": {"dtype": "F32"}}), 'tensor "w": it needs a dtype'),
            (safetensors({"w": tensor("F32", [1], 4, 0)}), "run backwards"),
            (safetensors({"w": tensor("F32", [2], 0, 4)}, bytes(4)), "shape needs 8 bytes"),
            (safetensors({"w": tensor("F32", [2**40, 2**40], 0, 4)}), "overflows"),
            (safetensors({"w": tensor("F32", [-1], 0, 4)}), "not a count"),
            (safetensors({"v": four, "w": four}, bytes(4)), "overlap"),
            (safetensors({"w": four}, bytes(3)), "promises 4 bytes"),
            (safetensors({"w": tensor("F32", [2**40], 0, 2**42)}, bytes(9999)), "cut short"),
            (npy("<f4", (1,), version=9), "version is 9"),
            (npy("<f4", (1,))[:30], "cut short within its header"),
            (npy("<f4", (3,), bytes(11)), "promises 12 bytes"),
            (npy("<f4", (2**40, 2**40)), "overflows"),
            (npy("<f4", (-1,)), "not a count"),
            (npy("<f4", (0,)), "tensors are empty"),
            (npy("|O", (1,)), "pickled"),
            (npy("<z4", (1,)), "no known type"),
            (npy([("x", "<f4")], (1,)), "structured"),
        ]
        for file, cause in cases:
            with self.subTest(cause=cause):
                self.assert_refused([*STDIN, "--sizes", "1K"], cause, stdin=file)

    def test_a_file_that_only_has_the_name_is_refused(self):
        with tempfile.NamedTemporaryFile(suffix=".safetensors") as file:
            file.write(b"version https://git-lfs.github.com/spec/v1\n")
            file.flush()
            self.assert_refused([*CUDA, "--input", file.name], "does not start with a safetensors")


if __name__ == "__main__":
    unittest.main()
