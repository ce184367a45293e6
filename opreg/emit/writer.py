"""Bring an output folder up to date without losing anything of the user's."""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import cache_from_source
from pathlib import Path

from opreg.emit.generate import File
from opreg.emit.placement import Placement
from opreg.emit.stamp import read_stamp, stamped_op

_EDITED = "was edited by hand"
_STAGED = ".opreg-partial"
_LONGEST_STAMP = 256  # bytes

IsOwned = Callable[[str | None], bool]  # whether this run answers for an op's files; None is the backend


@dataclass
class Changes:
    write: dict[Path, File] = field(default_factory=dict)
    remove: dict[Path, Path] = field(default_factory=dict)  # each file, with the folder it was found under
    blocked: dict[Path, str] = field(default_factory=dict)  # why changing it would lose something


def compare(
    placement: Placement, files: Sequence[File], folders: Iterable[str], is_owned: IsOwned
) -> Changes:
    """What must change so that `files` lie in their places, and `folders` hold no leftover of an owned op."""
    changes = Changes()
    wanted = {file.path: file for file in files}
    for path, found, base in _files_under(placement, folders, is_owned):
        place = placement.locate(path)
        if found.name.endswith(_STAGED):  # of a run that was killed
            changes.remove[found] = base
            continue
        if (found == place and path in wanted) or not _starts_like_ours(found):
            continue
        text = _read(found) or ""
        stamp = read_stamp(path, text)
        if stamp is None:
            continue
        if stamp.is_intact and is_owned(stamp.op):
            changes.remove[found] = base
        elif found == place:
            continue
        elif stamp.is_intact:  # another op's, which must follow the support modules that it imports
            changes.remove[found] = base
            wanted.setdefault(path, File(path, stamp.op, text))
        elif path in wanted:
            changes.remove[found] = base
            changes.blocked[found] = f"{_EDITED}, and its place is now {place}"
        elif not is_owned(stamp.op):
            changes.blocked[found] = "may be an edit that would be left behind; `gen --all` can tell"
    for file in wanted.values():
        target = placement.locate(file.path)
        existing = _read(target)
        if existing == file.text.replace("\r\n", "\n"):
            continue
        changes.write[target] = file
        if existing is None or target in changes.remove:
            continue
        if reason := _why_it_must_stay(file, existing, is_owned):
            changes.blocked[target] = reason
    return changes


def _files_under(
    placement: Placement, folders: Iterable[str], is_owned: IsOwned
) -> Iterator[tuple[str, Path, Path]]:
    """Each one's path within the output folder, where it lies, and the folder that it was found under."""
    for folder in folders:
        bases = placement.searched(folder)
        for base in bases:
            files = _walk(base)
            if len(bases) == 1:  # so none has to move
                files = filter(lambda file: not _is_another_op_s(file, is_owned), files)
            for found in sorted(map(Path, files)):
                yield f"{folder}/{found.relative_to(base).as_posix()}", found, base


def _walk(folder: str | Path) -> Iterator[str]:
    """Other ops may have thousands of files, and a `Path` or a `stat` for each takes longer than the walk."""
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path)
        elif entry.is_file(follow_symlinks=False) or os.path.isfile(entry):
            yield entry.path


def _is_another_op_s(path: str, is_owned: IsOwned) -> bool:
    descriptor = os.open(path, os.O_RDONLY)  # half the time of `open`
    try:
        op = stamped_op(os.read(descriptor, _LONGEST_STAMP).decode(errors="replace"))
    finally:
        os.close(descriptor)
    return op is not None and not is_owned(op) and not path.endswith(_STAGED)


def _why_it_must_stay(file: File, existing: str, is_owned: IsOwned) -> str | None:
    stamp = read_stamp(file.path, existing)
    if stamp is None:
        return "was not written by opreg"
    if not stamp.is_intact:
        return _EDITED
    if stamp.op != file.op and not is_owned(stamp.op):
        return f"belongs to {stamp.op or 'the backend itself'}"
    return None


def apply(changes: Changes) -> None:
    _replace_all({path: file.text for path, file in changes.write.items()})
    for path, base in changes.remove.items():
        if path in changes.write:  # one backend has taken the place that another has left
            continue
        path.unlink(missing_ok=True)
        _forget_bytecode(path)
        with suppress(OSError):  # a folder that still holds something stays
            for parent in path.relative_to(base).parents:
                (base / parent).rmdir()


def write_files(root: Path, files: Sequence[File]) -> None:
    _replace_all({root / file.path: file.text for file in files})


def _replace_all(texts: Mapping[Path, str]) -> None:
    """Stage every file before replacing any, so that a full disk leaves the old output whole."""
    staged = {path: Path(f"{path}{_STAGED}") for path in texts}
    try:
        for path, temporary in staged.items():
            temporary.parent.mkdir(parents=True, exist_ok=True)
            temporary.write_text(texts[path], encoding="utf-8", newline="\n")
        for path, temporary in staged.items():
            temporary.replace(path)
            _forget_bytecode(path)
    finally:
        for temporary in staged.values():
            with suppress(OSError):
                temporary.unlink()


def _forget_bytecode(source: Path) -> None:
    """Python trusts a .pyc while the source keeps its size and, to the second, its date."""
    cache = Path(cache_from_source(source)).parent
    if source.suffix == ".py" and cache.is_dir():
        for compiled in cache.glob(f"{source.stem}.*.pyc"):
            compiled.unlink(missing_ok=True)
        with suppress(OSError):
            cache.rmdir()


@contextmanager
def locked(root: Path) -> Iterator[None]:
    """One writer at a time. The lock is on the folder itself, so it leaves no file behind."""
    root.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _starts_like_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return b"Generated" in file.read(16)


def _read(path: Path) -> str | None:
    """Line endings do not count as an edit, since git may convert them."""
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else None
