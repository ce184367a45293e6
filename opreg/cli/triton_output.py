"""What `compile`, `tune` and `bench` share: fresh Triton output, and word of their progress."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from opreg.backend import get_backend
from opreg.cache import cached_folder, digest
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.op import Op

Answer = TypeVar("Answer")
JobsOption = Annotated[
    int | None, typer.Option(min=1, show_default="all cores", help="Processes that compile.")
]


def generated_folder(ops: Iterable[Op]) -> Path:
    backend = get_backend("triton")
    files = render(ops, [backend]).files
    key = digest(*(part for file in files for part in (file.path, file.text)))
    return cached_folder("generated", key, lambda folder: write_files(folder, files)) / backend.folder


def with_progress(answers: Iterable[Answer], ops: Sequence[Op], verb: str) -> Iterator[tuple[Op, Answer]]:
    for position, (op, answer) in enumerate(zip(ops, answers, strict=True), 1):
        announce(verb, position, len(ops), op.name)
        yield op, answer


def announce(verb: str, position: int, count: int, name: str) -> None:
    """Plain lines, since a run this long usually goes to a log."""
    if count > 1:
        print(f"{verb} {position}/{count}: {name}", file=sys.stderr, flush=True)
