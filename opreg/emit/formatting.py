"""Format generated sources with ruff and clang-format, many files to a process."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from ruff.__main__ import find_ruff_bin

from opreg.errors import ToolchainError

LINE_LENGTH = 110
CPP_SUFFIXES = (".cpp", ".cc", ".h", ".hpp")
_CPP_STYLE = f"{{BasedOnStyle: Google, IndentWidth: 4, ColumnLimit: {LINE_LENGTH}, SortIncludes: Never}}"
_FILES_PER_PROCESS = 40


def formatted(files: Mapping[str, str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as scratch:
        copies = {path: Path(scratch, f"{k}_{Path(path).name}") for k, path in enumerate(files)}
        for path, copy in copies.items():
            copy.write_text(files[path], encoding="utf-8", newline="\n")
        cpp = [str(copy) for copy in copies.values() if copy.suffix in CPP_SUFFIXES]
        commands = [
            [_clang_format(), "-i", f"--style={_CPP_STYLE}", *cpp[start : start + _FILES_PER_PROCESS]]
            for start in range(0, len(cpp), _FILES_PER_PROCESS)
        ]
        ruff = [
            str(find_ruff_bin()),
            "format",
            "--isolated",
            "--no-cache",
            "--quiet",
            "--no-respect-gitignore",
        ]
        commands.append([*ruff, f"--line-length={LINE_LENGTH}", "--target-version=py39", scratch])
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(_run, commands))
        return {path: copy.read_text(encoding="utf-8") for path, copy in copies.items()}


def _clang_format() -> str:
    """The wheel's own binary, found without the slow import of its package."""
    package = find_spec("clang_format")
    assert package and package.origin, "clang-format is a dependency"
    return str(Path(package.origin).parent / "data" / "bin" / "clang-format")


def _run(command: list[str]) -> None:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise ToolchainError(f"{Path(command[0]).name} failed on generated code:\n{result.stderr}")
