import sys
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from opreg.board import UnknownChip, chip
from opreg.cli import common
from opreg_triton.commands.shared import (
    CompilerOption,
    JobsOption,
    chosen_compilers,
    generated_folder,
    with_progress,
)


def tune(
    ops: common.OpsArgument = None,
    every: common.AllOption = False,
    soc: Annotated[
        list[str] | None, typer.Option(show_default="910B and 950", help="A chip or family. May be repeated.")
    ] = None,
    compiler: CompilerOption = None,
    jobs: JobsOption = None,
) -> None:
    """Ask Ascend's compiler for the largest Triton tiles, and record them in specs/ascend-tiles.json."""
    from opreg_triton.ascend import search, tuning
    from opreg_triton.ascend.compilers import RELEASES
    from opreg_triton.ascend.workers import for_each_op

    try:
        targets = {target.family.arch: target for target in map(chip, soc or ("910B", "950"))}
    except UnknownChip as error:
        common.fail(error)
    selection = common.select_named(ops, every, None)
    selection.raise_problems()
    # A spec's own tile may be refused for want of the very answers that this finds.
    kept = [
        replace(
            op, spec=op.spec.model_copy(update={"tiling": {}, "backward": None}), source=None, forward=None
        )
        for op in selection.ops
        if op.spec.semantics is not None
    ]
    if not kept:
        common.fail("there is no kernel to tune", common.CHECK_FAILED)
    compilers = {arch: chosen_compilers(compiler, target, RELEASES[arch]) for arch, target in targets.items()}
    folder, failures = generated_folder(kept), []
    for arch, target in targets.items():
        job = partial(search.tune, folder=folder, chip=target, compilers=compilers[arch])
        answers = for_each_op(job, kept, jobs)
        for op, tiles in with_progress(answers, kept, f"tuned for {target.name}"):
            if isinstance(tiles, str):
                failures.append(f"FAILED on {target.name}: {tiles}")
                print(failures[-1], file=sys.stderr)
            else:
                tuning.record(op, arch, tiles, [each.build for each in compilers[arch]])
    if failures:
        common.fail(f"{len(failures)} failed; the rest are in {tuning.PROJECT_FILE}", common.CHECK_FAILED)
    print(f"Wrote {tuning.PROJECT_FILE}. Run `opreg gen` to use the new tiles, and commit both.")
