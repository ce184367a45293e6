"""Pass an op's generated kernels through the compiler."""

import sys
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from opreg.backend import Report
from opreg.board import Chip, chip
from opreg.dtypes import FLOATS
from opreg.op import Op
from opreg.testing import sharing, tier
from opreg_triton.ascend.answers import Question
from opreg_triton.ascend.compiler import Target
from opreg_triton.ascend.compilers import RELEASES, Compiler, choose
from opreg_triton.ascend.logs import Compiled
from opreg_triton.ascend.planner import compiled_layouts, step_layout
from opreg_triton.ascend.specialisations import Specialisation, specialisations
from opreg_triton.ascend.workers import for_each_op
from opreg_triton.nests.shifts import may_load_far_behind
from opreg_triton.nests.subscripts import picks_elements, with_shifts


@dataclass(frozen=True)
class Checked:
    op: str
    dtype: str
    kernel: str
    compiler: str
    answer: Compiled
    lost_a_buffer: bool
    must_be_vector: bool  # it takes floats, and dense or broadcast input
    is_crowded: bool = False  # it overflowed in one run and fitted in another

    @property
    def is_slow(self) -> bool:
        return self.lost_a_buffer or (self.must_be_vector and bool(self.answer.scalar_causes))

    @property
    def remarks(self) -> list[str]:
        remarks = []
        if self.lost_a_buffer:
            remarks.append("single buffer")
        elif self.is_crowded:
            remarks.append("fits only in some runs")
        if self.answer.took_older_vectoriser:
            remarks.append("older vectoriser")
        return remarks + [f"scalar loop ({cause})" for cause in dict.fromkeys(self.answer.scalar_causes)]

    def __str__(self) -> str:
        return f"{self.op} {self.dtype}, {self.kernel}"

    def as_json(self) -> dict[str, Any]:
        return {
            "op": self.op,
            "dtype": self.dtype,
            "kernel": self.kernel,
            "compiler": self.compiler,
            "ok": self.answer.ok,
            "slow": self.is_slow,
            "crowded": self.is_crowded,
            "ub_bytes": self.answer.ub_bytes,
            "scalar_loops": len(self.answer.scalar_causes),
            "scalar_causes": list(self.answer.scalar_causes),
            "double_buffered": self.answer.double_buffered,
            "older_vectoriser": self.answer.took_older_vectoriser,
            "error": self.answer.error,
        }


def check(
    op: Op,
    folder: Path,
    target: Chip,
    compilers: Sequence[Compiler],
    sample: bool = False,
    simt: bool = False,
    in_turns: bool = False,
) -> list[Checked]:
    """Every dtype in every layout and extreme tile shape, or a sample with each dtype and each kernel.

    With `in_turns` each kernel goes to one of the compilers, and the op's name says which comes first.
    """
    found = []
    launches = specialisations(op, folder, soc=target.name)
    if sample:
        launches = (_thin_sample if in_turns else _sample)(op, folder, target)
    for turn, launch in enumerate(launches, zlib.crc32(op.name.encode())):
        question = Question(launch, Target(target, simt, launch.double_buffered))
        inputs = {op.variant(launch.dtype).tensors[operand.name] for operand in op.signature.inputs}
        must_be_vector = launch.layout != "strided" and not inputs.isdisjoint(FLOATS)
        must_be_vector &= not _has_no_vector_form(op, launch)
        asked = [compilers[turn % len(compilers)]] if in_turns else compilers
        for compiler in asked:
            answer, is_crowded = question.best_answer(compiler)
            lost_a_buffer = answer.ok and launch.double_buffered and not answer.fits(target)
            found.append(
                Checked(
                    op.name,
                    launch.dtype,
                    launch.name,
                    compiler.name,
                    answer,
                    lost_a_buffer,
                    must_be_vector,
                    is_crowded,
                )
            )
    return found


def _has_no_vector_form(op: Op, launch: Specialisation) -> bool:
    """The 910B fetches single elements one at a time."""
    variant = op.variant(launch.dtype)
    steps = [step for step in op.steps_of(variant) if step_layout(step) == launch.layout]
    graphs = [(step, with_shifts(step.graphs[variant])) for step in steps]
    return any(picks_elements(graph) or may_load_far_behind(op, step, graph) for step, graph in graphs)


def compile_report(folder: Path, ops: Sequence[Op]) -> Report:
    """The compilers' part of a test run: CANN's, or else the oldest and the newest. A slow kernel fails.

    The full tier compiles everything, and for the 950 too. In a thin run the compilers take turns.
    """
    report, is_full = Report(), tier() == "full"
    for target in map(chip, ("910B", "950") if is_full else ("910B",)):
        oldest, *_, newest = RELEASES[target.family.arch]
        compilers = choose([], target, otherwise=[oldest, newest])
        names = " and ".join(compiler.name for compiler in compilers)
        print(f"Compiling for {target.name} with {names}", file=sys.stderr, flush=True)
        job = partial(check, folder=folder, target=target, compilers=compilers, sample=not is_full)
        job = partial(job, in_turns=sharing.is_thin())
        for checked in (each for of_op in for_each_op(job, ops) for each in of_op):
            if checked.answer.ok and not checked.is_slow:
                report.passed[f"through the compiler only ({target.name})"] += 1
                if checked.is_crowded:
                    advice = f"fits only in some runs; `opreg tune {checked.op}` finds a safer tile"
                    print(f"On {target.name} with {checked.compiler}: {checked}: {advice}", file=sys.stderr)
            else:
                report.failed += 1
                fault = checked.answer.error or f"slow: {', '.join(checked.remarks)}"
                print(f"FAILED on {target.name} with {checked.compiler}: {checked}: {fault}", file=sys.stderr)
    return report


def scalar_loops_by_cause(checked: Sequence[Checked]) -> dict[str, Counter[str]]:
    """For each cause, the kernels that have it, counted by op."""
    causes: dict[str, Counter[str]] = {}
    for each in checked:
        for cause in set(each.answer.scalar_causes):
            causes.setdefault(cause, Counter())[each.op] += 1
    return dict(sorted(causes.items()))


def _sample(op: Op, folder: Path, target: Chip) -> Iterator[Specialisation]:
    """Each dtype, and each kernel in each of its layouts. Dtypes and tile shapes take turns."""
    by_dtype: dict[str, list[Specialisation]] = {}
    by_kernel: dict[tuple[str, str, bool], dict[str, list[Specialisation]]] = {}
    for launch in specialisations(op, folder, soc=target.name):
        by_dtype.setdefault(launch.dtype, []).append(launch)
        key = launch.kernel.__name__, launch.layout, launch.double_buffered
        by_kernel.setdefault(key, {}).setdefault(launch.dtype, []).append(launch)
    times = dict.fromkeys(by_dtype, 0)
    for shapes in by_kernel.values():
        rarest = min(shapes, key=times.__getitem__)
        yield shapes[rarest][times[rarest] % len(shapes[rarest])]
        times[rarest] += 1
    for turn, (dtype, launches) in enumerate(by_dtype.items()):
        if not times[dtype]:
            yield launches[turn % len(launches)]


def _thin_sample(op: Op, folder: Path, target: Chip) -> Iterator[Specialisation]:
    """One kernel of each layout. Dtypes and tile shapes take turns, from where the op's name says."""
    labels, layouts = [variant.label for variant in op.variants], compiled_layouts(op)
    first = sharing.own_number(op) % (len(labels) * len(layouts))
    for turn in range(first, first + len(layouts)):
        label, layout = labels[turn % len(labels)], layouts[turn % len(layouts)]
        shapes = list(specialisations(op, folder, soc=target.name, dtypes=[label], layouts=[layout]))
        if shapes:
            usual = shapes[turn // len(layouts) % len(shapes)]
            yield from (shape for shape in shapes if shape is usual or not shape.double_buffered)
