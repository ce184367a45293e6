"""Pass an op's generated kernels through the compiler."""

import sys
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
from opreg.testing import tier
from opreg_triton.ascend.answers import compiled
from opreg_triton.ascend.compiler import Compiled
from opreg_triton.ascend.workers import for_each_op
from opreg_triton.source import layouts_of
from opreg_triton.variants import Variant, variants


@dataclass(frozen=True)
class Checked:
    op: str
    dtype: str
    kernel: str
    answer: Compiled
    is_slow: bool  # it has lost double buffering, or it is a dense float kernel with a scalar loop

    def __str__(self) -> str:
        return f"{self.op} {self.dtype}, {self.kernel}"

    def as_json(self) -> dict[str, Any]:
        return {
            "op": self.op,
            "dtype": self.dtype,
            "kernel": self.kernel,
            "ok": self.answer.ok,
            "ub_bytes": self.answer.ub_bytes,
            "scalar_loops": len(self.answer.scalar_causes),
            "scalar_causes": list(self.answer.scalar_causes),
            "double_buffered": self.answer.double_buffered,
            "error": self.answer.error,
        }


def check(op: Op, folder: Path, target: Chip, sample: bool = False, simt: bool = False) -> list[Checked]:
    """Every dtype in every layout and extreme tile shape, or a sample with each dtype and each layout."""
    found = []
    for launch in _sample(op, folder, target) if sample else variants(op, folder, soc=target.name):
        answer = compiled(launch, target, simt)
        inputs = [op.variant(launch.dtype).tensors[operand.name] for operand in op.signature.inputs]
        must_be_vector = (
            launch.layout != "strided" and "int64" not in inputs and not set(inputs).isdisjoint(FLOATS)
        )
        is_slow = not answer.fits(target) or (must_be_vector and bool(answer.scalar_causes))
        found.append(Checked(op.name, launch.dtype, launch.name, answer, answer.ok and is_slow))
    return found


def compile_report(folder: Path, ops: Sequence[Op]) -> Report:
    """The compiler's part of a test run. The full tier compiles everything, and for the 950 too."""
    report, is_full = Report(), tier() == "full"
    for target in map(chip, ("910B", "950") if is_full else ("910B",)):
        print(f"Compiling for {target.name}", file=sys.stderr, flush=True)
        job = partial(check, folder=folder, target=target, sample=not is_full)
        for checked in (each for of_op in for_each_op(job, ops) for each in of_op):
            if checked.answer.ok:
                report.passed[f"through the compiler only ({target.name})"] += 1
            else:
                report.failed += 1
                print(f"FAILED on {target.name}: {checked}: {checked.answer.error}", file=sys.stderr)
    return report


def scalar_loops_by_cause(checked: Sequence[Checked]) -> dict[str, Counter[str]]:
    """For each cause, the kernels that have it, counted by op."""
    causes: dict[str, Counter[str]] = {}
    for each in checked:
        for cause in set(each.answer.scalar_causes):
            causes.setdefault(cause, Counter())[each.op] += 1
    return dict(sorted(causes.items()))


def _sample(op: Op, folder: Path, target: Chip) -> Iterator[Variant]:
    """Dtypes, layouts and tile shapes take turns."""
    labels, layouts = [variant.label for variant in op.variants], layouts_of(op)
    for turn in range(max(len(labels), len(layouts))):
        label, layout = labels[turn % len(labels)], layouts[turn % len(layouts)]
        shapes = list(variants(op, folder, soc=target.name, dtypes=[label], layouts=[layout]))
        yield from [shapes[turn // len(layouts) % len(shapes)]] if shapes else ()
