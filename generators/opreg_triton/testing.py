"""What the generated tests call: their cases, and the check of one."""

import sys
from collections.abc import Callable
from typing import Any

import pytest

from opreg.dtypes import ITEMSIZE
from opreg.op import Op, Variant
from opreg.testing import Case, check_case, derive_cases, tier
from opreg.testing.sketch import Sketch
from opreg.testing.tensors import torch_kernel
from opreg_triton.loading import choose_device
from opreg_triton.source import dtypes_key, layouts_of

LONG = 2**30
# CUDA compiles other code where 16 divides the extents, and the derived cases are mostly odd.
ALIGNED = (Sketch((48, 80)), Sketch((2, 16, 48), "row", dim=1))
MANY_ODD_ROWS = Sketch((540, 2064))
_PLACES = {"npu": "on a board", "cuda": "on a GPU", "cpu": "in a simulator (Triton's interpreter)"}


def cases_for(op: Op, function: Callable[..., Any]) -> list[Case]:
    """Cases at the edges of the tiles that the schedule in force chooses."""
    from opreg_triton.support._machine import SCHEDULE

    operator = sys.modules[function.__module__].OPERATOR
    variants = [variant for variant in op.variants if dtypes_key(variant) in operator.by_dtypes]
    cases = derive_cases(op, variants, lambda variant, layout: _tile(op, operator, variant, layout))
    if SCHEDULE == "cuda":
        for turn, variant in enumerate(variants):
            sketches = [*ALIGNED] if tier() == "full" else [ALIGNED[turn % 2]]
            sketches += [MANY_ODD_ROWS] * (tier() == "full" and bool(op.signature.reduced) and not turn)
            cases += filter(None, (sketch.fit(op, variant) for sketch in sketches))
    elif not op.signature.reduced:
        # Ascend's tile grows to fit a row, so only a row longer than the whole tile meets its last column.
        for variant in variants if tier() == "full" else variants[-1:]:
            _, dense, strided = operator.by_dtypes[dtypes_key(variant)][1]["a2a3"]
            sketches = [
                Sketch((2, dense + 5), storage="pitched"),
                Sketch((2, strided + 5), storage="stepped"),
            ]
            cases += filter(None, (sketch.fit(op, variant) for sketch in sketches))
    return list({case.name: case for case in cases}.values())


def check(case: Case, function: Callable[..., Any], request: pytest.FixtureRequest) -> None:
    from opreg_triton.support._machine import SCHEDULE

    __tracebackhide__ = True
    device = choose_device()
    schedule = f", with the {'CUDA' if SCHEDULE == 'cuda' else 'Ascend'} schedule" * (device.kind == "cuda")
    request.node.user_properties.append(("place", _PLACES[device.kind] + schedule))
    settings = f"OPREG_TIER={tier()} OPREG_SCHEDULE={SCHEDULE}"
    check_case(
        case, torch_kernel(function, device), f"{settings} pytest '{request.path}::{request.node.name}'"
    )


def _tile(op: Op, operator: Any, variant: Variant, layout: str) -> tuple[int, int]:
    """A tile's shape follows the call's, so this is the one for a typical call in the layout."""
    import torch

    from opreg_triton.support._machine import machine_of
    from opreg_triton.support._schedule import LONGEST_HELD, Problem, Tiling, choose

    machine = machine_of(torch.device(str(choose_device())))
    kernels, by_arch = operator.by_dtypes[dtypes_key(variant)]
    budgets = dict(zip(layouts_of(op), by_arch.get(machine.arch, ()), strict=False))
    itemsizes = tuple(ITEMSIZE[dtype] for dtype in variant.tensors.values())

    def tiling(rows: int, columns: int, is_dense: bool = True, is_transposed: bool = False) -> Tiling:
        problem = Problem(
            1, rows, columns, kernels.reads, False, is_dense, is_transposed, is_transposed, itemsizes
        )
        return choose(problem, machine, budgets)

    if layout == "flat":
        return 1, tiling(1, LONG).columns
    if layout == "rows":  # the long case is a little over two of these
        longest = max(budgets["rows"], budgets["chunks"]) if budgets else LONGEST_HELD // 2
        return tiling(LONG, 64).rows or 1, longest
    if layout == "columns":
        chosen = tiling(32, LONG, is_dense=False, is_transposed=True)
        return chosen.columns, chosen.rows or 1
    chosen = tiling(LONG, 64, layout == "tiles", is_transposed=layout == "tiles" and not budgets)
    return (chosen.rows, chosen.columns) if chosen.rows else (chosen.columns // 64, 64)
