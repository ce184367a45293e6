import os
from pathlib import Path
from typing import Annotated

import typer

from opreg.backend import Report
from opreg.cli import common
from opreg.emit.generate import SPEC_COPIES
from opreg.errors import ToolchainError, suggest
from opreg.op import Op, load_file
from opreg.spec.canonical import canonical_yaml
from opreg.spec.catalogue import PROJECT_SPECS, Catalogue


def test(
    ops: common.OpsArgument = None,
    out: common.OutOption = common.GENERATED,
    backend: common.BackendsOption = None,
    full: Annotated[bool, typer.Option("--full", help="Run every case, not the quick tier.")] = False,
) -> None:
    """Build and run the generated tests, and say what ran where. tox calls this."""
    if full:
        os.environ["OPREG_TIER"] = "full"
    backends, generated = common.select_backends(backend), _generated_ops(ops, out)
    reports = {}
    for chosen in backends:
        variants = {op: chosen.variants(op) for op in generated}
        try:
            runnable = [op for op in generated if variants[op]]
            report = chosen.test(out.absolute() / chosen.folder, runnable) if runnable else Report()
        except ToolchainError as error:
            print(f"{chosen.name}: {error}")
            report = Report(failed=1)
        reports[chosen.name] = report, sum(len(op.variants) - len(variants[op]) for op in generated)
    print(f"\nWhat ran where, for {len(generated)} op{'s' * (len(generated) != 1)}:")
    for name, (report, refused) in reports.items():
        parts = [f"{count:,} passed {place}" for place, count in report.passed.items()] or ["nothing ran"]
        parts += [f"{report.failed:,} FAILED"] * bool(report.failed) + [f"{report.not_run.total():,} not run"]
        print(
            f"  {name}: {', '.join(parts)}" + f"; {refused} dtype combinations refused by gen" * bool(refused)
        )
        for reason, count in report.not_run.items():
            print(f"    not run, {count:,}: {reason}")
    if any(report.failed for report, _ in reports.values()) or not any(r.passed for r, _ in reports.values()):
        raise typer.Exit(common.CHECK_FAILED)


def _generated_ops(names: list[str] | None, out: Path) -> list[Op]:
    """Passing tests of yesterday's spec would mislead, so a spec that has changed since `gen` is an error."""
    copies = {path.stem: path for path in sorted((out / SPEC_COPIES).glob("*.yaml"))}
    own = {path.stem: path for path in Catalogue(PROJECT_SPECS).own}
    ops = []
    for name in names or copies:
        source = own.get(name) if name.isidentifier() else Path(name)
        current = load_file(source) if source else None
        name = current.name if current else name
        if name not in copies:
            common.fail(
                f"{name} has not been generated in {out}{suggest(name, copies) or '; run `opreg gen`'}"
            )
        ops.append(load_file(copies[name]))
        if current and canonical_yaml(current.spec) != canonical_yaml(ops[-1].spec):
            common.fail(
                f"{source} differs from what {out} was generated from; run `opreg gen {name}`",
                common.CHECK_FAILED,
            )
    return ops
