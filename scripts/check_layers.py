#!/usr/bin/env python3
"""Fails on an #include that points up the source tree's order, or sideways within one layer."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the top down. A folder may include itself and the layers below it.
LAYERS = [
    ["bench"],
    ["tool/cmd"],
    ["tool/bench", "tool/report"],
    ["tool/profile"],
    ["tool/model"],
    ["tool/topology"],
    ["tool/common"],
    ["preload"],
    ["src/api"],
    ["src/comm", "src/prepared"],
    ["src/select"],
    ["src/probe"],
    ["src/route"],
    ["src/engine"],
    ["src/plan"],
    ["src/layout"],
    ["src/backend"],
    ["src/kernel"],
    ["src/base"],
    ["include"],
]
DEPTH = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}
# These use gpuferry as an installed library: include/ and their own files only.
USERS = ["examples", "python"]
SUFFIXES = {".c", ".h", ".cu", ".cpp", ".cl"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_of(path: Path) -> str | None:
    return next((each for each in [*DEPTH, *USERS] if path.is_relative_to(each)), None)


def may_include(user: str, used: str | None) -> bool:
    if used in (user, "include"):
        return True
    return user in DEPTH and used in DEPTH and DEPTH[used] > DEPTH[user]


def resolve(root: Path, source: Path, name: str) -> Path | None:
    """The file of this tree that `name` means, or None for a system header."""
    for base in source.parent, Path("include"), Path("src"), Path():
        if (root / base / name).is_file():
            return Path(os.path.normpath(base / name))
    return None


def violations(root: Path) -> Iterator[str]:
    tops = sorted({each.partition("/")[0] for each in [*DEPTH, *USERS]})
    files = [path for top in tops for path in sorted((root / top).rglob("*"))]
    for source in (path.relative_to(root) for path in files if path.suffix in SUFFIXES):
        user = folder_of(source)
        if user is None:
            yield f"{source}: its folder is in no layer; add it to LAYERS in {Path(__file__).name}"
            continue
        for number, line in enumerate((root / source).read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            target = resolve(root, source, match[1]) if match else None
            if target and not may_include(user, folder_of(target)):
                yield f"{source}:{number}: {user}/ may not include {target}"


if __name__ == "__main__":
    tree = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1]
    sys.exit("\n".join(violations(tree)) or None)
