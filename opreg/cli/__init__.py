"""The `opreg` command. Each module here holds the subcommand of its name, and backends may add more."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version as installed_version
from io import TextIOWrapper
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from opreg.backend import backend_names, get_backend
from opreg.cli.common import exits_on_errors
from opreg.collecting import no_collections

COMMANDS = (
    "init",
    "new",
    "check",
    "gen",
    "export",
    "list",
    "explain",
    "run",
    "test",
    "verify",
    "bench",
    "doctor",
    "schema",
)


class _Commands(TyperGroup):
    """One of the core's commands is imported alone. Help and any other name need them all."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [*self._all_commands()]  # here `list` becomes the module of that command

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return _core_command(cmd_name) if cmd_name in COMMANDS else self._all_commands().get(cmd_name)

    def _all_commands(self) -> Any:
        if not self.commands:
            found = {name: _core_command(name) for name in COMMANDS}
            for backend in map(get_backend, backend_names()):
                for name, function in backend.commands().items():
                    found.setdefault(name, _as_command(name, function))
            self.commands = found
        return self.commands


def _core_command(name: str) -> Any:
    with no_collections():
        module = import_module(f"{__name__}.{name}")
    return _as_command(name, getattr(module, f"{name}_", None) or getattr(module, name))


def _as_command(name: str, function: Callable[..., None]) -> Any:
    single = typer.Typer(add_completion=False)
    single.command(name)(exits_on_errors(function))
    return typer.main.get_command(single)


app = typer.Typer(cls=_Commands, no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"opreg {installed_version('opreg')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Generate and test NPU kernels from YAML specs. Exit status: 0 done, 1 a check failed, 2 bad input."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a summary may be in any script
