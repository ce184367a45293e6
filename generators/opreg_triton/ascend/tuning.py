"""The tuning file: the compiler's answers, committed beside the specs so that `gen` needs no compiler."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import pydantic

from opreg.emit.writer import locked
from opreg.errors import Problem, SpecError
from opreg.op import Op, Variant
from opreg.spec.catalogue import CATALOGUE, PROJECT_SPECS
from opreg_triton.ascend import fingerprint

FILE_NAME = "ascend-tiles.json"
PROJECT_FILE = PROJECT_SPECS / FILE_NAME


def _power_of_two(elements: int) -> int:
    if elements < 32 or elements.bit_count() != 1:
        raise ValueError("a tile is a power of two, from 32 up")
    return elements


class Tile(NamedTuple):
    elements: Annotated[int, pydantic.AfterValidator(_power_of_two)]
    ub_bytes: pydantic.NonNegativeInt


class Entry(pydantic.BaseModel, extra="forbid"):
    fingerprint: str  # of the formula and the dtypes
    definitions: str | None = None  # of the functions that it calls; an entry of version 1 has none
    tiles: dict[str, dict[str, Tile]] = {}  # by architecture, then layout
    compilers: dict[str, str] = {}  # by architecture, those that were asked; version 1 asked the newest alone

    def holds_for(self, variant: Variant) -> bool:
        if self.fingerprint != fingerprint.of_formula(variant):
            return False
        if self.definitions is None:
            return fingerprint.has_definitions_of_version_1(variant)
        return self.definitions == fingerprint.of_definitions(variant)


class _File(pydantic.BaseModel, extra="forbid"):
    version: Literal[1, 2]
    entries: dict[str, Entry]


def key_of(op: Op, variant: Variant) -> str:
    return f"{op.name} {variant.label}"


def recorded(op: Op, variant: Variant, arch: str) -> Mapping[str, Tile]:
    """Tiles by layout, from the project's file or else the catalogue's. Empty if there are none."""
    return next((entry.tiles[arch] for entry in _holding(op, variant, arch) if arch in entry.compilers), {})


def of_version_1(op: Op, variant: Variant, arch: str) -> Mapping[str, Tile]:
    """Tiles that fitted the newest compiler, for the kernels of that time. Older compilers need more room."""
    return next(
        (entry.tiles[arch] for entry in _holding(op, variant, arch) if arch not in entry.compilers), {}
    )


def last_known(op: Op, variant: Variant, arch: str) -> Mapping[str, Tile]:
    """Where a search may start, even if the formula has changed since."""
    return next((entry.tiles[arch] for entry in _entries(op, variant, arch)), {})


def record(op: Op, arch: str, tiles: Mapping[str, dict[str, Tile]], compilers: Sequence[str]) -> None:
    """Put an op's tiles, by label, into the project's file, in place of all that no longer holds for it."""
    PROJECT_FILE.parent.mkdir(exist_ok=True)
    with locked(PROJECT_FILE.parent):
        old = read(PROJECT_FILE)
        entries = {key: entry for key, entry in old.items() if key.partition(" ")[0] != op.name}
        for variant in op.variants:
            key = key_of(op, variant)
            kept = old[key] if key in old and old[key].holds_for(variant) else Entry(fingerprint="")
            entries[key] = Entry(
                fingerprint=fingerprint.of_formula(variant),
                definitions=fingerprint.of_definitions(variant),
                tiles=dict(sorted({**kept.tiles, arch: tiles[variant.label]}.items())),
                compilers=dict(sorted({**kept.compilers, arch: " ".join(compilers)}.items())),
            )
        _write(PROJECT_FILE, entries)


def _entries(op: Op, variant: Variant, arch: str) -> Iterator[Entry]:
    for path in (PROJECT_FILE, CATALOGUE / FILE_NAME):
        entries = read(path)
        for label in variant.labels:
            entry = entries.get(f"{op.name} {label}")
            if entry and arch in entry.tiles:
                yield entry


def _holding(op: Op, variant: Variant, arch: str) -> Iterator[Entry]:
    return (entry for entry in _entries(op, variant, arch) if entry.holds_for(variant))


def read(path: Path) -> Mapping[str, Entry]:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    return _parse(path.absolute(), (status.st_mtime_ns, status.st_ino, status.st_size))


def _write(path: Path, entries: Mapping[str, Entry]) -> None:
    """One line for each entry, so that a change shows plainly in a diff."""
    lines = ",\n".join(
        f'"{key}": {entries[key].model_dump_json(exclude_defaults=True)}' for key in sorted(entries)
    )
    staged = path.with_suffix(".partial")
    staged.write_text(f'{{"version": 2, "entries": {{\n{lines}\n}}}}\n', encoding="utf-8")
    staged.replace(path)


@lru_cache(maxsize=4)
def _parse(path: Path, _version: object) -> Mapping[str, Entry]:
    try:
        return _File.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace")).entries
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        fault = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise SpecError(
            [Problem(str(path), f"{fault}. Restore it, or delete it and run `opreg tune`")]
        ) from None
