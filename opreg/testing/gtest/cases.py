"""Turn derived cases into gtests: their names, their plans as arguments, and their intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from opreg.dtypes import FLOATS
from opreg.op import Op, Variant
from opreg.runtime.arrays import with_constants
from opreg.runtime.dispatch import Plan
from opreg.testing.acceptance import Bounds, acceptance
from opreg.testing.case import Case
from opreg.testing.derive import Tile, TileOf, derive_cases, spec_cases
from opreg.testing.gtest.data import Argument, CaseData, Expected
from opreg.testing.sketch import Sketch

_C_NAMES = {"float32": "float", "float16": "half"}


def suite_name(op: Op) -> str:
    return f"{op.name.upper()}_Test"


def named_cases(op: Op, variants: Sequence[Variant]) -> dict[str, Case]:
    """The cases that get a TEST_F, by names such as case_float_64x64: the spec's own, or else a plain one."""
    cases = [case for variant in variants for case in spec_cases(op, variant)]
    plainest = next((variant for variant in variants if variant.dtype == "float32"), variants[0])
    plain = None if cases else Sketch((64, 64)).fit(op, plainest)
    return {_name(case): case for case in ([plain] if plain else cases)}


def gtest_cases(op: Op, variants: Sequence[Variant], tile: Tile | TileOf = (8, 32)) -> Iterator[CaseData]:
    """The named cases and the tier's derived ones. In each layout, one is run again in place."""
    cases = named_cases(op, variants)
    for case in derive_cases(op, variants, tile):
        cases.setdefault(_name(case), case)
    done_in_place = set()
    for name, case in cases.items():
        yield (data := case_data(name, case))
        if case.plan.layout not in done_in_place and (outputs := _in_place(case, data)):
            done_in_place.add(case.plan.layout)
            yield replace(data, name=f"{name}_in_place", outputs={**data.outputs, **outputs})


def case_data(name: str, case: Case) -> CaseData:
    drawn = case.draw()
    outputs = {output: _expected(bounds) for output, bounds in acceptance(case.op, drawn, case.attrs).items()}
    return CaseData(name, with_constants(case.plan, drawn), outputs, plan_arguments(case.plan))


def _name(case: Case) -> str:
    words = case.name.removesuffix("-spec").split("-")
    return "_".join(["case", *(_C_NAMES.get(word, word) for word in words)])


def _in_place(case: Case, data: CaseData) -> dict[str, Expected]:
    """The first output that is walked just as an input is, set to overwrite that input."""
    plan, signature = case.plan, case.op.signature
    walks = {
        operand.name: (plan.tensors[operand.name], [plan.ports[port][1:4] for port in operand.ports])
        for operand in (*signature.inputs, *signature.outputs)
    }
    for output, expected in data.outputs.items():
        for source in data.inputs:
            if walks[source] == walks[output] and expected.golden.size > 1:
                return {output: replace(expected, overwrites=source)}
    return {}


def _expected(bounds: Bounds) -> Expected:
    dtype = bounds.lower.dtype
    if dtype.name not in FLOATS:
        return Expected(bounds.lower, bounds.lower, bounds.upper, bounds.nan)
    with np.errstate(all="ignore"):
        lower, upper = bounds.lower.astype(np.float64), bounds.upper.astype(np.float64)
        golden = np.where(np.isinf(lower), upper, np.where(np.isinf(upper), lower, (lower + upper) / 2))
    if not bounds.signed:
        lower, upper = np.where(lower == 0, -0.0, lower), np.where(upper == 0, 0.0, upper)
    lower, upper = np.where(np.isnan(lower), np.inf, lower), np.where(np.isnan(upper), -np.inf, upper)
    return Expected(golden.astype(dtype), lower.astype(dtype), upper.astype(dtype), bounds.nan)


def plan_arguments(plan: Plan) -> dict[str, Argument]:
    scalars = {name: value for name, value in plan.scalars.items() if isinstance(value, int | float)}
    arguments: dict[str, Argument] = {
        "dtypes": list(plan.dtypes.values()),
        "layout": plan.layout,
        "empty": plan.empty,
        "kept": plan.kept,
        "reduced": plan.reduced,
        "scalars": list(scalars),
        **{f"scalar.{name}": value for name, value in scalars.items()},
        "ports": list(plan.ports),
    }
    for name, port in plan.ports.items():
        arguments |= {
            f"port.{name}.{key}": value for key, value in port._asdict().items() if value is not None
        }
    return arguments


_arguments = plan_arguments
