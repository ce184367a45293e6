import os
import sys
from collections.abc import Sequence
from contextlib import closing
from enum import StrEnum
from fnmatch import fnmatch
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from opreg.board import DeviceError
from opreg.cli import common
from opreg.emit.cached import cached_output

if TYPE_CHECKING:
    from opreg.bench.results import Run
    from opreg.bench.workloads import Workload

Suite = StrEnum("Suite", ["main", "shapes", "catalogue"])
Peer = StrEnum("Peer", ["eager", "compile", "flaggems", "liger", "torch_npu"])


def bench(
    ops: common.OpsArgument = None,
    suite: Annotated[
        list[Suite] | None,
        typer.Option(show_default="main, or catalogue if ops are named", help="May be repeated."),
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Workloads by name, such as 'softmax*'.")
    ] = None,
    peer: Annotated[
        list[Peer] | None, typer.Option(show_default="all installed", help="May be repeated.")
    ] = None,
    specs: common.SpecsOption = None,
    generated: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Time this output of `gen`, not a fresh one."),
    ] = None,
    results: Annotated[Path, typer.Option(help="Writes this name with .md, .json and .png.")] = Path("bench"),
    jobs: Annotated[int, typer.Option(min=1, help="Processes that compile.")] = min(os.cpu_count() or 1, 16),
) -> None:
    """Time the generated Triton kernels on a board or a GPU, beside their peers and a plain copy."""
    from opreg.bench import report
    from opreg.bench.session import Session

    suites = suite or [Suite.catalogue if ops else Suite.main]
    workloads = _select(ops, suites, only or ["*"], specs)
    with_host = Suite.main in suites and not (only or ops)
    (backend,) = common.select_backends(["triton"])
    if generated:
        common.make_project_importable()
        folder = generated.absolute() / backend.folder
    else:
        folder = cached_output({workload.op.name: workload.op for workload in workloads}.values(), backend)
    results.parent.mkdir(parents=True, exist_ok=True)

    with closing(Session(partial(backend.torch_function, folder), list(map(str, peer or Peer)))) as session:
        try:
            run = session.start()
        except DeviceError as error:
            common.fail(error, common.CHECK_FAILED)
        if min(jobs, len(workloads)) > 1:
            for position, workload in enumerate(session.warm_up(workloads, jobs), 1):
                common.announce("compiled", position, len(workloads), workload.name)
        for position, workload in enumerate(workloads, 1):
            common.announce("timing", position, len(workloads), workload.name)
            run.results.append(session.measure(workload))
            _save(run, results)
        run.host = session.host_times() if with_host else None
    _save(run, results)
    print(report.table(run))
    if find_spec("matplotlib"):
        report.chart(run, Path(f"{results}.png"))
    else:
        print("No chart was drawn: pip install matplotlib", file=sys.stderr)
    if run.failed:
        raise typer.Exit(common.CHECK_FAILED)


def _select(
    names: Sequence[str] | None, suites: Sequence[Suite], patterns: Sequence[str], specs: Path | None
) -> "list[Workload]":
    from opreg.bench.workloads import suite

    needs_specs = names or Suite.catalogue in suites
    selection = common.select(names, specs) if needs_specs else common.Selection([], [], {})
    selection.raise_problems()
    wanted = {op.name for op in selection.ops}
    try:
        offered = [workload for name in dict.fromkeys(suites) for workload in suite(name, selection.ops)]
    except ValueError as error:
        common.fail(error)
    workloads = [
        workload
        for workload in offered
        if (not names or workload.op.name in wanted) and any(fnmatch(workload.name, p) for p in patterns)
    ]
    return workloads or common.fail(f"no workload matches; there are: {', '.join(w.name for w in offered)}")


def _save(run: "Run", stem: Path) -> None:
    from opreg.bench.report import table

    Path(f"{stem}.json").write_text(run.to_json(), encoding="utf-8")
    Path(f"{stem}.md").write_text(table(run), encoding="utf-8")
