"""Which `bishengir-compile` to ask: CANN's, a release of ascendnpu-ir, or one that the user names.

They plan memory differently, and a board takes whichever its CANN has. ascendnpu-ir 1.0.0 is the build in
CANN 8.5.0.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from pathlib import Path

from opreg.board import Chip
from opreg.cache import cached_folder
from opreg.errors import ToolchainError

PROGRAM = "bishengir-compile"
# By architecture, oldest first. 1.0.0 has no back end for the 950.
RELEASES = {"a2a3": ("1.0.0", "1.1.0", "1.2.0"), "a5": ("1.1.0", "1.2.0")}


class UnfitCompiler(ToolchainError):
    """There is no such program, or it cannot compile for the chip."""


@dataclass(frozen=True)
class Compiler:
    name: str  # as reports show it
    path: Path
    is_release: bool = False

    @property
    def environment(self) -> dict[str, str]:
        """A release must not hand over to the `hivmc` of some CANN, which is of another version."""
        if not self.is_release:
            return dict(os.environ)
        return {**os.environ, "PATH": str(self.path.parent), "BISHENG_INSTALL_PATH": str(self.path.parent)}

    @property
    def version(self) -> str:
        return _ask(self.path, "--version")

    @property
    def build(self) -> str:
        """What a tuning file calls it: the release, or else the commit from which it was built."""
        if self.is_release:
            return self.name
        commit = re.search(r"\b[0-9a-f]{12}\b", self.version)
        return commit[0] if commit else "unknown"

    @property
    def may_plan_by_chance(self) -> bool:
        """The oldest plans a crowded buffer differently from run to run, and an unknown build may too."""
        return not self.is_release or self.name == "1.0.0"

    def has(self, chip: Chip) -> bool:
        """The oldest accepts the 950's early names, but then plans for a 910B."""
        return chip.family.arch != "a5" or self.knows("Ascend950")

    def knows(self, word: str) -> bool:
        """Whether its help names an option or a chip."""
        return word in _ask(self.path, "--help")


def release(version: str) -> Compiler:
    """The installed package if it has this version, or else a copy that pip puts in opreg's cache."""
    for package in metadata.distributions(name="ascendnpu-ir"):
        if package.version == version:
            folder = Path(str(package.locate_file("")))
            break
    else:
        folder = cached_folder("ascendnpu-ir", version, partial(_install, version))
    return Compiler(version, folder / "ascendnpuir" / "bin" / PROGRAM, is_release=True)


def choose(names: Sequence[str], chip: Chip, otherwise: Sequence[str]) -> list[Compiler]:
    """Those named by path or release; or else CANN's, if it is set up; or else these releases."""
    if names:
        chosen = [_named(name) for name in dict.fromkeys(names)]
    elif (canns := _canns()) and canns.has(chip):
        chosen = [canns]
    else:
        chosen = [release(version) for version in dict.fromkeys(otherwise)]
    for compiler in chosen:
        if not compiler.knows("--enable-triton-kernel-compile"):
            raise UnfitCompiler(f"{compiler.path} is not Ascend's {PROGRAM}")
        if not compiler.has(chip):
            raise UnfitCompiler(
                f"the compiler {compiler.name} is too old for the 950. Pass --soc 910B, or a newer one"
            )
    return chosen


def _canns() -> Compiler | None:
    """The one that triton-ascend would take, from PATH."""
    path = shutil.which(PROGRAM)
    return Compiler("CANN", Path(path).absolute()) if path else None


def _named(name: str) -> Compiler:
    if name in RELEASES["a2a3"]:
        return release(name)
    path = Path(name).expanduser().absolute()
    for candidate in (path, path / PROGRAM, path / "bin" / PROGRAM):
        if candidate.is_file():
            return Compiler(name, candidate)
    raise UnfitCompiler(
        f"there is no {PROGRAM} at {name}. Give its path, or one of {', '.join(RELEASES['a2a3'])}"
    )


def _install(version: str, folder: Path) -> None:
    print(f"Downloading ascendnpu-ir {version} into opreg's cache", file=sys.stderr, flush=True)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary=:all:"]
    run = subprocess.run(
        [*pip, "--target", folder, f"ascendnpu-ir=={version}"], capture_output=True, text=True
    )
    if run.returncode:
        raise ToolchainError(f"pip could not get ascendnpu-ir {version}:\n{run.stderr}")


@cache
def _ask(path: Path, option: str) -> str:
    try:
        run = subprocess.run([path, option], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnfitCompiler(f"{path} does not run: {error}") from error
    return run.stdout.decode(errors="replace")
