"""A copy of examples/lbm builds against the installed tree, and computes what build/lbm does."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from test_lbm import SMALL, attempt, value

SOURCE = Path(__file__).resolve().parents[3] / "examples" / "lbm"


class Standalone(unittest.TestCase):
    def succeed(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def test_it_builds_with_find_package_and_gives_the_same_bits(self):
        cmake = os.environ["CMAKE"]
        with tempfile.TemporaryDirectory() as folder:
            prefix, source, build = (Path(folder, name) for name in ("prefix", "lbm", "build"))
            shutil.copytree(SOURCE, source)
            self.succeed(cmake, "--install", os.environ["GPUFERRY_BUILD"], "--prefix", prefix)
            self.succeed(cmake, "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
            self.succeed(cmake, "--build", build)
            for devices in ("host,host", "cuda:0,cuda:1"):
                arguments = f"{SMALL} --devices {devices}"
                expected = attempt(arguments)
                with self.subTest(devices):
                    if "no CUDA kernels" in expected.stderr:
                        self.skipTest("this build has no CUDA kernels")
                    output = self.succeed(build / "lbm", *arguments.split())
                    self.assertEqual(value(output, "checksum"), value(expected.stdout, "checksum"))


if __name__ == "__main__":
    unittest.main()
