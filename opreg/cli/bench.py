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

Suite = StrEnum("Suite", ["main", "serving", "training", "matrix", "shapes", "catalogue", "sweep", "host"])
Peer = StrEnum("Peer", ["eager", "compile", "flaggems", "liger", "flex", "torch_npu"])
_NAMES_SHOWN = 40


def bench(
    ops: common.OpsArgument = None,
    suite: Annotated[
        list[Suite] | None,
        typer.Option(show_default="main and host, or catalogue if ops are named", help="May be repeated."),
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Workloads by name, such as 'softmax*'.")
    ] = None,
    peer: Annotated[
        list[Peer] | None, typer.Option(show_default="all installed", help="May be repeated.")
    ] = None,
    seed: Annotated[int, typer.Option(help="From which the sweep draws.")] = 0,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="The sweep's workloads.")] = 200,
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

    if suite:
        suites = suite
    elif ops:
        suites = [Suite.catalogue]
    else:
        suites = [Suite.main] if only else [Suite.main, Suite.host]
    chosen = _select(ops, suites, only or ["*"], specs, (seed, count))
    on_host = chosen.pop(Suite.host, [])
    workloads = [workload for listed in chosen.values() for workload in listed]
    with_memory = bool({Suite.training, Suite.matrix} & chosen.keys())
    (backend,) = common.select_backends(["triton"])
    if generated:
        common.make_project_importable()
        folder = generated.absolute() / backend.folder
    else:
        folder = cached_output(
            {workload.op.name: workload.op for workload in (*workloads, *on_host)}.values(), backend
        )
    results.parent.mkdir(parents=True, exist_ok=True)

    with closing(Session(partial(backend.torch_function, folder), list(map(str, peer or Peer)))) as session:
        try:
            if workloads and jobs > 1:
                for progress in session.warm_up(workloads, jobs):
                    common.announce("compiled", *progress)
            run = session.start()
        except DeviceError as error:
            common.fail(error, common.CHECK_FAILED)
        run.host = [session.host_times(workload) for workload in on_host]
        for position, workload in enumerate(workloads, 1):
            common.announce("timing", position, len(workloads), workload.name)
            run.results.append(session.measure(workload))
            _save(run, results, with_memory)
    _save(run, results, with_memory)
    print(report.table(run, with_memory))
    if not find_spec("matplotlib"):
        print("No chart was drawn: pip install matplotlib", file=sys.stderr)
    elif run.results:
        report.chart(run, Path(f"{results}.png"))
    if run.failed:
        raise typer.Exit(common.CHECK_FAILED)


def _select(
    names: Sequence[str] | None,
    suites: Sequence[Suite],
    patterns: Sequence[str],
    specs: Path | None,
    draw: tuple[int, int],
) -> "dict[str, list[Workload]]":
    """By suite. `draw` is the sweep's seed and count."""
    from opreg.bench.sweep import sweep
    from opreg.bench.workloads import suite

    needs_specs = names or Suite.catalogue in suites
    selection = common.select(names, specs) if needs_specs else common.Selection([], [], {})
    selection.raise_problems()
    ops = {op.name for op in selection.ops}
    offered: dict[str, None] = {}

    def is_wanted(title: str) -> bool:
        offered[title] = None
        return any(fnmatch(title, pattern) for pattern in patterns)

    chosen: dict[str, list[Workload]] = {}
    for name in suites:
        try:
            listed = sweep(*draw) if name == Suite.sweep else suite(name, selection.ops, is_wanted)
        except ValueError as error:
            common.fail(error)
        chosen[name] = [w for w in listed if is_wanted(w.name) and (not names or w.op.name in ops)]
    if not any(chosen.values()):
        some = ", ".join([*offered][:_NAMES_SHOWN])
        more = f", and {len(offered) - _NAMES_SHOWN} more" if len(offered) > _NAMES_SHOWN else ""
        common.fail(f"no workload matches; there are: {some}{more}")
    return chosen


def _save(run: "Run", stem: Path, with_memory: bool) -> None:
    from opreg.bench.report import table

    Path(f"{stem}.json").write_text(run.to_json(), encoding="utf-8")
    Path(f"{stem}.md").write_text(table(run, with_memory), encoding="utf-8")
