"""The `opreg` command. Each module here holds the subcommand of its name."""

import sys
from importlib import import_module
from importlib.metadata import version as installed_version
from io import TextIOWrapper
from typing import Annotated

import typer

from opreg.cli.common import exits_on_errors

COMMANDS = (
    "init",
    "new",
    "check",
    "gen",
    "list",
    "explain",
    "run",
    "test",
    "verify",
    "compile",
    "tune",
    "bench",
    "doctor",
    "schema",
)

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)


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
