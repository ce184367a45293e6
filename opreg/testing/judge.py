"""Run a kernel on a case, and fail with an explanation if anything is amiss."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opreg.dtypes import Array
from opreg.testing.acceptance import acceptance
from opreg.testing.case import Case
from opreg.testing.diagnosis import describe
from opreg.testing.memory import buffer_of, stray_writes

Kernel = Callable[[Mapping[str, Array | None], Mapping[str, Any], Mapping[str, Array]], object]


def check_case(case: Case, kernel: Kernel, repeat: str = "") -> None:
    """`kernel(inputs, attrs, outputs)` fills the outputs. `repeat` is the command for this case alone."""
    __tracebackhide__ = True
    inputs, outputs, faults = run_guarded(case, kernel)
    _raise_if_any(case, faults + _wrong_values(case, inputs, outputs), repeat)


def run_guarded(case: Case, kernel: Kernel) -> tuple[dict[str, Array | None], dict[str, Array], list[str]]:
    """The inputs as drawn, the kernel's outputs, and what else it wrote."""
    inputs, outputs = case.draw(), case.poisoned_outputs()
    before = {name: buffer_of(array)[0].copy() for name, array in inputs.items() if array is not None}
    kernel(inputs, case.attrs, outputs)
    faults = [
        f"input {name} was changed"
        for name, array in inputs.items()
        if array is not None and not np.array_equal(buffer_of(array)[0], before[name])
    ]
    for name, array in outputs.items():
        if (stray := stray_writes(array)).size:
            place = (
                f"{-stray[0]} before its start" if stray[0] < 0 else f"{stray[0] - array.nbytes} past its end"
            )
            faults.append(f"{name}: {stray.size} bytes outside the tensor were written, from byte {place}")
    return case.draw() if faults else inputs, outputs, faults


def failure_text(case: Case, faults: Sequence[str], repeat: str) -> str:
    details = [f"{case.plan.layout} layout"] * (case.op.spec.semantics is not None)
    details += [f"{name}={value}" for name, value in case.attrs.items()]
    heading = f"{case.op.name} {case.name}" + f" ({', '.join(details)})" * bool(details)
    return "\n".join([heading, *faults, *[f"repeat: {repeat}"] * bool(repeat)])


def check_outputs(
    case: Case, inputs: Mapping[str, Array | None], outputs: Mapping[str, Array], repeat: str = ""
) -> None:
    __tracebackhide__ = True
    _raise_if_any(case, _wrong_values(case, inputs, outputs), repeat)


def _wrong_values(case: Case, inputs: Mapping[str, Array | None], outputs: Mapping[str, Array]) -> list[str]:
    faults = []
    for name, bounds in acceptance(case.op, inputs, case.attrs).items():
        got, expected = outputs[name], bounds.lower
        if (got.dtype, got.shape) != (expected.dtype, expected.shape):
            faults.append(
                f"{name} is {got.dtype}{list(got.shape)}, not {expected.dtype}{list(expected.shape)}"
            )
        elif (wrong := ~bounds.accepts(got)).any():
            faults.append(describe(case, inputs, name, got, bounds, wrong))
    return faults


def _raise_if_any(case: Case, faults: list[str], repeat: str) -> None:
    __tracebackhide__ = True
    if faults:
        raise AssertionError(failure_text(case, faults, repeat))
