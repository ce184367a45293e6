"""What `compile` and `tune` share: their compilers, fresh Triton output, and word of their progress."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from opreg.board import Chip
from opreg.cli import common
from opreg.emit.cached import cached_output
from opreg.op import Op
from opreg_triton.ascend.compilers import Compiler, UnfitCompiler, choose

Answer = TypeVar("Answer")
JobsOption = Annotated[
    int | None, typer.Option(min=1, show_default="all cores", help="Processes that compile.")
]
CompilerOption = Annotated[
    list[str] | None,
    typer.Option(
        "--compiler",
        metavar="PATH",
        show_default=False,
        help="A bishengir-compile, or a release of ascendnpu-ir such as 1.0.0. May be repeated. "
        "Without it, CANN's is preferred.",
    ),
]


def chosen_compilers(names: Sequence[str] | None, chip: Chip, otherwise: Sequence[str]) -> list[Compiler]:
    """An unfit one is bad input only if `--compiler` named it."""
    try:
        return choose(names or [], chip, otherwise)
    except UnfitCompiler as error:
        common.fail(error, common.BAD_INPUT if names else common.CHECK_FAILED)


def generated_folder(ops: Iterable[Op]) -> Path:
    (backend,) = common.select_backends(["triton"])
    return cached_output(ops, backend)


def with_progress(answers: Iterable[Answer], ops: Sequence[Op], verb: str) -> Iterator[tuple[Op, Answer]]:
    for position, (op, answer) in enumerate(zip(ops, answers, strict=True), 1):
        common.announce(verb, position, len(ops), op.name)
        yield op, answer
