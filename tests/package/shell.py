"""What the tests of this folder share."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("GPUFERRY_BUILD", ROOT / "build"))


def attempt(
    *command: object, cwd: Path | None = None, **variables: object
) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    environment.pop("PYTHONPATH", None)
    words = [str(word) for word in command]
    return subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)


def run(*command: object, cwd: Path | None = None, **variables: object) -> str:
    """The output of a command that must succeed, with its log if it was asked for one."""
    done = attempt(*command, cwd=cwd, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr if "GPUFERRY_LOG" in variables else done.stdout
