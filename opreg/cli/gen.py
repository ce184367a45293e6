import sys
from contextlib import nullcontext
from typing import Annotated

import typer

from opreg.cli import common
from opreg.emit.generate import BORROWED, SPEC_COPIES, render
from opreg.emit.writer import Changes, apply, compare, locked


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
    backends = common.select_backends(backend)
    borrowed = sorted(marker.stem for marker in (out / SPEC_COPIES).glob(f"*{BORROWED}"))
    selection = common.select_named(ops, every, specs, borrowed)
    if not selection.ops:
        selection.raise_problems()
    rendered = render(common.progress(selection.ops, "Generating"), backends, selection.borrowed)
    for refusal in rendered.refusals:
        print(refusal)
    for op in (op for op in selection.ops if op.spec.semantics is None):
        print(f"{op.name}: no kernels, since the spec has no `semantics`")
    if strict and rendered.refusals:
        selection.raise_problems()
        common.fail("a backend refused a dtype, so nothing was written", common.CHECK_FAILED)

    generated = {op.name for op in selection.ops}
    # A broken spec may be the source of any file, so then nothing counts as left over from a deleted one.
    prunes = every and not selection.problems
    folders = [backend.folder for backend in backends] + [SPEC_COPIES] * (not backend)

    def owned(op: str | None) -> bool:
        return op is None or op in generated or prunes

    with nullcontext() if check else locked(out):
        changes = compare(out, rendered.files, folders, owned)
        if not check and (force or not changes.blocked):
            apply(out, changes)
    if check or (changes.blocked and not force):
        _report_unwritten(changes, str(out), check)
    else:
        unchanged = len(rendered.files) - len(changes.write)
        print(f"{out}: {len(changes.write)} written, {len(changes.remove)} removed, {unchanged} unchanged")
    selection.raise_problems()
    if (changes.write or changes.remove) if check else (changes.blocked and not force):
        raise typer.Exit(common.CHECK_FAILED)


def _report_unwritten(changes: Changes, out: str, check: bool) -> None:
    reasons = dict(changes.blocked)
    if check:
        reasons = {file.path: "is stale" for file in changes.write} | reasons
        reasons |= dict.fromkeys(changes.remove, "is left over")
    for path, reason in reasons.items():
        print(f"{out}/{path} {reason}", file=sys.stderr)
    if not check:
        print(
            "Nothing was written. Move those files away, or pass --force to overwrite them.", file=sys.stderr
        )
    else:
        print("Run `opreg gen` to bring the output up to date." if reasons else f"{out} is up to date")
