"""Starts ranks with the launcher that GPUFERRY_MPIRUN names."""

import os
import subprocess
import tempfile
import unittest


class LaunchTest(unittest.TestCase):
    def launch(self, ranks, *command, exit_code=0, **environment):
        if "FAKE_CUDA_FAULTS" in environment:  # its verdicts are for this run alone
            environment["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=os.environ["XDG_CACHE_HOME"])
        done = subprocess.run(
            [os.environ["GPUFERRY_MPIRUN"], "-n", str(ranks), *command],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env={**os.environ, **environment},
            timeout=400,
            check=False,
        )
        self.assertEqual(done.returncode, exit_code, done.stdout + done.stderr)
        return done
