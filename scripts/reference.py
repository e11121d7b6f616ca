#!/usr/bin/env python3
"""Writes docs/reference.md from the public headers, as Doxygen reads them.

With --check it only fails if that page is out of date. Either way it fails on a function or type
that has no comment, and on a function that is in no group and so would be on no page.
"""

import os
import re
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, parse

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "reference.md"
WIDTH = 100
INTRODUCTION = """\
# API reference

<!-- Made from include/ by `make docs`. Edit the headers, not this page. -->

Every public function and type. The same text is installed as man pages, such as `man ferry_copy`.
[The tutorial](tutorial.md) and [Buffers and copies](api.md) show how the parts fit.
"""


def inline(node: Element) -> str:
    text = (node.text or "") + "".join(inline(child) + (child.tail or "") for child in node)
    if node.tag == "computeroutput":
        return f"`{''.join(node.itertext())}`"
    if node.tag == "ref" and text.endswith("()"):
        return f"[`{text}`](#{text.removesuffix('()')})"
    return text


def description(node: Element) -> str:
    paragraphs = node.findall("briefdescription/para") + node.findall("detaileddescription/para")
    return "\n\n".join(" ".join(inline(each).split()) for each in paragraphs)


def field(node: Element, tag: str) -> str:
    return "".join("".join(each.itertext()) for each in node.findall(tag))


def declaration(member: Element) -> str:
    head = f"{field(member, 'type')} {field(member, 'name')}".replace("* ", "*")
    return head + field(member, "argsstring")


def prototype(function: Element) -> str:
    """Wraps between parameters only, aligned after the opening parenthesis."""
    whole = declaration(function) + ";"
    unbreakable = re.sub(r"(?<!,) ", "\0", whole)
    indent = " " * (whole.index("(") + 1)
    return textwrap.fill(unbreakable, WIDTH, subsequent_indent=indent).replace("\0", " ")


def table(heading: str, rows: list[tuple[str, Element]]) -> str:
    cells = [(code, " ".join(description(node).split())) for code, node in rows]
    lines = [f"| `{code}` | {text} |" for code, text in cells]
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *lines])


def entry(name: str, node: Element, *parts: str) -> str:
    if not description(node):
        sys.exit(f"{name} has no /** comment */ in its header")
    return "\n\n".join([f"### {name}", description(node), *parts])


def members(group: Element, kind: str) -> list[Element]:
    return group.findall(f"sectiondef/memberdef[@kind='{kind}']")


def entries(group: Element, folder: Path) -> Iterator[str]:
    for function in members(group, "function"):
        name = field(function, "name")
        yield entry(name, function, f"```c\n{prototype(function)}\n```")
    for typedef in members(group, "typedef"):
        yield entry(field(typedef, "name"), typedef, f"```c\ntypedef {declaration(typedef)};\n```")
    for inner in group.findall("innerclass"):
        struct = compound(folder, inner.attrib["refid"])
        rows = [(declaration(each), each) for each in members(struct, "variable")]
        yield entry(field(struct, "compoundname"), struct, table("Field", rows))
    for enum in members(group, "enum"):
        rows = [(field(each, "name"), each) for each in enum.findall("enumvalue")]
        yield entry(field(enum, "name"), enum, table("Value", rows))
    if macros := members(group, "define"):
        yield table("Macro", [(field(each, "name"), each) for each in macros])


def compound(folder: Path, identifier: str) -> Element:
    return parse(folder / f"{identifier}.xml").getroot()[0]


def render(folder: Path) -> str:
    index = parse(folder / "index.xml").getroot()
    for function in index.findall("compound[@kind='file']/member[@kind='function']"):
        if not function.attrib["refid"].startswith("group__"):
            sys.exit(f"{field(function, 'name')} is outside every @defgroup")

    contents, sections = ["| Topic | Header | Functions |", "|---|---|---|"], []
    groups = [compound(folder, each.attrib["refid"]) for each in index.findall("*[@kind='group']")]
    for group in groups:
        title = field(group, "title")
        header = group.findall(".//location")[0].attrib["file"].rpartition("/")[2]
        header = header if header == "gpuferry.h" else f"gpuferry/{header}"
        names = [field(each, "name") for each in members(group, "function")]
        links = ", ".join(f"[`{name}`](#{name})" for name in names)
        anchor = title.lower().replace(" ", "-")
        contents.append(f"| [{title}](#{anchor}) | `{header}` | {links} |")
        sections += [f"## {title}", description(group), *entries(group, folder)]
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(contents), *filter(None, sections)]) + "\n"


def main() -> None:
    with tempfile.TemporaryDirectory() as output:
        settings = (ROOT / "docs" / "Doxyfile").read_text() + "WARN_AS_ERROR = YES\n"
        environment = {**os.environ, "FERRY_DOXYGEN_OUTPUT": output}
        subprocess.run(
            ["doxygen", "-"], input=settings, text=True, cwd=ROOT, env=environment, check=True
        )
        page = render(Path(output, "xml"))
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page)
    elif PAGE.read_text() != page:
        sys.exit("docs/reference.md is out of date: run `make docs`")


if __name__ == "__main__":
    main()
