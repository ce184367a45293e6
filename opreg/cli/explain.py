from typing import Annotated

import typer

from opreg.board import DEFAULT_SOC, UnknownChip, chip
from opreg.cli import common
from opreg.dtypes import HALVES
from opreg.op import Op
from opreg.schedule import schedule


def explain(
    op: common.OpArgument,
    soc: Annotated[str, typer.Option("--soc", help="The chip to plan for.")] = DEFAULT_SOC,
    dtype: Annotated[str | None, typer.Option("--dtype", show_default="all")] = None,
    backend: common.BackendsOption = None,
    specs: common.SpecsOption = None,
) -> None:
    """Show an op's formula, and each backend's lowering, tiles, buffer use and refusals."""
    try:
        soc = chip(soc).name
    except UnknownChip as error:
        common.fail(error)
    backends, loaded = common.select_backends(backend), common.select_one(op, specs)
    variants = common.select_variants(loaded, [dtype] if dtype else None)
    print("\n".join(_formula(loaded)))
    for chosen in backends if loaded.spec.semantics else ():
        labels: dict[tuple[str, ...], list[str]] = {}
        for variant in variants:
            refusal = chosen.refusal(loaded, variant)
            lines = (f"refused: {refusal}",) if refusal else tuple(chosen.explain(loaded, variant, soc))
            labels.setdefault(lines, []).append(variant.label)
        for lines, alike in labels.items():
            print(
                f"\n{chosen.name}: {' '.join(alike)}",
                *(f"  {line}" for line in lines or ["as written"]),
                sep="\n",
            )


def _formula(op: Op) -> list[str]:
    signature = op.signature
    parameters = ", ".join(signature.parameters)
    lines = [f"{op.name}({parameters}) -> {', '.join(op.spec.outputs)}", op.spec.summary, ""]
    if op.spec.semantics is None:
        return [*lines, "The spec has no `semantics`, so it has no kernels."]
    lines += [f"  {line}" for line in op.spec.semantics.strip().splitlines()] + [""]
    if halves := [
        half for half in HALVES if any(half in variant.tensors.values() for variant in op.variants)
    ]:
        lines.append(f"Widened to float32 when loaded, and rounded once when stored: {', '.join(halves)}.")
    for program in schedule(op.variants[0].graph).programs():
        lines += ["", f"The {program.name} program", *(f"  {line}" for line in str(program).splitlines())]
    return lines
