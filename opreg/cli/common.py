"""Options, op selection and exit statuses that the subcommands share."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeVar

import typer

from opreg.backend import Backend, backend_names, get_backend
from opreg.dtypes import dtype_spelt
from opreg.errors import Problem, SpecError, ToolchainError, Unsupported, suggest
from opreg.op import Op, Variant, load, load_file
from opreg.settings import GENERATED as GENERATED
from opreg.settings import load_settings
from opreg.spec.catalogue import PROJECT_SPECS, Catalogue

CHECK_FAILED, BAD_INPUT = 1, 2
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
    sources: dict[str, Path]  # by op

    def overlaid(self, other: "Selection") -> "Selection":
        """Both together. Where they have an op of the same name, `other` wins."""
        ops = {op.name: op for op in (*self.ops, *other.ops)}
        return Selection([*ops.values()], self.problems + other.problems, self.sources | other.sources)

    def raise_problems(self) -> None:
        if self.problems:
            raise SpecError(self.problems)


def select(names: Sequence[str] | None, specs: Path | None) -> Selection:
    """Without names: the project's specs, or the catalogue where there is no specs folder."""
    folder = specs or PROJECT_SPECS
    catalogue = Catalogue(folder)
    return load_all(names or (catalogue.own if folder.is_dir() else catalogue.built_in), catalogue)


def load_all(wanted: Sequence[str | Path], catalogue: Catalogue) -> Selection:
    selection = Selection([], [], {})
    for name in progress(wanted, "Reading specs"):
        try:
            path = catalogue.find(name)
            op = load_file(path, catalogue.folder)
        except SpecError as error:
            selection.problems.extend(error.problems)
            continue
        first = selection.sources.get(op.name)
        if first is None:
            selection.ops.append(op)
            selection.sources[op.name] = path
        elif not first.samefile(path):
            selection.problems.append(Problem(str(path), f"{first} also defines `{op.name}`"))
    return selection


def require_ops_or_all(names: Sequence[str] | None, every: bool) -> None:
    if bool(names) == every:
        fail("name some ops, or pass --all")


def select_named(names: Sequence[str] | None, every: bool, specs: Path | None) -> Selection:
    require_ops_or_all(names, every)
    return select(names, specs)


def select_one(name: str, specs: Path | None) -> Op:
    return load(name, specs or PROJECT_SPECS)


def select_variants(op: Op, dtypes: Sequence[str] | None) -> list[Variant]:
    """Each word is a dtype such as `fp16`, or a variant's whole label such as `float16-int8`."""
    chosen = set()
    for word in dtypes or ():
        label = "-".join(dtype_spelt(part) or part for part in word.split("-"))
        matches = [variant for variant in op.variants if label in (variant.dtype, *variant.labels)]
        if not matches:
            advice = suggest(word, (variant.label for variant in op.variants))
            if dtype_spelt(word):  # so it is not misspelt
                advice = f"; it has {', '.join(dict.fromkeys(variant.dtype for variant in op.variants))}"
            fail(f"{op.name} has no dtype `{word}`{advice}")
        chosen.update(matches)
    return [variant for variant in op.variants if variant in chosen or not dtypes]


def select_backends(names: Sequence[str] | None) -> list[Backend]:
    try:
        return [get_backend(name) for name in dict.fromkeys(names or backend_names())]
    except ValueError as error:
        fail(error)


def project_backends(names: Sequence[str] | None) -> list[Backend]:
    """With the settings of the project in the current folder, for output that is to stay in it."""
    settings = load_settings(backend_names())
    return [backend.configured(settings) for backend in select_backends(names)]


def make_project_importable() -> None:
    """Generated code may take Triton from a module of the project, here and in child processes."""
    folders = [str(folder.absolute()) for folder in (Path(), Path("src")) if folder.is_dir()]
    sys.path += folders
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *folders]))
