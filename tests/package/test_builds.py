"""Building on a machine that lacks some dependencies, or has them in a private prefix."""

import os
import re
import shutil
import sys
from pathlib import Path

from shell import ROOT, attempt, run

NO_PTX_COMPILER = ["-DFERRY_CLANG=false", "-DFERRY_NVCC=false"]


def test_everything_missing_is_named_at_once(tmp_path: Path) -> None:
    configure = ["cmake", "-S", ROOT, "-B", tmp_path, "-DFERRY_TESTS=OFF", *NO_PTX_COMPILER]
    done = attempt(*configure, PKG_CONFIG_LIBDIR=tmp_path, PKG_CONFIG_PATH="")
    assert done.returncode != 0
    (packages,) = re.findall(r"sudo apt-get install (.*)", done.stderr)
    libraries = {"libjansson-dev", "libhwloc-dev", "libexpat1-dev", "libsqlite3-dev", "zlib1g-dev"}
    assert set(packages.split()) == {"clang", *libraries}
    assert "-DFERRY_CUDA_KERNELS=OFF" in done.stderr and "-DFERRY_TOOL=OFF" in done.stderr


def private_jansson(prefix: Path) -> Path:
    """A copy of the system's Jansson. Gives a pkg-config folder that has nothing else."""
    libdir, includedir = (
        run("pkg-config", f"--variable={name}", "jansson").strip()
        for name in ("libdir", "includedir")
    )
    folder = prefix / "lib" / "pkgconfig"
    folder.mkdir(parents=True)
    for library in Path(libdir).glob("libjansson.so*"):
        shutil.copy(library, folder.parent)
    (folder / "jansson.pc").write_text(
        "Name: Jansson\nDescription: a copy\nVersion: 2.14\n"
        f"Libs: -L{folder.parent} -ljansson\nCflags: -I{includedir}\n"
    )
    return folder


def test_the_library_alone_with_a_private_jansson_and_no_ucx_or_kernels(tmp_path: Path) -> None:
    build, prefix, private = tmp_path / "build", tmp_path / "prefix", tmp_path / "private"
    flags = ["-DFERRY_UCX=OFF", "-DFERRY_CUDA_KERNELS=OFF", "-DFERRY_WERROR=ON", *NO_PTX_COMPILER]
    flags += ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_INSTALL_LIBDIR=lib"]
    make = ["make", "library", f"BUILD={build}", f"CMAKE_FLAGS={' '.join(flags)}"]
    run(*make, cwd=ROOT, PKG_CONFIG_LIBDIR=private_jansson(private), MAKEFLAGS="")
    run("cmake", "--install", build, "--prefix", prefix)
    assert not (prefix / "bin").exists()
    for binary in "libgpuferry.so", "gpuferry/gpuferry-probe":
        assert f"{private}/lib/libjansson.so" in run("ldd", prefix / "lib" / binary)

    link = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lgpuferry"]
    run("cc", ROOT / "examples" / "copy.c", *link, cwd=tmp_path)
    assert "route" in run(tmp_path / "a.out")

    two_ranks = Path(__file__).with_name("ranks_over_net.py")
    search = os.pathsep.join([str(prefix / "lib"), os.environ.get("LD_LIBRARY_PATH", "")])
    said = run(sys.executable, "-B", two_ranks, ROOT / "python", LD_LIBRARY_PATH=search)
    assert said.count("built without UCX") == 2
