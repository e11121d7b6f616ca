"""Runs the gpuferry binary that GPUFERRY_TOOL names."""

import json
import os
import subprocess
import unittest

TOOL = os.environ["GPUFERRY_TOOL"]


class ToolTest(unittest.TestCase):
    def run_tool(self, *arguments, exit_code=0, stdin=b"", **environment):
        done = subprocess.run(
            [TOOL, *arguments],
            input=stdin,
            capture_output=True,
            env={**os.environ, **environment},
            timeout=240,
            check=False,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        self.assertEqual(done.returncode, exit_code, done.stderr)
        return done

    def run_json(self, *arguments, **settings):
        report = json.loads(self.run_tool(*arguments, "--json", **settings).stdout)
        self.assertEqual(report["format"], 1)
        return report

    def assert_refused(self, arguments, cause, **settings):
        done = self.run_tool(*arguments, exit_code=2, **settings)
        self.assertIn(cause, done.stderr)
        return done
