import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from opreg.board import Finding
from opreg.board.environment import examine, examine_chip, this_machine
from opreg.cli import common


def doctor(
    fix: Annotated[
        bool, typer.Option("--fix", help="Run the pip commands that mend this environment.")
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, help="Run kernels for some minutes, and write up the outcome."
        ),
    ] = None,
    backend: common.BackendsOption = None,
) -> None:
    """Report the chip, CANN, packages and headers, and say what to install."""
    backends = common.select_backends(backend)
    if fix:
        _mend()
    if report:
        _write_report(report, [chosen.name for chosen in backends])
        return
    machine = this_machine()
    findings = examine(machine)
    if machine.boards and "torch_npu" in machine.packages:
        findings.append(examine_chip())
    for chosen in backends:
        findings += chosen.findings()
    for finding in findings:
        if finding.is_fault or not fix:  # before each test run, only what is wrong is worth the space
            _show(finding)
    if any(finding.is_fault for finding in findings):
        raise typer.Exit(common.CHECK_FAILED)


def _write_report(path: Path, backends: list[str]) -> None:
    from opreg.board.report.survey import TITLE, write_report

    if path.is_file() and path.stat().st_size and not path.read_bytes().startswith(TITLE.encode()):
        common.fail(f"{path} exists and is not an earlier report; choose another file")
    if not path.parent.is_dir():
        common.fail(f"there is no folder {path.parent}")
    for number in (signal.SIGHUP, signal.SIGTERM):  # end as on Ctrl-C, so that no step stays on the board
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup has its way
            signal.signal(number, signal.default_int_handler)
    failed = write_report(path, backends)
    print(f"Wrote {path}. It holds versions, paths and the tools' output; read it before you send it.")
    if failed:
        raise typer.Exit(common.CHECK_FAILED)


def _mend() -> None:
    for finding in examine(this_machine()):
        for arguments in finding.pip:
            print(f"{finding.subject}: pip {shlex.join(arguments)}", flush=True)
            if subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments]).returncode:
                common.fail("pip failed", common.CHECK_FAILED)


def _show(finding: Finding) -> None:
    print(f"{'FAULT' if finding.is_fault else '':6}{finding.subject:18} {finding.found}")
    lines = finding.advice.splitlines()
    if finding.pip:
        lines += [
            *(f"pip {shlex.join(arguments)}" for arguments in finding.pip),
            "or run: opreg doctor --fix",
        ]
    for line in lines:
        print(f"{'':27}{line}")
