"""Time `opreg gen`: one op, and more and more renamed copies of some of the catalogue.

CPU time is summed over the cores and the formatters, so other work on the machine changes it less.
"""

import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from opreg.spec.catalogue import CATALOGUE, spec_files

ONE_SPEC_IN = 22
COPIES = (1, 4, 16)
RUNS_OF_ONE_OP = 10
CHECKOUT = Path(__file__).parents[1]


def cpu_seconds_so_far() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds(folder: Path, *arguments: str) -> tuple[float, float]:
    """Of CPU time, and on the clock."""
    cpu, start = cpu_seconds_so_far(), time.perf_counter()
    command = [sys.executable, "-m", "opreg", "gen", *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return cpu_seconds_so_far() - cpu, time.perf_counter() - start


def seconds_afresh(folder: Path, argument: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as out:
        return seconds(folder, argument, "--out", out)


def show_least(label: str, runs: Sequence[tuple[float, float]]) -> None:
    cpu, clock = map(min, zip(*runs, strict=True))
    print(f"{label}: {cpu:.2f} s of CPU, {clock:.2f} s on the clock", flush=True)


def time_one_op(folder: Path) -> None:
    show_least("prelu", [seconds_afresh(folder, "prelu") for _ in range(RUNS_OF_ONE_OP)])
    checkout = folder / "checkout"
    for name in ("specs", "generated"):
        shutil.copytree(CHECKOUT / name, checkout / name)
    shutil.copy(CHECKOUT / "pyproject.toml", checkout)
    show_least("prelu in a checkout", [seconds(checkout, "prelu") for _ in range(RUNS_OF_ONE_OP)])


def main() -> None:
    specs = sorted(spec_files(CATALOGUE))[::ONE_SPEC_IN]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each run compiles every module again
        os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
        time_one_op(folder)
        (folder / "specs").mkdir()
        for copies in COPIES:
            for spec, name in ((spec, f"{spec.stem}_{copy}") for spec in specs for copy in range(copies)):
                text = re.sub(r"(?m)^name: .*", f"name: {name}", spec.read_text(encoding="utf-8"))
                (folder / "specs" / f"{name}.yaml").write_text(text, encoding="utf-8")
            show_least(f"{copies * len(specs)} specs", [seconds_afresh(folder, "--all")])


if __name__ == "__main__":
    main()
