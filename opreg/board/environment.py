"""What is installed around opreg, whether the parts suit each other, and how to mend them."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from opreg.board.chips import UnknownChip, chip
from opreg.board.devices import attached_boards
from opreg.board.finding import Finding

# The releases that the vendors pair with each other, and on whose private names the CPU routes lean.
CANN = "8.5"
PINNED = {"triton-ascend": "3.2.0", "ascendnpu-ir": "1.2.0", "pypto": "0.2.0"}
ON_A_BOARD = {"torch_npu": "2.7.1", "numpy": "1.26.4"}
_TEST_TOOLS = {
    "pytest": "`opreg test` needs it",
    "pytest-xdist": "without it `opreg test` uses one core",
    "cmake": "C++ tests need it, unless the system has its own",
    "ninja": "C++ tests need it, unless the system has its own",
}
_PACKAGES = (*_TEST_TOOLS, "torch", "triton", "pybind11", *PINNED, *ON_A_BOARD)

# On x86-64, torch_npu asks for a CPU build of torch, which only PyTorch's own index has.
_CPU_BUILDS = ("--extra-index-url", "https://download.pytorch.org/whl/cpu")
_ASK_FOR_BOARD = "from opreg.board import find_board; print(find_board().name)"


@dataclass(frozen=True)
class Machine:
    python: tuple[int, int]
    packages: Mapping[str, str]  # versions of those that are installed
    boards: int = 0  # as the driver shows them
    cann: str | None = None  # its version, if its environment is set up
    compiler: str | None = None


def this_machine() -> Machine:
    packages = {name: d.version for name in _PACKAGES for d in list(metadata.distributions(name=name))[:1]}
    return Machine(
        sys.version_info[:2],
        packages,
        boards=attached_boards(),
        cann=cann_version(Path(home)) if (home := os.environ.get("ASCEND_HOME_PATH")) else None,
        compiler=shutil.which(os.environ.get("CXX", "c++")),
    )


def cann_version(home: Path) -> str | None:
    for info in sorted(home.glob("*-linux/ascend_toolkit_install.info")):
        if version := re.search(r"^version=(\S+)", info.read_text(errors="replace"), re.MULTILINE):
            return version[1]
    return None


def examine(machine: Machine) -> list[Finding]:
    return [*_host(machine), *_board(machine), *_vendors_packages(machine)]


def examine_chip() -> Finding:
    """Ask torch_npu in a process of its own, since a mismatched CANN can crash it."""
    command = [sys.executable, "-c", _ASK_FOR_BOARD]
    run = subprocess.run(command, env=os.environ | {"OPREG_REQUIRE_NPU": "1"}, capture_output=True, text=True)
    last_line = ["no answer", *(run.stderr if run.returncode else run.stdout).splitlines()][-1]
    if run.returncode:
        return Finding("chip", "unknown", last_line, True)
    try:
        found = chip(last_line)
    except UnknownChip:
        return Finding("chip", last_line, "opreg plans for the 910B, 910_93 and 950 families only", True)
    return Finding(
        "chip", f"{found.name}, {found.vector_cores} vector cores, {found.ub_bytes // 1024} KiB of UB"
    )


def _host(machine: Machine) -> Iterator[Finding]:
    too_new = machine.python > (3, 11)
    yield Finding("Python", "{}.{}".format(*machine.python), "triton-ascend needs Python 3.11" * too_new)
    advice = (
        "" if machine.compiler else "the cpp, pypto and pto-isa backends need one: install g++, or set CXX"
    )
    yield Finding("C++ compiler", machine.compiler or "none", advice)
    torch = machine.packages.get("torch")
    yield Finding("torch", torch or "not installed", "" if torch else "tests need it: pip install torch")
    for name, need in _TEST_TOOLS.items():
        if name not in machine.packages:
            yield Finding(name, "not installed", f"{need}: pip install {name}")


def _board(machine: Machine) -> Iterator[Finding]:
    yield Finding("boards", str(machine.boards or "none: tests take the CPU routes"))
    if machine.cann and not machine.cann.startswith(f"{CANN}."):
        yield Finding("CANN", machine.cann, f"triton-ascend and pypto pair with CANN {CANN}.0", True)
    elif machine.boards and not machine.cann:
        yield Finding("CANN", "not set up", f"install CANN {CANN}.0 and source its set_env.sh", True)
    else:
        yield Finding("CANN", machine.cann or "not set up")

    torch_npu, numpy = machine.packages.get("torch_npu"), machine.packages.get("numpy", "not installed")
    wanted = [f"{name}=={version}" for name, version in ON_A_BOARD.items()]
    if torch_npu and not machine.cann:
        advice = "without CANN it breaks `import torch`: source set_env.sh, or pip uninstall torch_npu"
        yield Finding("torch_npu", torch_npu, advice, True)
    elif torch_npu and _release(torch_npu) != _release(machine.packages.get("torch", "")):
        yield Finding("torch_npu", torch_npu, f"it needs torch {_release(torch_npu)}", True)
    elif machine.boards and not torch_npu:
        install = ("install", *wanted, *_CPU_BUILDS * (platform.machine() == "x86_64"))
        yield Finding(
            "torch_npu", "not installed", "the board needs it", True, (install,) * bool(machine.cann)
        )
    else:
        yield Finding("torch_npu", torch_npu or "not installed")
    if torch_npu and machine.cann and not numpy.startswith("1."):
        yield Finding("numpy", numpy, f"CANN {CANN} pairs with NumPy 1", True, (("install", wanted[1]),))
    else:
        yield Finding("numpy", numpy)


def _vendors_packages(machine: Machine) -> Iterator[Finding]:
    for name, pinned in PINNED.items():
        version = machine.packages.get(name)
        if version is None:
            yield Finding(name, "not installed", f"to test its backend: pip install {name}=={pinned}")
        elif _release(version) != pinned:
            yield Finding(name, version, f"the CPU routes need {pinned}: pip install {name}=={pinned}")
        else:
            yield Finding(name, version)

    triton, ascend = machine.packages.get("triton"), machine.packages.get("triton-ascend")
    if triton and ascend:
        # Removing either one takes files of the other with it, so both go and one comes back.
        pip = (("uninstall", "-y", "triton", "triton-ascend"), ("install", f"triton-ascend=={ascend}"))
        yield Finding("triton", triton, "it and triton-ascend overwrite each other's files", True, pip)
    elif triton:
        yield Finding("triton", triton)
    if ascend and "pybind11" not in machine.packages:
        yield Finding(
            "pybind11", "not installed", "triton-ascend imports it", True, (("install", "pybind11"),)
        )


def _release(version: str) -> str:
    """2.7.1, from 2.7.1+cpu or 2.7.1.post2."""
    return ".".join(version.partition("+")[0].split(".")[:3])
