"""Turn derived cases into gtests: their names, their tensors and their intervals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from opreg.dtypes import FLOATS
from opreg.lower.centring import subtracted_means
from opreg.op import Op, Variant
from opreg.runtime.arrays import with_constants
from opreg.testing.acceptance import Bounds
from opreg.testing.case import Case
from opreg.testing.derive import derive_cases, spec_cases
from opreg.testing.gtest.data import Argument, CaseData, Expected
from opreg.testing.sketch import Sketch
from opreg.testing.tiles import Tiler

_C_NAMES = {"float32": "float", "float16": "half"}


def suite_name(op: Op) -> str:
    return f"{op.name.upper()}_Test"


def named_cases(op: Op, variants: Sequence[Variant]) -> dict[str, Case]:
    """The cases that get a TEST_F, by names such as case_float_64x64: the spec's own, or else a plain one."""
    cases = [case for variant in variants for case in spec_cases(op, variant)]
    plainest = next((variant for variant in variants if variant.dtype == "float32"), variants[0])
    plain = None if cases else Sketch((64, 64)).fit(op, plainest)
    return {_name(case): case for case in ([plain] if plain else cases)}


def gtest_cases(
    op: Op,
    variants: Sequence[Variant],
    tiler: Tiler | None = None,
    arguments: Callable[[Case], Mapping[str, Argument]] | None = None,
) -> Iterator[CaseData]:
    """The named cases and the tier's derived ones. `arguments` gives what the fixture needs to launch one."""
    cases = named_cases(op, variants)
    if tiler is not None:
        cases = {name: tiler.placed(case) for name, case in cases.items()}
    for case in derive_cases(op, variants, tiler):
        cases.setdefault(_name(case), case)
    for name, case in cases.items():
        yield case_data(name, case, arguments(case) if arguments else None)


def case_data(name: str, case: Case, arguments: Mapping[str, Argument] | None = None) -> CaseData:
    """An input that is a number, or left out, becomes a 0-d tensor of the dtype that kernels compute in."""
    drawn, plan = case.draw(), case.plan
    inputs = with_constants(plan, drawn)
    outputs = {
        output: replace(
            _expected(bounds),
            overwrites=case.aliases.get(output),
            strides=plan.tensors[output].strides,
            true=_true_result(case, bounds),
        )
        for output, bounds in case.bounds(drawn).items()
    }
    fields = dict(arguments or {})
    if case.must_raise:
        fields["raises"] = True
    if case.program:
        fields["program"] = case.program
    return CaseData(name, inputs, outputs, fields)


def _name(case: Case) -> str:
    words = case.name.removesuffix("-spec").split("-")
    return "_".join(["case", *(_C_NAMES.get(word, word) for word in words)])


def _true_result(case: Case, bounds: Bounds) -> Expected | None:
    """Generated code follows the formula, except that a variance's mean does not overflow with its sum."""
    if bounds.better and subtracted_means(case.variant.graph) and bounds.lower.dtype.name in FLOATS:
        is_finite = np.isfinite(bounds.lower) & np.isfinite(bounds.upper)
        return None if is_finite.all() else _expected(bounds.better())
    return None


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
