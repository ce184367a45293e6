"""Run one case, and judge it by either standard."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from opreg.dtypes import FLOATS, Array
from opreg.errors import Unsupported
from opreg.testing import Bounds, acceptance
from opreg.testing.acceptance import has_index_outside
from opreg.testing.diagnosis import describe
from opreg.testing.frame import Input
from opreg.testing.judge import Kernel, run_guarded
from opreg.testing.oracle import run_oracle
from opreg.verify import cann
from opreg.verify.cases import Trial
from opreg.verify.isolation import KernelFault


class Standard(StrEnum):
    INTERVALS = "intervals"
    CANN = "cann"


class OracleError(Exception):
    """The oracle has no answer for a case. That is a fault of the spec, and it ends the run."""


class Mismatch(NamedTuple):
    got: Array
    bounds: Bounds
    wrong: Array


@dataclass(frozen=True)
class Verdict:
    trial: Trial
    faults: list[str]  # empty for a pass
    mismatches: Mapping[str, Mismatch] = field(default_factory=dict)  # by output

    @property
    def summary(self) -> str:
        return self.faults[0].partition("\n")[0]

    @property
    def kind(self) -> str:
        """What stays the same about a fault when the shape changes."""
        if len(self.faults) == len(self.mismatches):
            return "wrong values"
        return re.sub(r"\d+|\[.*?\]", "", self.summary)[:60]


def judge(trial: Trial, kernel: Kernel, standard: Standard) -> Verdict:
    if trial.op.forms and has_index_outside(trial.op, trial.draw(), trial.attrs):
        raise Unsupported("an index was drawn out of range; give its input a `range` in the spec")
    try:
        inputs, outputs, faults = run_guarded(trial, lambda x, _, y: kernel(x, trial.keywords, y))
    except KernelFault as fault:
        return Verdict(trial, [str(fault)])
    mismatches = {}
    rule = _by_cann if standard == Standard.CANN else _by_intervals
    for name, ruling in rule(trial, inputs, outputs) if not trial.plan.empty else ():
        if ruling.wrong.any():
            mismatches[name] = Mismatch(outputs[name], ruling.bounds, ruling.wrong)
            faults.append("\n  ".join([describe(trial, inputs, name, *mismatches[name]), *ruling.reasons]))
    return Verdict(trial, faults, mismatches)


def _by_intervals(
    trial: Trial, inputs: Mapping[str, Input], outputs: Mapping[str, Array]
) -> Iterator[tuple[str, cann.Ruling]]:
    for name, bounds in acceptance(trial.op, inputs, trial.attrs, fast_exp=True).items():
        yield name, cann.Ruling([], np.asarray(~bounds.accepts(outputs[name])), bounds)


def _by_cann(
    trial: Trial, inputs: Mapping[str, Input], outputs: Mapping[str, Array]
) -> Iterator[tuple[str, cann.Ruling]]:
    """The rule is for floats. Other outputs keep their intervals, or must equal the oracle's."""
    op = trial.op

    @cache
    def golden(widen: bool) -> Mapping[str, Array]:
        if op.spec.oracle is None:
            results: Any = op.run(*inputs.values(), **trial.attrs)
            return dict(zip(outputs, results if len(outputs) > 1 else [results], strict=True))
        try:
            return run_oracle(op, inputs, trial.attrs, widen)
        except Exception as error:
            if not widen:  # without a same-precision reference, the rule allows no more than its limits
                return golden(True)
            raise OracleError(f"on {trial.name} it raised {type(error).__name__}: {error}") from error

    intervals = acceptance(op, inputs, trial.attrs, doubles=True) if op.spec.semantics else {}
    for name, got in outputs.items():
        true, nowhere = golden(True)[name], np.zeros(got.shape, bool)
        if got.dtype.name in FLOATS:
            # Where float32 overflows or underflows, float64's answer is not the op's.
            counted = ~(intervals[name].out_of_range if intervals else nowhere)
            if trial.flaw and not intervals:  # with no formula, an infinity's NaN is the oracle's own doing
                counted = np.asarray(~np.isnan(true))
            yield name, cann.judge(got, true, lambda name=name: golden(False)[name], counted)  # type: ignore[misc]
        else:
            bounds = intervals.get(name) or Bounds(true, true, nowhere, False, nowhere)
            yield name, cann.Ruling([], np.asarray(~bounds.accepts(got)), bounds)
