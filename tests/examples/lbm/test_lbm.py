"""The lattice Boltzmann example, on the host, PoCL and the stand-in CUDA driver."""

import math
import os
import re
import struct
import subprocess
import tempfile
import unittest
import zlib
from pathlib import Path

needs_pocl = unittest.skipUnless(os.environ.get("HAVE_POCL"), "PoCL is not installed")

# It varies along every axis, and no side is a multiple of 8 or of a work-group.
SMALL = "--size 14x18x11 --steps 25"


def attempt(arguments, *more):
    command = [os.environ["LBM"], *arguments.split(), *more]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


def run(arguments, *more):
    result = attempt(arguments, *more)
    assert result.returncode == 0, f"{arguments}: {result.returncode}: {result.stderr}"
    return result.stdout


def value(output, key):
    return re.search(rf"^{key}: (\S+)", output, re.MULTILINE).group(1)


class Physics(unittest.TestCase):
    def check_decay(self, arguments, nx, ny, viscosity):
        flow = f"--flow taylor-green --size {nx}x{ny}x2 --viscosity {viscosity} --steps 240"
        analytic = 2 * viscosity * ((2 * math.pi / nx) ** 2 + (2 * math.pi / ny) ** 2)
        measured = float(value(run(f"{arguments} {flow}"), "decay"))
        self.assertAlmostEqual(measured / analytic, 1, delta=0.01)

    def test_vortices_decay_at_the_analytic_rate_along_every_axis(self):
        for axis, nx, ny, viscosity in (
            ("x", 48, 48, 0.02),
            ("y", 40, 56, 0.1),
            ("z", 48, 48, 0.05),
        ):
            with self.subTest(axis=axis):
                self.check_decay(f"--devices host --domains 2 --axis {axis}", nx, ny, viscosity)

    @needs_pocl
    def test_vortices_decay_at_the_analytic_rate_over_two_apis(self):
        self.check_decay("--devices opencl:0,host --axis x", 48, 48, 0.05)


class Splits(unittest.TestCase):
    def check_identical(self, devices, axis, routes):
        common = f"{SMALL} --axis {axis}"
        whole = value(run(f"{common} --devices {devices.split(',')[0]}"), "checksum")
        for route in routes:
            way = "--exchange naive" if route == "naive" else f"--route {route}"
            for domains in 2, 4, 8:
                with self.subTest(axis=axis, route=route, domains=domains):
                    output = run(f"{common} --devices {devices} --domains {domains} {way}")
                    self.assertEqual(value(output, "checksum"), whole)
                    taken = re.findall(r"by ([a-z-]+)", output)
                    self.assertEqual(taken, [] if route == "naive" else [route] * 2 * domains)

    def test_host(self):
        for axis in "xyz":
            self.check_identical("host", axis, ["local", "staged", "naive"])

    @needs_pocl
    def test_opencl(self):
        routes = ["local", "staged", "migrate", "migrate-implicit", "naive"]
        self.check_identical("opencl:0,opencl:1", "z", routes)

    def test_cuda(self):
        if "no CUDA kernels" in attempt(f"{SMALL} --devices cuda:0").stderr:
            self.skipTest("the build has no compiler for PTX")
        routes = ["peer", "staged", "zero-copy", "naive"]
        self.check_identical("cuda:0,cuda:1", "x", routes)
        self.check_identical("cuda:0", "y", ["local"])

    def test_the_checksum_follows_the_fields(self):
        sums = {value(run(f"--devices host {SMALL} --steps {n}"), "checksum") for n in (25, 26)}
        self.assertEqual(len(sums), 2)

    def test_every_axis_gives_the_same_flow(self):
        energies = [
            float(value(run(f"--devices host {SMALL} --axis {a}"), "energy")) for a in "xyz"
        ]
        self.assertAlmostEqual(min(energies) / max(energies), 1, delta=1e-5)

    @needs_pocl
    def test_a_mix_of_devices_agrees_within_rounding(self):
        whole = float(value(run(f"{SMALL} --devices host"), "energy"))
        mixed = float(value(run(f"{SMALL} --devices opencl:0,host,opencl:1 --domains 5"), "energy"))
        self.assertAlmostEqual(mixed / whole, 1, delta=1e-5)


class Use(unittest.TestCase):
    def test_the_picture_shows_two_layers_that_turn_opposite_ways(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "flow.png")
            run(
                "--devices host --domains 2 --axis x --size 24x32x2 --steps 4 --picture",
                path,
            )
            png = path.read_bytes()
        self.assertEqual(png[:8], b"\x89PNG\r\n\x1a\n")
        chunks, rest = {}, png[8:]
        while rest:
            end = 8 + int.from_bytes(rest[:4], "big")
            self.assertEqual(zlib.crc32(rest[4:end]), int.from_bytes(rest[end : end + 4], "big"))
            chunks[rest[4:8]], rest = rest[8:end], rest[end + 4 :]
        self.assertEqual(struct.unpack(">II", chunks[b"IHDR"][:8]), (24, 32))
        lines = zlib.decompress(chunks[b"IDAT"])
        upper, middle, lower = (lines[row * 73 + 1 : row * 73 + 4] for row in (8, 16, 24))
        self.assertGreater(upper[0], upper[2] + 50)
        self.assertGreater(min(middle), 230)
        self.assertGreater(lower[2], lower[0] + 50)

    def test_bad_usage_is_refused_with_its_cause(self):
        for arguments, cause in {
            "--size 0": "--size",
            "--size 8x8": "--size",
            "--size 8x8x8x8": "--size",
            "--axis w": "x|y|z",
            "--viscosity nan": "--viscosity",
            "--size 4 --domains 5": "4 layers",
            "--devices cuda:99": "cuda:99",
            "--route pigeon": "pigeon",
            "--domains 2 --route peer": "peer",
            "--exchange naive --route staged": "naive",
            "--picture /nowhere/flow.png": "/nowhere/flow.png",
        }.items():
            with self.subTest(arguments):
                result = attempt(f"--devices host {SMALL} {arguments}")
                self.assertEqual(result.returncode, 2)
                self.assertIn(cause, result.stderr)


if __name__ == "__main__":
    unittest.main()
