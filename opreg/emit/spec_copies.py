"""The normalised copy of each spec in an output folder, and the note of where that spec lives.

Generated tests read the copies, so they test what was generated.
"""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from opreg.op import Op
from opreg.spec.canonical import canonical_yaml
from opreg.spec.catalogue import SPEC_COPIES
from opreg.spec.library import CALLED

_BORROWED = ".borrowed"
_BORROWED_NOTE = (
    "# This op comes from the built-in catalogue. `opreg gen --all` keeps it until this file is deleted.\n"
)
_PATH_NOTE = "# The spec, from the output folder: "


@dataclass(frozen=True)
class Origin:
    """Where an op's spec lives. One in the project's specs folder needs no note."""

    is_borrowed: bool = False  # from the built-in catalogue
    path: str | None = None  # relative to the output folder, so that both can move together

    @classmethod
    def at(cls, spec: Path, root: Path) -> "Origin":
        return cls(path=os.path.relpath(spec.parent.resolve() / spec.name, root.resolve()))

    def file(self, root: Path) -> Path | None:
        return Path(os.path.relpath(root.resolve() / self.path)) if self.path else None


def copy_of(name: str, root: Path) -> Path:
    return root / SPEC_COPIES / f"{name}.yaml"


def copy_files(op: Op, origin: Origin) -> dict[str, str]:
    """Text by path within the output folder."""
    note = f"{_PATH_NOTE}{json.dumps(origin.path)}\n" if origin.path else ""
    files = {f"{SPEC_COPIES}/{op.name}.yaml": note + canonical_yaml(op.spec)}
    called = [spec for each in (op, *op.derived) for spec in each.called]
    files |= {f"{SPEC_COPIES}/{op.name}{CALLED}/{spec.name}.yaml": canonical_yaml(spec) for spec in called}
    if origin.is_borrowed:
        files[f"{SPEC_COPIES}/{op.name}{_BORROWED}"] = _BORROWED_NOTE
    return files


def origins_in(root: Path) -> dict[str, Origin]:
    """By name, for every op that has been generated in `root`."""
    origins = {}
    for copy in sorted((root / SPEC_COPIES).glob("*.yaml")):
        note = re.search(f'^{_PATH_NOTE}(".*")$', copy.read_text(encoding="utf-8", errors="replace"), re.M)
        origins[copy.stem] = Origin(
            copy.with_suffix(_BORROWED).exists(), json.loads(note[1]) if note else None
        )
    return origins
