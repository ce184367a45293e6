import atexit
import gc
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from opreg.backend import Backend
from opreg.cli import common
from opreg.cli.cores import on_all_cores
from opreg.cli.output import Output
from opreg.collecting import no_collections
from opreg.emit.generate import Rendered
from opreg.emit.writer import Changes, apply, locked


@no_collections()  # `render`, which makes the garbage, has its own
def gen(
    ops: common.OpsArgument = None,
    every: common.AllOption = False,
    specs: common.SpecsOption = None,
    out: common.OutOption = common.GENERATED,
    backend: common.BackendsOption = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; fail if the output is stale.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail if a backend refuses a dtype.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Overwrite files that were edited by hand.")] = False,
) -> None:
    """Generate kernels, goldens and tests."""
    atexit.register(gc.freeze)  # or Python spends a twentieth of a short run on a last collection
    common.require_ops_or_all(ops, every)
    backends = common.project_backends(backend)
    output = Output(out, backends)
    selection = common.select(ops, specs)
    if every:
        selection = output.with_those_generated(selection)
    if not selection.ops:
        selection.raise_problems()
    rendered = output.render(selection, backends, by_name=not every, mapper=on_all_cores)
    for refusal in rendered.refusals:
        print(refusal)
    for op in selection.ops:
        if op.spec.semantics is None:
            print(f"{op.name}: no kernels, since {selection.sources[op.name]} has no `semantics`")
    if strict and rendered.refusals:
        selection.raise_problems()
        common.fail("a backend refused a dtype, so nothing was written", common.CHECK_FAILED)

    # A broken spec may be the source of any file, so then nothing counts as left over from a deleted one.
    prunes = every and not selection.problems
    with nullcontext() if check else locked(out):
        changes = output.changes(rendered, selection, backends, prunes)
        is_blocked = bool(changes.blocked) and not force
        if not check and not is_blocked:
            apply(changes)
    if check:
        _report_stale(changes, out)
    elif is_blocked:
        _report_blocked(changes)
        print("Nothing was written. Move those files away, or pass --force to lose them.", file=sys.stderr)
    else:
        _report_written(changes, rendered, backends, output)
    selection.raise_problems()
    if is_blocked or (check and (changes.write or changes.remove)):
        raise typer.Exit(common.CHECK_FAILED)


def _report_blocked(changes: Changes) -> None:
    for path, reason in changes.blocked.items():
        print(f"{path} {reason}", file=sys.stderr)


def _report_stale(changes: Changes, out: Path) -> None:
    reasons = {path: "is stale" if path.exists() else "is missing" for path in changes.write}
    reasons |= dict.fromkeys(changes.remove, "is left over")
    for path, reason in (reasons | changes.blocked).items():
        print(f"{path} {reason}", file=sys.stderr)
    print("Run `opreg gen` to bring the output up to date." if reasons else f"{out} is up to date")


def _report_written(
    changes: Changes, rendered: Rendered, backends: Sequence[Backend], output: Output
) -> None:
    folders = [output.root]
    if output.is_the_project_s:
        folders += [b.settings.out[b.name] for b in backends if b.name in b.settings.out]
    written = {file.path for file in changes.write.values()}
    unchanged = sum(file.path not in written for file in rendered.files)
    counts = f"{len(written)} written, {len(changes.remove)} removed, {unchanged} unchanged"
    print(f"{', '.join(map(str, folders))}: {counts}")
