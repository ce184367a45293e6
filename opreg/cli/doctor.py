import shlex
import subprocess
import sys
from typing import Annotated

import typer

from opreg.board import Finding
from opreg.board.environment import examine, examine_chip, this_machine
from opreg.cli import common


def doctor(
    fix: Annotated[
        bool, typer.Option("--fix", help="Run the pip commands that mend this environment.")
    ] = False,
) -> None:
    """Report the chip, CANN, packages and headers, and say what to install."""
    if fix:
        _mend()
    machine = this_machine()
    findings = examine(machine)
    if machine.boards and "torch_npu" in machine.packages:
        findings.append(examine_chip())
    for backend in common.select_backends(None):
        findings += backend.findings()
    # Before each test run, only what is wrong is worth the space.
    for finding in (finding for finding in findings if finding.is_fault or not fix):
        _show(finding)
    if any(finding.is_fault for finding in findings):
        raise typer.Exit(common.CHECK_FAILED)


def _mend() -> None:
    for finding in examine(this_machine()):
        for arguments in finding.pip:
            print(f"{finding.subject}: pip {shlex.join(arguments)}", flush=True)
            if subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments]).returncode:
                common.fail("pip failed", common.CHECK_FAILED)


def _show(finding: Finding) -> None:
    print(f"{'FAULT' if finding.is_fault else '':6}{finding.subject:17}{finding.found}")
    commands = [f"pip {shlex.join(arguments)}" for arguments in finding.pip]
    for line in filter(None, [finding.advice, *commands, "or run: opreg doctor --fix" * bool(commands)]):
        print(f"{'':25}{line}")
