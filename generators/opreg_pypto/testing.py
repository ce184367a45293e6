"""What the generated tests call: their cases, and the check of one."""

import inspect
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from opreg.cache import cache_root, digest
from opreg.op import Op, Variant
from opreg.testing import Case, check_case, derive_cases, tier
from opreg.testing.tensors import torch_kernel
from opreg_pypto import backend
from opreg_pypto.board_rules import board_rules
from opreg_pypto.lowering import lowered
from opreg_pypto.running import device_for
from opreg_pypto.support._forms import REDUCTION_ROWS, RESIDENT_TILES


class Trial(NamedTuple):
    case: Case
    codegen: bool  # on the CPU, whether it also goes through code generation


def trials(op: Op) -> list[Any]:
    """Code generation takes most of a case's time, so one case for each body asks for it.

    In the full tier that is one for each body, dtype and layout.
    """
    variants, seen, chosen = backend.variants(op), set(), []
    for case in derive_cases(op, variants, lambda variant, layout: _tile(op, variants, variant, layout)):
        program = lowered(op, case.variant)
        is_long = bool(case.plan.reduced) and case.plan.reduced[-1] > RESIDENT_TILES * program.tiling.elements
        finer = (case.variant.label, case.plan.layout) if tier() == "full" else ()
        body = None if case.plan.empty else (program.graph, is_long, finer)
        codegen = body is not None and body not in seen
        chosen.append(pytest.param(Trial(case, codegen), id=case.name))
        seen.add(body)
    return chosen


def check(trial: Trial, function: Callable[..., Any], request: pytest.FixtureRequest) -> None:
    __tracebackhide__ = True
    case, generated = trial.case, _codegen_record(trial.case, function)
    codegen = trial.codegen and not generated.exists()
    exact = not any(node.op == "sum" for node in case.variant.graph.nodes)
    with device_for(function, codegen=codegen, exact=exact) as device, board_rules():
        stages = "passes and code generation" if trial.codegen else "passes"
        place = "on a board" if device.kind == "npu" else f"in a simulator (PyPTO's verifier and {stages})"
        request.node.user_properties.append(("place", place))
        check_case(case, torch_kernel(function, device), f"pytest '{request.path}::{request.node.name}'")
    if codegen and device.kind == "cpu":
        generated.parent.mkdir(parents=True, exist_ok=True)
        generated.touch()


def _codegen_record(case: Case, function: Callable[..., Any]) -> Path:
    """A file that exists once these very sources have passed code generation for this case."""
    module = Path(inspect.getfile(function))
    sources = [path.read_bytes() for path in (module, *sorted(module.parent.glob("_*.py")))]
    return cache_root() / "pypto" / "codegen" / digest(version("pypto"), case.name, repr(case.plan), *sources)


def _tile(op: Op, variants: list[Variant], variant: Variant, layout: str) -> tuple[int, int]:
    """The edges that cases straddle. Tiles follow a call's extents, so these are typical ones."""
    program = lowered(op, variant)
    elements = program.tiling.elements
    if layout == "flat":
        return 1, elements
    if len(program.tiling.view) == 2 and not program.graph.reduced:
        return program.tiling.view[0], program.tiling.view[1]
    if layout not in ("rows", "columns"):
        return max(elements // 256, 1), 128
    # The long case is just over two of these. Dtypes that share a body take turns, so that their rows are
    # streamed, held as several tiles, and held as one.
    sharing = [other for other in variants if lowered(op, other).graph == program.graph]
    tiles = (RESIDENT_TILES / 2, 1 / 2, 1 / 16)[min(sharing.index(variant), 2) if tier() == "quick" else 0]
    if layout == "rows":
        return min(max(elements // 64, 1), REDUCTION_ROWS), int(tiles * elements)
    return int(tiles * REDUCTION_ROWS), max(elements // REDUCTION_ROWS, 32)
