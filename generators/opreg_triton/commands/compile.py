import json
import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from opreg.board import DEFAULT_SOC, Chip, UnknownChip, chip
from opreg.cli import common
from opreg.op import with_derived
from opreg_triton.commands.shared import (
    CompilerOption,
    JobsOption,
    chosen_compilers,
    generated_folder,
    with_progress,
)

if TYPE_CHECKING:
    from opreg_triton.ascend.check import Checked


def compile_(
    ops: common.OpsArgument = None,
    every: common.AllOption = False,
    specs: common.SpecsOption = None,
    soc: Annotated[str, typer.Option(help="A chip, or a family: 910B, 910_93 or 950.")] = DEFAULT_SOC,
    compiler: CompilerOption = None,
    as_json: common.JsonOption = False,
    sample: Annotated[
        bool, typer.Option("--sample", help="Each dtype, kernel and layout at least once.")
    ] = False,
    simt: Annotated[
        bool, typer.Option("--simt", help="Compile as force_simt_only does, on the 950.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail if a kernel is marked slow.")] = False,
    jobs: JobsOption = None,
) -> None:
    """Pass the Triton kernels through Ascend's compiler, and report UB bytes and scalar loops."""
    from opreg_triton import backend
    from opreg_triton.ascend.check import check
    from opreg_triton.ascend.compilers import RELEASES
    from opreg_triton.ascend.workers import for_each_op

    try:
        target = chip(soc)
    except UnknownChip as error:
        common.fail(error)
    if simt and target.family.arch != "a5":
        common.fail(f"{target.name} has no SIMT mode; pass --soc 950")
    selection = common.select_named(ops, every, specs)
    selection.raise_problems()
    with_gradients = with_derived(selection.ops)
    for op in with_gradients:
        for variant in op.variants:
            if reason := backend.refusal(op, variant) if variant.formula else "the spec has no `semantics`":
                print(f"{op.name} {variant.label} is refused: {reason}", file=sys.stderr)
    kept = [op for op in with_gradients if backend.variants(op) and backend.variants(op.forward or op)]
    if not kept:
        common.fail("there is no kernel to compile", common.CHECK_FAILED)

    compilers = chosen_compilers(compiler, target, otherwise=RELEASES[target.family.arch][-1:])
    folder = generated_folder(kept)
    job = partial(check, folder=folder, target=target, compilers=compilers, sample=sample, simt=simt)
    answers = with_progress(for_each_op(job, kept, jobs), kept, "compiled")
    checked = [each for _, of_op in answers for each in of_op]
    if as_json:
        print(json.dumps([each.as_json() for each in checked], indent=2))
    else:
        for name in (each.name for each in compilers):
            _show([each for each in checked if each.compiler == name], target, name)
    if any(not each.answer.ok or (strict and each.is_slow) for each in checked):
        raise typer.Exit(common.CHECK_FAILED)


def _show(checked: "list[Checked]", target: Chip, compiler: str) -> None:
    from opreg_triton.ascend.check import scalar_loops_by_cause

    width = max(len(str(each)) for each in checked)
    for each in checked:
        answer = each.answer
        notes = ["SLOW", *each.remarks] if each.is_slow else each.remarks
        outcome = f"{answer.ub_bytes:>7,} B  {', '.join(notes)}" if answer.ok else f"FAILED: {answer.error}"
        print(f"{each!s:{width}}  {outcome}".rstrip())
    print()
    for cause, ops in scalar_loops_by_cause(checked).items():
        print(f"Scalar loop ({cause}) in {ops.total()} kernels of: {', '.join(ops)}")
    failed, slow = sum(not each.answer.ok for each in checked), sum(each.is_slow for each in checked)
    counts = f"{len(checked)} kernels, {failed} failed, {slow} slow"
    print(f"{target.name}, {target.ub_bytes:,} B of UB, compiler {compiler}: {counts}")
