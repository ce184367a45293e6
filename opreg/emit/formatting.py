"""Format generated sources with ruff and clang-format, as the project that they land in would."""

import json
import os
import re
import subprocess
import tempfile
import textwrap
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from ruff.__main__ import find_ruff_bin

from opreg.errors import ToolchainError
from opreg.settings import read_toml

LINE_LENGTH = 110
CPP_SUFFIXES = (".cpp", ".cc", ".h", ".hpp")
_CPP_STYLE = f"{{BasedOnStyle: Google, IndentWidth: 4, ColumnLimit: {LINE_LENGTH}, SortIncludes: Never}}"
_PYTHON_STYLE = ("--isolated", f"--line-length={LINE_LENGTH}", "--target-version=py39")
_FILES_PER_PROCESS = 16


class Styled(str):
    """The text of a file that is in opreg's style as it stands, as a copy of one of opreg's own is."""


def comment_mark(path: str) -> str:
    return "//" if PurePosixPath(path).suffix in CPP_SUFFIXES else "#"


def with_license(header: str, path: str, text: str) -> str:
    if not header:
        return text
    comment = "".join(f"{comment_mark(path)} {line}".rstrip() + "\n" for line in header.split("\n"))
    return f"{comment}\n{text}" if text else comment


def formatted(
    files: Mapping[str, str],
    locate: Callable[[str], Path] | None = None,
    wraps_prose: bool = False,
    styled: Collection[str] = (),
) -> dict[str, str]:
    """Each file follows the settings nearest to where `locate` puts it. Without any, it gets opreg's.

    The files at the paths in `styled` already follow those.
    """
    ruff_settings = _finder(".ruff.toml", "ruff.toml", "pyproject.toml")
    clang_settings = _finder(".clang-format", "_clang-format")
    python: dict[Path | None, list[Path]] = defaultdict(list)  # by file of settings
    cpp: dict[Path | None, list[Path]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        changing = {}
        firsts: dict[tuple[Path | None, str, str], Path] = {}  # several packages have a copy of the runtime
        for path, text in files.items():
            copy, folder = Path(scratch, path), locate(path).parent if locate else None
            settings = ruff_settings(folder) if copy.suffix == ".py" else clang_settings(folder)
            if copy.suffix not in (".py", *CPP_SUFFIXES) or (settings is None and path in styled):
                continue
            changing[path] = firsts.setdefault((settings, copy.name, text), copy) if path in styled else copy
            if changing[path] != copy:
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text, encoding="utf-8", newline="\n")
            (python if copy.suffix == ".py" else cpp)[settings].append(copy)
        jobs = [partial(_ruff, settings, copies, scratch, wraps_prose) for settings, copies in python.items()]
        for settings, copies in cpp.items():
            for start in range(0, len(copies), _FILES_PER_PROCESS):
                jobs.append(partial(_clang_format, settings, copies[start : start + _FILES_PER_PROCESS]))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for done in [pool.submit(job) for job in jobs]:
                done.result()
        return {**files, **{path: copy.read_bytes().decode() for path, copy in changing.items()}}


def _finder(*names: str) -> Callable[[Path | None], Path | None]:
    """A function from a folder to the nearest file of settings, in it or above. It looks at each once."""

    @cache
    def nearest(folder: Path | None) -> Path | None:
        if folder is None:
            return None
        folder = Path(os.path.abspath(folder))
        for path in (folder / name for name in names):
            if path.is_file() and (path.name != "pyproject.toml" or _mentions_ruff(path)):
                return path
        return nearest(folder.parent) if folder.parents else None

    return nearest


def _mentions_ruff(pyproject: Path) -> bool:
    return "ruff" in read_toml(pyproject)[1].get("tool", {})


def _ruff(settings: Path | None, files: list[Path], scratch: str, wraps_prose: bool) -> None:
    style = [f"--config={_for_any_ruff(settings, scratch)}"] if settings else _PYTHON_STYLE
    common = [*style, "--no-cache", "--quiet", "--no-force-exclude", *map(str, files)]
    # Which imports are the project's own is judged from the working folder.
    folder = settings.parent if settings else files[0].parent
    sort_imports = ["check", "--select=I001", "--fixable=I001", "--fix-only"]
    for action in (sort_imports, ["format"]):
        _run([str(find_ruff_bin()), *action, *common], settings, folder)
    if wraps_prose:
        find_long_lines = ["check", "--select=E501", "--exit-zero", "--no-fix", "--output-format=json"]
        found = json.loads(_run([str(find_ruff_bin()), *find_long_lines, *common], settings, folder))
        for each in reversed(found):
            _wrap(Path(each["filename"]), each["location"]["row"], each["location"]["column"] - 1)


def _wrap(file: Path, row: int, width: int) -> None:
    """ruff's formatter leaves a long comment, docstring or message as it is, and its linter then objects."""
    lines = file.read_bytes().decode().splitlines(keepends=True)
    text = lines[row - 1].rstrip()
    line_end = lines[row - 1][len(text) :]
    lines[row - 1 : row] = [piece + line_end for piece in _pieces(text, width)]
    file.write_bytes("".join(lines).encode())


def _pieces(line: str, width: int) -> list[str]:
    wrap = partial(textwrap.wrap, break_long_words=False, break_on_hyphens=False)
    if prose := re.match(r' *# | *(?=""")', line):
        return wrap(line, width, subsequent_indent=prose[0])
    if message := re.fullmatch(r'( *f?")([^"]*)"', line):
        opening, words = message.groups()
        pieces = wrap(words, width - len(opening) - 1, drop_whitespace=False)
        if all(piece.count("{") == piece.count("}") for piece in pieces):
            return [f'{opening}{piece}"' for piece in pieces]
    return [line]


def _for_any_ruff(settings: Path, scratch: str) -> Path:
    """A copy without `required-version`, which would shut out opreg's ruff and cannot be overridden."""
    text, document = read_toml(settings)
    table = document.get("tool", {}).get("ruff", {}) if settings.name == "pyproject.toml" else document
    if base := table.get("extend"):
        copy_of_base = _for_any_ruff(settings.parent / os.path.expanduser(os.path.expandvars(base)), scratch)
        text = re.sub(r"(?m)^\s*extend\s*=.*", lambda _: f"extend = {json.dumps(str(copy_of_base))}", text)
    copy = Path(tempfile.mkdtemp(dir=scratch), settings.name)
    copy.write_text(re.sub(r"(?m)^\s*required-version\s*=.*", "", text), encoding="utf-8")
    return copy


def _clang_format(settings: Path | None, files: list[Path]) -> None:
    package = find_spec("clang_format")  # its import is slow
    assert package and package.origin, "clang-format is a dependency"
    program = Path(package.origin).parent / "data" / "bin" / "clang-format"
    style = f"file:{settings}" if settings else _CPP_STYLE
    # Under some styles a second run still moves comments that the first has wrapped.
    for _ in range(3 if settings else 1):
        _run([str(program), "-i", f"--style={style}", *map(str, files)], settings)


def _run(command: list[str], settings: Path | None, folder: Path | None = None) -> str:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode:
        under = f" with the settings in {settings}" if settings else ""
        raise ToolchainError(f"{Path(command[0]).name} failed on generated code{under}:\n{result.stderr}")
    return result.stdout
