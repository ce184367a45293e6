"""What is installed around opreg, whether the parts suit each other, and how to mend them."""

import base64
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from opreg.board import versions
from opreg.board.chips import CHIPS, UnknownChip, family_of
from opreg.board.devices import attached_boards
from opreg.board.finding import Finding
from opreg.board.versions import PINNED, release

_TEST_TOOLS = {
    "pytest": "`opreg test` needs it",
    "pytest-xdist": "without it `opreg test` uses one core",
    "cmake": "C++ tests need it, unless the system has its own",
    "ninja": "C++ tests need it, unless the system has its own",
}
_NEEDED_PROGRAMS = {
    "bisheng": "no backend builds a kernel without it: source CANN's set_env.sh",
    "bishengir-compile": "triton-ascend compiles kernels with it: source CANN's set_env.sh",
    "g++": "triton-ascend compiles its launchers with it, or with clang++: install one, or name one in CC",
}
_PACKAGES = (*_TEST_TOOLS, "torch", "triton", "pybind11", "torch_npu", "numpy", *PINNED, *versions.UNDECLARED)

# On x86-64, torch_npu asks for a CPU build of torch, which only PyTorch's own index has.
_CPU_BUILDS = ("--extra-index-url", "https://download.pytorch.org/whl/cpu")
_TRITON_S_COMPILER = "triton/compiler/compiler.py"  # both Tritons have it, and theirs differ
# From 3.2.1 on, triton-ascend takes this one before any on PATH.
_TRITON_S_BISHENGIR = "triton/backends/ascend/bishengir/bin/bishengir-compile"
_PATIENCE = 120  # seconds for a board to give its name
_ASK_FOR_BOARD = "from opreg.board import find_board; print(f'<board {find_board().name}>')"


@dataclass(frozen=True)
class Machine:
    python: tuple[int, int]
    packages: Mapping[str, str]  # versions of those that are installed
    boards: int = 0  # as the driver shows them
    cann: str | None = None  # its version, if its environment is set up
    compiler: str | None = None
    is_triton_mixed: bool = False  # triton-ascend's folder has other files than it should
    has_cuda_torch: bool = False
    has_python_headers: bool = True
    missing_programs: Collection[str] = ()  # of those that build a board's kernels


def this_machine() -> Machine:
    packages = {name: d.version for name in _PACKAGES for d in list(metadata.distributions(name=name))[:1]}
    return Machine(
        sys.version_info[:2],
        packages,
        boards=attached_boards(),
        cann=cann_version(Path(home)) if (home := os.environ.get("ASCEND_HOME_PATH")) else None,
        compiler=shutil.which(os.environ.get("CXX", "c++")),
        is_triton_mixed="triton-ascend" in packages and _is_triton_mixed("triton" in packages),
        has_cuda_torch="torch" in packages and _has_file("torch", "torch/lib/libtorch_cuda.so"),
        has_python_headers=Path(sysconfig.get_path("include"), "Python.h").is_file(),
        missing_programs=_missing_programs("triton-ascend" in packages),
    )


def _missing_programs(has_triton: bool) -> list[str]:
    """Every backend runs `bisheng` from PATH. The others are Triton's, and are sought as it seeks them."""
    missing = [] if shutil.which("bisheng") else ["bisheng"]
    if not has_triton:
        return missing
    if not _has_file("triton-ascend", _TRITON_S_BISHENGIR) and not shutil.which("bishengir-compile"):
        missing.append("bishengir-compile")
    if not ("CC" in os.environ or shutil.which("clang++") or shutil.which("g++")):
        missing.append("g++")
    return missing


def _has_file(package: str, path: str) -> bool:
    return Path(str(metadata.distribution(package).locate_file(path))).exists()


def _is_triton_mixed(has_upstream: bool) -> bool:
    """From 3.2.1 on, triton-ascend depends on an upstream Triton and is made to be installed over it.

    3.2.0 is not: it loads every backend in its folder, and fails on those that upstream's leaves there.
    """
    needs = {re.split(r"[^\w.-]", line)[0] for line in metadata.requires("triton-ascend") or ()}
    if has_upstream and "triton" not in needs:
        return True
    return not _is_intact("triton-ascend", _TRITON_S_COMPILER)


def _is_intact(package: str, path: str) -> bool:
    for file in metadata.files(package) or ():
        if file.as_posix() == path and file.hash:
            if not Path(file.locate()).is_file():
                return False
            found = hashlib.new(file.hash.mode, file.read_binary()).digest()
            return base64.urlsafe_b64encode(found).decode().rstrip("=") == file.hash.value
    return True


def cann_version(home: Path) -> str | None:
    for info in sorted(home.glob("*-linux/ascend_*_install.info"), key=lambda p: "toolkit" not in p.name):
        if version := re.search(r"^version=(\S+)", info.read_text(errors="replace"), re.MULTILINE):
            return version[1]
    return None


def examine(machine: Machine) -> list[Finding]:
    return [*_host(machine), *_board(machine), *_vendors_packages(machine)]


def examine_chip() -> Finding:
    """Ask torch_npu in a process of its own, since a mismatched CANN can crash it."""
    command, environ = [sys.executable, "-c", _ASK_FOR_BOARD], os.environ | {"OPREG_REQUIRE_NPU": "1"}
    try:
        run = subprocess.run(command, env=environ, capture_output=True, errors="replace", timeout=_PATIENCE)
    except subprocess.TimeoutExpired:
        return Finding("chip", "unknown", f"torch_npu gave no answer in {_PATIENCE} seconds", is_fault=True)
    answer = re.search(r"<board (.+?)>", run.stdout)  # CANN may log there too, up to the process's end
    if run.returncode or not answer:
        return chip_fault(run.stderr)
    return chip_named(answer[1])


def chip_fault(errors: str) -> Finding:
    if unknown := re.search(r"Unsupported soc version: *(\S+)", errors):
        stack = versions.FIRST_WITH_950
        advice = f"torch_npu does not know it; the 950 needs {stack.name} and torch_npu {stack.torch_npu[0]}"
        return Finding("chip", unknown[1], advice, is_fault=True)
    # torch_npu ends each error with a line of codes, after the one that gives the cause.
    lines = [line for line in errors.splitlines() if line.strip() and not line.startswith("[ERROR]")]
    return Finding("chip", "unknown", lines[-1] if lines else "torch_npu crashed", is_fault=True)


def chip_named(name: str) -> Finding:
    try:
        family = family_of(name)
    except UnknownChip:
        return Finding("chip", name, "opreg plans for the 910B, 910_93 and 950 families only", is_fault=True)
    found = CHIPS.get(name)
    if found is None:
        return Finding("chip", name, f"opreg knows its family only; give {family.name} to --soc")
    return Finding(
        "chip", f"{found.name}, {found.vector_cores} vector cores, {found.ub_bytes // 1024} KiB of UB"
    )


def _host(machine: Machine) -> Iterator[Finding]:
    advice = "triton-ascend 3.2.0 needs Python 3.11" if machine.python > (3, 11) else ""
    yield Finding("Python", "{}.{}".format(*machine.python), advice)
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
    yield _cann(machine)
    if machine.boards and machine.cann:
        for program in machine.missing_programs:
            yield Finding(program, "not on PATH", _NEEDED_PROGRAMS[program], is_fault=True)
    yield _torch_npu(machine)
    numpy = machine.packages.get("numpy", "not installed")
    needs = [] if numpy.startswith("1.") else ["NumPy 1"]
    needs += [name for name in versions.UNDECLARED if name not in machine.packages]
    if needs and machine.cann and (machine.boards or "torch_npu" in machine.packages):
        advice, pip = f"CANN and torch_npu need {', '.join(needs)}", ("install", *versions.BOARD_PACKAGES)
        yield Finding("numpy", numpy, advice, is_fault=True, pip=(pip,))
    else:
        yield Finding("numpy", numpy)


def _cann(machine: Machine) -> Finding:
    oldest, newest = versions.STACKS[0], versions.STACKS[-1]
    if not machine.cann:
        advice = f"install {oldest.name} or later, and source its set_env.sh" if machine.boards else ""
        return Finding("CANN", "not set up", advice, is_fault=bool(machine.boards))
    if versions.cann_series(machine.cann) < oldest.cann:
        return Finding(
            "CANN", machine.cann, f"triton-ascend and pypto need {oldest.name} or later", is_fault=True
        )
    if versions.stack_for(machine.cann) is None:
        advice = f"opreg's table ends at {newest.name}, so the versions beside it are not checked"
        return Finding("CANN", machine.cann, advice)
    return Finding("CANN", machine.cann)


def _torch_npu(machine: Machine) -> Finding:
    found, torch = machine.packages.get("torch_npu"), machine.packages.get("torch", "")
    if found and not machine.cann:
        advice = "without CANN it breaks `import torch`: source set_env.sh, or pip uninstall torch_npu"
        return Finding("torch_npu", found, advice, is_fault=True)
    stack = versions.stack_for(machine.cann or "")
    mend = _install_torch_npu(stack.torch_npu_for(torch), machine) if stack else ()
    if not found:
        if machine.boards:
            return Finding("torch_npu", "not installed", "the board needs it", is_fault=True, pip=mend)
        return Finding("torch_npu", "not installed")
    if release(found) != release(torch):
        return Finding("torch_npu", found, f"it needs torch {release(found)}", is_fault=True, pip=mend)
    if machine.has_cuda_torch:
        mend = mend or (("install", f"torch=={release(torch)}+cpu", *_CPU_BUILDS),)
        return Finding("torch_npu", found, "it refuses a CUDA build of torch", is_fault=True, pip=mend)
    if stack is None or found in stack.torch_npu:
        return Finding("torch_npu", found)
    advice = f"{stack.name} pairs with {stack.torch_npu_for(torch)}"
    for_another_cann = [*versions.TORCH_NPU_OF_OLDER_CANN, *(v for s in versions.STACKS for v in s.torch_npu)]
    if found in for_another_cann:
        return Finding("torch_npu", found, advice, is_fault=True, pip=mend)
    return Finding("torch_npu", found, f"opreg's table lacks this one; {advice}")


def _install_torch_npu(version: str, machine: Machine) -> tuple[tuple[str, ...], ...]:
    if machine.has_cuda_torch and release(machine.packages["torch"]) == release(version):
        # pip would keep that build, beside which torch_npu raises at import.
        return (("install", f"torch_npu=={version}", f"torch=={release(version)}+cpu", *_CPU_BUILDS),)
    index = _CPU_BUILDS if platform.machine() == "x86_64" else ()
    return (("install", f"torch_npu=={version}", *index),)


def _vendors_packages(machine: Machine) -> Iterator[Finding]:
    stack = versions.stack_for(machine.cann or "") if machine.boards else None
    for name, pinned in PINNED.items():
        version = machine.packages.get(name)
        if stack and name == "triton-ascend":
            wanted, need = stack.triton_ascend, f"{stack.name} pairs with {stack.triton_ascend}"
        else:
            wanted, need = pinned, f"the CPU routes need {pinned}"
        if version is None:
            yield Finding(name, "not installed", f"to test its backend: pip install {name}=={wanted}")
        elif name == "triton-ascend" and _cannot_launch(release(version), machine):
            yield Finding(name, version, _advice_on_newer_triton(stack or versions.STACKS[-1]), is_fault=True)
        elif release(version) != wanted:
            yield Finding(name, version, f"{need}: pip install {name}=={wanted}")
        else:
            yield Finding(name, version)

    triton, ascend = machine.packages.get("triton"), machine.packages.get("triton-ascend")
    if ascend and machine.is_triton_mixed:
        yield _mixed_triton(triton or "uninstalled", ascend)
    elif triton:
        yield Finding("triton", triton)
    if ascend and "pybind11" not in machine.packages:
        pip_install = (("install", "pybind11"),)
        yield Finding("pybind11", "not installed", "triton-ascend imports it", is_fault=True, pip=pip_install)
    if ascend and machine.boards and not machine.has_python_headers:
        advice = "triton-ascend compiles its launchers with it: install python3.11-dev, or python3-devel"
        yield Finding("Python.h", "not installed", advice, is_fault=True)


def _mixed_triton(triton: str, ascend: str) -> Finding:
    advice = "it shares a folder with triton-ascend, and has broken it"
    requirement = f"triton-ascend=={ascend}"
    pip: tuple[tuple[str, ...], ...]
    if release(ascend) == "3.2.0":
        # Removing either one takes files of the other with it, so both go and one comes back.
        pip = (("uninstall", "-y", "triton", "triton-ascend"), ("install", requirement))
    else:
        # The first brings back the Triton that it lies over. The second removes nothing that it cannot fetch.
        pip = (("install", requirement), ("install", "--force-reinstall", "--no-deps", requirement))
        advice += "\nPyPI lacks this release: set PIP_EXTRA_INDEX_URL to Huawei's package index"
    return Finding("triton", triton, advice, is_fault=True, pip=pip)


def _cannot_launch(triton_ascend: str, machine: Machine) -> bool:
    is_cann_too_new = versions.cann_series(machine.cann or "") >= versions.FIRST_PAST_TRITON_3_2_0.cann
    return triton_ascend == "3.2.0" and is_cann_too_new and machine.boards > 0


def _advice_on_newer_triton(stack: versions.Stack) -> str:
    requirement = f"triton-ascend=={stack.triton_ascend}"
    return (
        f"its driver does not compile against this CANN: install {requirement} from Huawei's package index\n"
        f"for tox, set OPREG_TRITON_ASCEND={requirement}, PIP_EXTRA_INDEX_URL, and OPREG_TORCH to a CPU build"
    )
