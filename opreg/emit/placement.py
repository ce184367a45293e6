"""Where each generated file lies, once `[tool.opreg.out]` has placed some backends in the project's own tree.

A file is known by its path within the output folder, such as `triton_ops/add.py`, wherever it lies.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opreg.backend import Backend

_RECORD = ".placed"  # stays in the backend's folder, so that the files are found when the setting changes
_SEARCH_PATH = """
import os

# The modules lie in the project's own package. Only their tests are here.
__path__.append(os.path.normpath(os.path.join(os.path.realpath(os.path.dirname(__file__)), {place})))
"""


@dataclass(frozen=True)
class _Place:
    folder: Path
    is_package: bool  # a Python package leaves its tests behind, and has no say in `__init__.py`


@dataclass(frozen=True)
class Placement:
    root: Path  # the output folder
    _places: dict[str, _Place] = field(default_factory=dict)  # by backend's folder

    @classmethod
    def of(cls, root: Path, backends: Sequence[Backend]) -> "Placement":
        places = {}
        for backend in backends:
            if folder := backend.settings.out.get(backend.name):
                is_package = {"__init__.py", "tests/__init__.py"} <= backend.shared_files().keys()
                places[backend.folder] = _Place(folder, is_package)
        return cls(root, places)

    def locate(self, path: str) -> Path:
        for folder, place in self._places.items():
            if not path.startswith(f"{folder}/"):
                continue
            inner = path.removeprefix(f"{folder}/")
            is_scaffold = inner == "__init__.py" or inner.startswith("tests/")
            if inner != _RECORD and not (place.is_package and is_scaffold):
                return place.folder / inner
        return self.root / path

    def folder_to_test(self, backend: Backend) -> Path:
        place = self._places.get(backend.folder)
        return place.folder if place and not place.is_package else self.root / backend.folder

    def shared_files(self, backend: Backend) -> dict[str, str]:
        """The backend's own, and what leads from its usual folder to its place."""
        files = dict(backend.shared_files())
        if place := self._places.get(backend.folder):
            way = json.dumps(os.path.relpath(place.folder.resolve(), (self.root / backend.folder).resolve()))
            files[_RECORD] = f"{way}\n"
            if place.is_package:
                files["__init__.py"] += _SEARCH_PATH.format(place=way)
        return files

    def searched(self, folder: str) -> list[Path]:
        """Everywhere that files of this folder may lie: as placed now, as usual, and as last placed."""
        candidates = [self.root / folder]
        if place := self._places.get(folder):
            candidates.insert(0, place.folder)
        record = self.root / folder / _RECORD
        lines = record.read_text(encoding="utf-8", errors="replace").splitlines() if record.exists() else []
        for line in lines:
            if line.startswith('"') and line.endswith('"'):
                candidates.append(
                    Path(os.path.relpath((record.parent.resolve() / json.loads(line)).resolve()))
                )
        distinct: dict[Path, Path] = {}
        for candidate in candidates:
            distinct.setdefault(candidate.resolve(), candidate)
        return list(distinct.values())
