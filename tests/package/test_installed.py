"""gpuferry as a user gets it: installed, with the tree that it was built from out of reach."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = os.environ.get("GPUFERRY_BUILD", ROOT / "build")
README = (ROOT / "README.md").read_text()


def run(*command, cwd=None, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    environment.pop("PYTHONPATH", None)
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr if "GPUFERRY_LOG" in variables else done.stdout


def example(language):
    return re.search(f"```{language}\n(.*?)```", README, re.DOTALL).group(1)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after installing, so that no absolute path can work."""
    first = tmp_path_factory.mktemp("first")
    run("cmake", "--install", BUILD, "--prefix", first)
    return first.rename(first.with_name("moved"))


def check_c_example(program, **variables):
    log = run(program, "cuda:0", "opencl:0", GPUFERRY_LOG="summary", **variables)
    assert re.search(r"cuda:0 -> opencl:0 +staged +1 copy", log)
    assert "hello" in log


def check_tool(tool):
    ends = ["--from", "cuda:0", "--to", "cuda:1", "--json"]
    (result,) = json.loads(run(tool, "bench", *ends, "--sizes", "64K", "--route", "peer"))[
        "results"
    ]
    assert (result["route"], result["verified"]) == ("peer", True)  # so the helper was found
    checks = json.loads(run(tool, "doctor", *ends))["checks"]
    assert {"peer", "staged"} <= {each["route"] for each in checks if each["status"] == "ok"}


def test_the_readmes_c_example_through_pkg_config(prefix, tmp_path):
    (tmp_path / "example.c").write_text(example("c"))
    folder = next(prefix.glob("**/pkgconfig"))
    flags = run("pkg-config", "--cflags", "--libs", "gpuferry", PKG_CONFIG_PATH=folder)
    rpath = f"-Wl,-rpath,{folder.parent}"
    run("cc", "-Wall", "-Werror", "example.c", *shlex.split(flags), rpath, cwd=tmp_path)
    check_c_example(tmp_path / "a.out")


def test_the_readmes_c_example_through_find_package(prefix, tmp_path):
    (tmp_path / "example.c").write_text(example("c"))
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(example C)\n"
        "find_package(gpuferry 0.1 REQUIRED)\nadd_executable(example example.c)\n"
        "target_link_libraries(example gpuferry::gpuferry)\n"
    )
    run("cmake", ".", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", ".", cwd=tmp_path)
    check_c_example(tmp_path / "example")


def test_the_installed_tool_and_its_parts(prefix):
    check_tool(prefix / "bin" / "gpuferry")
    assert (prefix / "lib" / "gpuferry" / "libgpuferry-trace.so").exists()
    page = (prefix / "share" / "man" / "man1" / "gpuferry.1").read_text()
    commands = re.findall(r"^  (\w+) ", run(prefix / "bin" / "gpuferry", "--help"), re.MULTILINE)
    assert len(commands) >= 7
    assert [name for name in commands if not re.search(rf'\.B[RI]? "?{name}\b', page)] == []


def test_pip_installs_from_a_git_url(tmp_path):
    """It builds a wheel on the way, from a clone that it then deletes."""
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps"]
    run(*pip, "--target", site, f"git+file://{ROOT}", CMAKE_BUILD_PARALLEL_LEVEL=os.cpu_count())

    def python(program):
        return [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(site)!r})\n{program}"]

    assert "hello" in run(*python(example("python")), cwd=tmp_path)
    tool = tmp_path / "gpuferry"
    script = (site / "bin" / "gpuferry").read_text()
    tool.write_text(f'#!/bin/sh\nexec {shlex.join(python(script))} "$@"\n')
    tool.chmod(0o755)
    check_tool(tool)
    ignored = "grep", "SigIgn", "/proc/self/status"
    mask = int(run(tool, "trace", "--", *ignored).split()[1], 16)
    assert not mask & (1 << signal.SIGPIPE - 1 | 1 << signal.SIGXFSZ - 1)
