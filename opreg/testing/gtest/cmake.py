"""Build a CMake project with Ninja in a cached folder, and run its gtests with CTest."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from opreg.backend import Report
from opreg.building import run_build
from opreg.cache import cache_root, cached_folder, digest
from opreg.errors import ToolchainError
from opreg.testing.gtest import staleness
from opreg.testing.tiers import tier

INCLUDE = Path(__file__).parent
SECONDS_PER_TEST = {"quick": 900, "full": 9000}  # a router's full tier takes minutes in a simulator
FAILURES_EXPLAINED = 3

Status = Literal["passed", "failed", "skipped"]
_STATUS: dict[str, Status] = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
_GTEST = re.compile(r"^\[ RUN +\] (\S+)\n(.*?)(?:\[ +(OK|FAILED|SKIPPED) +\] \1\b|\Z)", re.M | re.S)


class BuildError(ToolchainError):
    """CMake or the compiler failed. The message ends with what it printed."""


@dataclass(frozen=True)
class Outcome:
    """One gtest, `Suite.case`, of the CTest test `test`. A test that ran no gtest stands for itself."""

    test: str
    case: str
    status: Status
    output: str


@dataclass(frozen=True)
class Build:
    """A configured build folder. Case data lies in `folder`, and tests run in `folder`/bin."""

    folder: Path

    def compile(self, targets: Sequence[str] = ()) -> None:
        staleness.remove_stale_objects(self.folder, self._sources_by_object())
        try:
            _cmake("--build", self.folder, "--parallel", jobs(), "--", *targets)
        finally:
            staleness.record_new_sources(self.folder, self._sources_by_object())

    def _sources_by_object(self) -> dict[Path, list[str]]:
        return staleness.sources_by_object(self.folder, _run("ninja", "-C", self.folder, "-t", "deps").stdout)

    def test(self, names: Sequence[str], boards: Sequence[int] = ()) -> list[Outcome]:
        """Run the CTest tests with these names. One that asks for a board gets one of `boards` to itself."""
        listed, results = self.folder / "selected.txt", self.folder / "report.xml"
        listed.write_text("".join(f"{name}\n" for name in names))
        results.unlink(missing_ok=True)
        resources = self.folder / "resources.json"
        offered = {"boards": [{"id": str(board)} for board in boards]}
        resources.write_text(json.dumps({"version": {"major": 1, "minor": 0}, "local": [offered]}))
        finished = _run(
            *("ctest", "--test-dir", self.folder, "--tests-from-file", listed, "--output-junit", results),
            *("--parallel", jobs(), "--timeout", SECONDS_PER_TEST[tier()]),
            *("--resource-spec-file", resources),
            *("--test-output-size-passed", 2**30, "--test-output-size-failed", 2**30),
        )
        if not results.exists():
            raise BuildError(f"ctest failed:\n{finished.stdout}")
        ran = {test.attrib["name"]: test for test in ElementTree.parse(results).iter("testcase")}
        if missing := [name for name in names if name not in ran]:
            raise BuildError(f"{self.folder} has no test called {', '.join(missing)}")
        return [outcome for name in names for outcome in _outcomes(name, ran[name])]


@contextmanager
def configured(
    source: Path,
    options: Mapping[str, str | Path] | None = None,
    folder: Path | None = None,
    compiler: str | None = None,
) -> Iterator[Build]:
    """Configure `source` with these -D options, and hold its build folder against other processes.

    The project can `find_package(GTest)`, and finds opreg_gtest.h in `OPREG_GTEST_INCLUDE`. Without `folder`
    it is built in the cache, so that only what has changed is ever compiled again. `compiler` stands in for
    the one that `CXX` names.
    """
    from filelock import FileLock  # slow to import, and `gen` has no need of it

    chosen = {"CMAKE_CXX_COMPILER": compiler} if compiler else {}
    googletest = cached_folder("googletest", _key(*chosen.values()), partial(_install_googletest, chosen))
    defines = {"CMAKE_PREFIX_PATH": googletest, "OPREG_GTEST_INCLUDE": INCLUDE, **chosen, **(options or {})}
    if folder is None:
        _remove_orphans(cache_root() / "cmake")
        folder = cache_root() / "cmake" / f"{source.name}-{_key(source.resolve(), defines)}"
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "source").is_symlink():
            (folder / "source").symlink_to(source.resolve())
        _configure(source, folder, defines)
        yield Build(folder)


def report(outcomes: Iterable[Outcome], place: str) -> Report:
    """Count the outcomes, and print the first few failures of each test."""
    counted, failures = Report(), Counter[str]()
    for outcome in outcomes:
        if outcome.status == "passed":
            counted.passed[place] += 1
        elif outcome.status == "skipped":
            counted.not_run[outcome.output.rpartition("\n")[2]] += 1
        else:
            failures[outcome.test] += 1
            details = f"\n{outcome.output}\n" if failures[outcome.test] <= FAILURES_EXPLAINED else ""
            print(f"FAILED {outcome.case}{details}")
    counted.failed = failures.total()
    return counted


def _install_googletest(defines: Mapping[str, str], prefix: Path) -> None:
    """Leaves `prefix` empty where the system has its own."""
    work = prefix / "build"
    _configure(INCLUDE / "googletest", work, {"CMAKE_INSTALL_LIBDIR": "lib", **defines})
    Build(work).compile()
    _cmake("--install", work, "--prefix", prefix)
    shutil.rmtree(work)


def _remove_orphans(builds: Path) -> None:
    """A build folder takes hundreds of megabytes, and is of no use once its sources are gone."""
    for folder in builds.glob("*"):
        if (folder / "source").is_symlink() and not (folder / "source").exists():
            shutil.rmtree(folder, ignore_errors=True)


def _outcomes(name: str, test: ElementTree.Element) -> list[Outcome]:
    printed = test.findtext("system-out", "")
    outcomes = [
        Outcome(name, case, _STATUS[status], output.strip())
        if status
        else Outcome(name, case, "failed", f"{output}The program crashed or hung here.")
        for case, output, status in _GTEST.findall(printed)
    ]
    passed = test.get("status") == "run"
    if not outcomes or not (passed or any(outcome.status == "failed" for outcome in outcomes)):
        outcomes.append(Outcome(name, name, "passed" if passed else "failed", printed[-4000:]))
    return outcomes


def _key(*inputs: object) -> str:
    return digest(repr((inputs, os.environ.get("CXX"), os.environ.get("CXXFLAGS"))))


def _configure(source: Path, folder: Path, defines: Mapping[str, str | Path]) -> None:
    options = [
        f"-D{name}={value}" for name, value in {"CMAKE_MAKE_PROGRAM": _tool("ninja"), **defines}.items()
    ]
    _cmake("-S", source, "-B", folder, "-G", "Ninja", "--no-warn-unused-cli", *options)


def jobs() -> int:
    return int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or os.cpu_count() or 1)


def _tool(name: str) -> str:
    """Prefer the one that was installed with opreg, even where its environment is not activated."""
    found = shutil.which(name, path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if found is None:
        raise BuildError(f"{name} was not found; run `{sys.executable} -m pip install cmake ninja`")
    return found


def _run(tool: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    command = [_tool(tool), *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def _cmake(*arguments: object) -> None:
    finished = run_build([_tool("cmake"), *map(str, arguments)], "with CMake")
    if finished.returncode:
        raise BuildError(f"cmake {' '.join(map(str, arguments))} failed:\n{finished.stdout[-8000:]}")
