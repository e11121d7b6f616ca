#!/usr/bin/env python3
"""Usage: check_skips.py BUILD [PATTERN...]

Fails if the last CTest run in BUILD skipped anything that neither tests/allowed-skips.txt nor a
PATTERN allows. It sees whole tests that were skipped, and the cases within those that passed.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ALLOWED = Path(__file__).resolve().parents[1] / "tests" / "allowed-skips.txt"
TEST = re.compile(r"^\d+/\d+ Test: (\S+)$")
SKIPS = [
    re.compile(r"^(skipped as a whole)$"),  # tests/with-empty-cache, on exit status 77
    re.compile(r"^\[  SKIPPED \] (\w+)$"),  # cmocka
    re.compile(r"^SKIPPED \[\d+\] \S+ (.*)$"),  # pytest -rs
    re.compile(r"^OK \(.*(skipped=\d+).*\)$"),  # unittest
]


def skips(log: str) -> Iterator[str]:
    test = ""
    for line in log.splitlines():
        if match := TEST.match(line):
            test = match[1]
        yield from (f"{test}: {match[1]}" for each in SKIPS if (match := each.match(line)))


def main(build: str, *patterns: str) -> None:
    log = Path(build, "Testing", "Temporary", "LastTest.log").read_text(errors="replace")
    if not any(TEST.match(line) for line in log.splitlines()):
        sys.exit(f"CTest's last run in {build} had no tests")
    listed = [line for line in ALLOWED.read_text().splitlines() if line and line[0] != "#"]
    allowed = re.compile("|".join([*listed, *patterns]))
    if unexpected := sorted({each for each in skips(log) if not allowed.fullmatch(each)}):
        sys.exit("\n  ".join(["These were skipped, though they could have run:", *unexpected]))


if __name__ == "__main__":
    main(*sys.argv[1:])
