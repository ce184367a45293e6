"""Find spec files by name or path."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from opreg.errors import Problem, SpecError, suggest
from opreg.spec.document import Document

SUFFIXES = (".yaml", ".yml")
PROJECT_SPECS = Path("specs")

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the catalogue inside the package; a checkout has it beside.
CATALOGUE = _PACKAGE.parent / "specs" if (_PACKAGE.parent / "generators").is_dir() else _PACKAGE / "catalogue"


def spec_files(folder: Path) -> list[Path]:
    """At any depth and through links, each file once. A link that leads nowhere counts as a broken spec."""
    return sorted(_walk(folder, folder.resolve(), set())) if folder.is_dir() else []


def _walk(folder: Path, real_folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(real_folder)
    for entry in sorted(os.scandir(folder), key=lambda entry: (entry.is_symlink(), entry.name)):
        if entry.name.startswith("."):
            continue
        path = folder / entry.name
        if entry.is_symlink() and not path.exists():
            yield path
            continue
        real = path.resolve() if entry.is_symlink() else real_folder / entry.name
        if real in seen:
            continue
        if entry.is_dir():
            yield from _walk(path, real, seen)
        elif path.suffix.lower() in SUFFIXES:
            seen.add(real)
            yield path


class Catalogue:
    """The project's specs, then the built-in ones. An op is found by its `name:`, or else by its file's."""

    def __init__(self, folder: Path = PROJECT_SPECS) -> None:
        self.folder, self.own = folder, spec_files(folder)

    @cached_property
    def built_in(self) -> list[Path]:
        return sorted(CATALOGUE.rglob("*.yaml"))

    @cached_property
    def built_in_by_name(self) -> dict[str, Path]:
        return {path.stem: path for path in self.built_in}

    def names(self) -> list[str]:
        return sorted({*self.built_in_by_name, *(path.stem for path in self.own)})

    def find(self, op: str | Path) -> Path:
        if isinstance(op, Path) or Path(op).suffix.lower() in SUFFIXES or Path(op).name != op:
            return Path(op)
        paths = self.own_specs_of(op) or [path for path in self.own if path.stem == op]
        if len(paths) > 1:
            raise SpecError([Problem(op, f"several files have this name: {', '.join(map(str, paths))}")])
        if paths:
            return paths[0]
        if op not in self.built_in_by_name:
            raise SpecError([Problem(op, f"there is no such op{suggest(op, self.names())}")])
        return self.built_in_by_name[op]

    def own_specs_of(self, name: str) -> list[Path]:
        """The project's files that define this op. One that has no `name:` goes by the name of its file."""
        usual = [path for path in self.own if path.stem == name and _declared_name(path) in (name, None)]
        if usual:
            return usual
        mentions = (path for path in self.own if path.is_file() and name.encode() in path.read_bytes())
        return [path for path in mentions if _declared_name(path) == name]


def _declared_name(path: Path) -> object:
    try:
        document = Document.read(path)
    except SpecError:
        return None
    try:
        data = document.parse()
    except SpecError:
        data = None
    if isinstance(data, dict):
        return data.get("name")
    # A broken file still answers to its name, so that its own error is shown.
    line = re.search(r"^name:\W*(\w+)", document.text, re.MULTILINE)
    return line[1] if line else None
