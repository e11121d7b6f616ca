"""The exports and the manual against the sources, and the checks that guard the tree."""

import re
import sys
from pathlib import Path

import pytest
from shell import BUILD, ROOT, attempt, run

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("[et]*/**/README.md")]


def declared_functions() -> set[str]:
    text = "".join(path.read_text() for path in ROOT.glob("include/**/*.h"))
    return set(re.findall(r"^(?!static|typedef)\w[\w ]* \*?(ferry_\w+)\(", text, re.MULTILINE))


def exports() -> dict[str, str]:
    """Each symbol that the library defines, with its version node."""
    listing = run("nm", "-D", "--defined-only", "--with-symbol-versions", BUILD / "libgpuferry.so")
    symbols = [line.split()[2] for line in listing.splitlines() if line.split()[1] != "A"]
    return {name: node for name, _, node in (each.partition("@@") for each in symbols)}


def test_the_exports_are_what_the_headers_declare() -> None:
    assert set(exports()) == declared_functions()


def test_the_first_version_node_holds_the_first_release_and_no_more() -> None:
    stored = (ROOT / "abi" / "libgpuferry.abi").read_text()
    released = set(re.findall(r"<elf-symbol name='(\w+)' version='GPUFERRY_0\.1'", stored))
    first = {name for name, node in exports().items() if node == "GPUFERRY_0.1"}
    assert first == released & declared_functions()


def test_every_function_is_in_the_reference() -> None:
    headings = re.findall(r"^### (\w+)", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    assert declared_functions() - set(headings) == set()


def test_every_setting_is_on_the_settings_page() -> None:
    page = (ROOT / "docs" / "settings.md").read_text()
    code = "".join(path.read_text() for path in ROOT.glob("src/**/*.c"))
    variables = re.findall(r'"(GPUFERRY_\w+)"', code)
    options = re.findall(r"option\((FERRY_\w+)", (ROOT / "CMakeLists.txt").read_text())
    assert variables and options
    assert [name for name in variables + options if f"`{name}`" not in page] == []


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_the_manuals_links_lead_somewhere() -> None:
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert broken == []


@pytest.mark.parametrize(
    ("source", "header", "spelling", "allowed"),
    [
        ("src/api/a.c", "src/base/b.h", '"base/b.h"', True),
        ("src/base/a.c", "src/api/b.h", '"api/b.h"', False),
        ("src/base/a.c", "src/api/b.h", '"../api/b.h"', False),
        ("src/base/a.c", "tool/cmd/b.h", "<tool/cmd/b.h>", False),
        ("tool/bench/a.c", "tool/report/b.h", '"tool/report/b.h"', False),
        ("examples/a.c", "include/b.h", "<b.h>", True),
        ("examples/a.c", "src/base/b.h", '"base/b.h"', False),
        ("src/unlisted/a.c", "include/b.h", "<b.h>", False),
    ],
)
def test_the_layer_check(
    tmp_path: Path, source: str, header: str, spelling: str, allowed: bool
) -> None:
    for name, text in (source, f"#include {spelling}\n"), (header, ""):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    done = attempt(sys.executable, ROOT / "scripts" / "check_layers.py", tmp_path)
    assert (done.returncode == 0, source in done.stderr) == (allowed, not allowed)


@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        ("[       OK ] a_case", True),
        ("SKIPPED [9] tests/python/conftest.py:12: cupy: no real CUDA driver", True),
        ("SKIPPED [1] tests/python/test_tensors.py:11: could not import 'torch'", False),
        ("[  SKIPPED ] a_case", False),
        ("OK (skipped=2)", False),
        ("skipped as a whole", False),
    ],
)
def test_the_skip_check(tmp_path: Path, line: str, allowed: bool) -> None:
    log = tmp_path / "Testing" / "Temporary" / "LastTest.log"
    log.parent.mkdir(parents=True)
    log.write_text(f"1/1 Test: python\nOutput:\n{line}\n<end of output>\n")
    done = attempt(sys.executable, ROOT / "scripts" / "check_skips.py", tmp_path)
    assert (done.returncode == 0, "python: " in done.stderr) == (allowed, not allowed)
