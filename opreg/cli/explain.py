from collections.abc import Sequence
from typing import Annotated

import typer

from opreg.board import DEFAULT_SOC, UnknownChip, chip
from opreg.cli import common
from opreg.cli.terms import Terms
from opreg.dtypes import HALVES
from opreg.op import Op, Variant
from opreg.schedule import schedule


def explain(
    op: common.OpArgument,
    soc: Annotated[str, typer.Option("--soc", help="The chip to plan for.")] = DEFAULT_SOC,
    dtype: Annotated[str | None, typer.Option("--dtype", show_default="all")] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(
            "--shape",
            metavar="8x4096",
            help="Count what one call costs: the main input's shape, or NAME=8x4096 for each input.",
        ),
    ] = None,
    attr: Annotated[
        list[str] | None, typer.Option("--attr", metavar="NAME=VALUE", help="Of that call, such as dim=0.")
    ] = None,
    backend: common.BackendsOption = None,
    specs: common.SpecsOption = None,
) -> None:
    """Show an op's formula and loops, and each backend's tiles, memory use and refusals."""
    try:
        soc = chip(soc).name
    except UnknownChip as error:
        common.fail(error)
    backends, loaded = common.select_backends(backend), common.select_one(op, specs)
    variants = common.select_variants(loaded, [dtype] if dtype else None)
    if shape:
        from opreg.cli.counts import show_counts  # slow to import

        show_counts(loaded, variants, shape, attr or (), backends, chip(soc))
        return
    if attr:
        common.fail("--attr describes a call, so it needs --shape")
    terms = Terms()
    print(*_formula(loaded, variants, terms), *_gradients(loaded), sep="\n")
    if not loaded.spec.semantics:
        return
    for chosen in backends:
        labels: dict[tuple[str, ...], list[str]] = {}
        for variant in variants:
            refusal = chosen.why_refused(loaded, variant)
            lines = (f"refused: {refusal}",) if refusal else tuple(chosen.explain(loaded, variant, soc))
            labels.setdefault(lines, []).append(variant.label)
        for lines, alike in labels.items():
            paragraph = [f"  {line}" for line in lines or ["computes the formula as it is written"]]
            print(f"\n{chosen.name}: {' '.join(alike)}", *terms.after(paragraph), sep="\n")


def _formula(op: Op, variants: Sequence[Variant], terms: Terms) -> list[str]:
    lines = [_heading(op), op.spec.summary, ""]
    if op.spec.semantics is None:
        return [*lines, "The spec has no `semantics`, so it has no kernels."]
    lines += [*_indented(op), ""]
    if halves := [half for half in HALVES if any(half in variant.tensors.values() for variant in variants)]:
        lines.append(f"Widened to float32 when loaded, and rounded once when stored: {', '.join(halves)}.")
    # Loops differ from word to word. Dtypes share them, but a `scatter_add` of halves takes further steps.
    alike: dict[tuple[object, ...], list[Variant]] = {}
    for variant in variants:
        taken = [step.number for step in op.steps_of(variant)]
        alike.setdefault((*variant.words.values(), *taken), []).append(variant)
    for members in alike.values():
        variant = members[0]
        if len(members) < sum(each.words == variant.words for each in variants):
            lines += ["", f"In {' '.join(each.label for each in members)}:"]
        elif variant.words:
            lines += ["", f"Where {', '.join(f'{name} is {word}' for name, word in variant.words.items())}:"]
        steps = op.steps_of(variant)
        for position, step in enumerate(steps, 1):
            of_step = f" of step {position}" if len(steps) > 1 else ""
            for program in schedule(step.graphs[variant], online=True).programs():
                if step.has_dot and program.name == "held":  # a product always loops over its depth
                    continue
                outline = [f"  {line}" for line in str(program).splitlines()]
                lines += ["", *terms.after([f"The {program.name} program{of_step}", *outline])]
    return lines


def _gradients(op: Op) -> list[str]:
    if op.backward is None:
        return []
    lines = []
    for table in op.backward.tables:
        where = f" of {', '.join(table.variants)}" if table.variants else ""
        lines += ["", f"The backward{where} reads {', '.join(table.reads) or 'only the incoming gradients'}."]
        for gradient in table.gradients:
            if gradient.op is None:
                lines += [f"The gradient of {gradient.input} is {gradient.source or 'zero'}."]
        for derived in map(op.backward.op, table.ops):
            lines += ["", _heading(derived), *_indented(derived)]
    if op.derived:
        lines += ["", f"Each is an op of its own: `opreg explain {op.derived[-1].name}` shows its programs."]
    return lines


def _heading(op: Op) -> str:
    return f"{op.name}({', '.join(op.signature.parameters)}) -> {', '.join(op.spec.outputs)}"


def _indented(op: Op) -> list[str]:
    return [f"  {line}" for line in (op.spec.semantics or "").strip().splitlines()]
