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


class _WithBackendsCommands(TyperGroup):
    """Backends are asked for their commands only when the core lacks the one that is wanted."""

    def list_commands(self, ctx: Any) -> list[str]:
        self._add_backends_commands()
        return super().list_commands(ctx)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.commands:
            self._add_backends_commands()
        return super().get_command(ctx, cmd_name)

    def _add_backends_commands(self) -> None:
        for backend in map(get_backend, backend_names()):
            for name, function in backend.commands().items():
                self.commands.setdefault(name, _as_command(name, function))


def _as_command(name: str, function: Callable[..., None]) -> Any:
    single = typer.Typer(add_completion=False)
    single.command(name)(exits_on_errors(function))
    return typer.main.get_command(single)


app = typer.Typer(cls=_WithBackendsCommands, no_args_is_help=True, pretty_exceptions_enable=False)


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


for _name in COMMANDS:
    _module = import_module(f"{__name__}.{_name}")
    app.command(_name)(exits_on_errors(getattr(_module, f"{_name}_", None) or getattr(_module, _name)))
