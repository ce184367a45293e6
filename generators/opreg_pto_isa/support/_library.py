"""Builds an op's kernels with CMake, once for each version of their sources, and loads them."""

import ctypes
import hashlib
import importlib
import importlib.util
import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from . import _headers


def simulator_compiler() -> str | None:
    """It has a variable of its own, since PyTorch may not load what a newer compiler builds for others."""
    return os.environ.get("OPREG_PTO_CXX") or None


def load(folder: Path, arch: str | None) -> ctypes.CDLL:
    """`arch` is a2a3 or a5 for a board, and None for the simulator."""
    include = _include()
    options = [f"-DPTO_ISA_INCLUDE={include}", "-DBUILD_TESTING=OFF"]
    if arch:
        options += ["-DRUN_MODE=npu", f"-DARCH={arch}"]
    elif compiler := simulator_compiler():
        options.append(f"-DCMAKE_CXX_COMPILER={compiler}")
    common = [path.read_bytes() for path in sorted((folder.parent / "_common").iterdir())]
    tools = [os.environ.get(name) for name in ("CXX", "CXXFLAGS", "ASCEND_HOME_PATH")]
    headers = [(path.name, path.stat().st_mtime_ns) for path in sorted(include.glob("pto/**/*.hpp"))]
    shared = _digest(options, tools, headers, common)
    own = _digest(shared, (folder / f"{folder.name}_kernel.cpp").read_bytes())
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("OPREG_CACHE") or caches / "opreg").absolute() / "pto-isa-libraries"
    library = cache / f"{folder.name}-{own}" / f"lib{folder.name}_kernel.so"
    options += [f"-DTEST_CASES={folder.name}", f"-DPRECOMPILED={cache / shared}"]
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as build:
            _cmake("-S", str(folder.parent), "-B", build, *options)
            _cmake("--build", build)
            # The cube cores' library comes first, since the op's own needs it.
            for built in sorted(Path(build, "lib").glob("*.so")):
                built.replace(library.parent / built.name)
    return ctypes.CDLL(str(library))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _include() -> Path:
    if own := _headers.installed():
        return own.include
    if importlib.util.find_spec("opreg_pto_isa"):
        return Path(importlib.import_module("opreg_pto_isa.headers").find().include)
    raise RuntimeError(
        f"set PTO_ISA_PATH to a checkout of hw-native-sys/pto-isa from {_headers.OLDEST} or later"
    )


def _cmake(*arguments: str) -> None:
    # Tools that pip installed are found even where their environment is not activated.
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    cmake = shutil.which("cmake", path=path)
    if not cmake or not shutil.which("ninja", path=path):
        raise RuntimeError("PTO-ISA's kernels are built with CMake and Ninja; run `pip install cmake ninja`")
    environment = {**os.environ, "PATH": path, "CMAKE_GENERATOR": "Ninja"}
    done = subprocess.run([cmake, *arguments], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"the kernels did not build:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
