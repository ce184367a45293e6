import os
from pathlib import Path
from typing import Annotated

import typer

from opreg.backend import Report
from opreg.cli import common
from opreg.cli.gen import gen
from opreg.emit.generate import SPEC_COPIES
from opreg.errors import ToolchainError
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
    """Tests of an outdated spec would mislead, so a spec that is new or edited is generated first."""
    catalogue = Catalogue(PROJECT_SPECS)
    own = {path.stem: path for path in catalogue.own}
    generated = [path.stem for path in (out / SPEC_COPIES).glob("*.yaml")]
    copies, outdated = [], []
    for name in names or sorted({*generated, *(own if out == common.GENERATED else ())}):
        if name in generated and name not in own:
            copies.append(out / SPEC_COPIES / f"{name}.yaml")
            continue
        spec = load_file(source := catalogue.find(name)).spec
        if spec.semantics is None:
            continue
        copies.append(copy := out / SPEC_COPIES / f"{spec.name}.yaml")
        if copy.exists() and canonical_yaml(load_file(copy).spec) == canonical_yaml(spec):
            continue
        if copy.exists() and name in own and copy.stat().st_mtime > source.stat().st_mtime:
            print(f"{name}: testing what was last generated, which differs from {source}")
        else:
            outdated.append(str(source))
    if outdated:
        print(f"Generating first: {', '.join(outdated)}")
        gen(outdated, out=out)
    return [load_file(copy) for copy in dict.fromkeys(copies)]
