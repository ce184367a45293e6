"""Options, op selection and exit statuses that the subcommands share."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeVar

import typer

from opreg.backend import Backend, backend_names, get_backend
from opreg.errors import Problem, SpecError, ToolchainError, Unsupported
from opreg.op import Op, load_file
from opreg.spec.catalogue import PROJECT_SPECS, Catalogue

CHECK_FAILED, BAD_INPUT = 1, 2
GENERATED = Path("generated")
Item = TypeVar("Item")


def _complete_op(incomplete: str) -> list[str]:
    return [name for name in Catalogue().names() if name.startswith(incomplete)]


OpArgument = Annotated[
    str,
    typer.Argument(metavar="OP", help="An op's name, or the path of a spec.", autocompletion=_complete_op),
]
OpsArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="[OP]...", help="Names of ops, or paths of specs.", autocompletion=_complete_op),
]
AllOption = Annotated[
    bool, typer.Option("--all", help="Every spec in the specs folder, or else the catalogue.")
]
SpecsOption = Annotated[
    Path | None,
    typer.Option("--specs", exists=True, file_okay=False, show_default="specs", help="The project's specs."),
]
OutOption = Annotated[Path, typer.Option("--out", file_okay=False, help="The folder of generated code.")]
BackendsOption = Annotated[
    list[str] | None,
    typer.Option("--backend", show_default="all", autocompletion=backend_names, help="May be repeated."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def fail(message: object, status: int = BAD_INPUT) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(status)


def exits_on_errors(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def guarded(*args: Any, **keywords: Any) -> None:
        try:
            command(*args, **keywords)
        except BrokenPipeError:
            raise
        except (SpecError, Unsupported, OSError) as error:
            fail(error)
        except ToolchainError as error:
            fail(error, CHECK_FAILED)

    return guarded


def create_file(path: Path, text: str) -> None:
    """Never over an existing file, and never half."""
    with path.open("x", encoding="utf-8") as file:
        try:
            print(text, end="", file=file, flush=True)
        except BaseException:
            path.unlink()
            raise


def progress(items: Sequence[Item], description: str) -> Iterable[Item]:
    if len(items) < 10 or not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, console=Console(stderr=True), transient=True)


def announce(verb: str, position: int, count: int, name: str) -> None:
    """Progress in plain lines, for a run so long that it usually goes to a log."""
    if count > 1:
        print(f"{verb} {position}/{count}: {name}", file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Selection:
    """The specs that loaded, and the problems of those that did not."""

    ops: list[Op]
    problems: list[Problem]
    borrowed: list[str]  # ops that a project with specs of its own took from the built-in catalogue

    def raise_problems(self) -> None:
        if self.problems:
            raise SpecError(self.problems)


def select(names: Sequence[str] | None, specs: Path | None, borrowed: Sequence[str] = ()) -> Selection:
    """Without names: the project's specs and `borrowed`, or the catalogue where there is no specs folder."""
    folder = specs or PROJECT_SPECS
    catalogue = Catalogue(folder)
    wanted: Sequence[str | Path] = names or (
        [*catalogue.own, *borrowed] if folder.is_dir() else catalogue.built_in
    )
    loaded: dict[str, tuple[Path, Op]] = {}
    problems: list[Problem] = []
    for name in progress(wanted, "Reading specs"):
        try:
            op = load_file(path := catalogue.find(name))
        except SpecError as error:
            problems += error.problems
            continue
        if not (first := loaded.setdefault(op.name, (path, op))[0]).samefile(path):
            problems.append(Problem(str(path), f"{first} also defines `{op.name}`"))
    foreign = (
        set(catalogue.built_in) - {path.resolve() for path in catalogue.own} if folder.is_dir() else set()
    )
    borrowed = [name for name, (path, _) in loaded.items() if path in foreign]
    return Selection([op for _, op in loaded.values()], problems, borrowed)


def select_named(
    names: Sequence[str] | None, every: bool, specs: Path | None, borrowed: Sequence[str] = ()
) -> Selection:
    if bool(names) == every:
        fail("name some ops, or pass --all")
    return select(names, specs, borrowed)


def select_one(name: str, specs: Path | None) -> Op:
    return load_file(Catalogue(specs or PROJECT_SPECS).find(name))


def select_backends(names: Sequence[str] | None) -> list[Backend]:
    try:
        return [get_backend(name) for name in dict.fromkeys(names or backend_names())]
    except ValueError as error:
        fail(error)
