"""Run a kernel on a case, and fail with an explanation if anything is amiss."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opreg.dtypes import Array
from opreg.testing.acceptance import Bounds
from opreg.testing.case import Case
from opreg.testing.diagnosis import describe
from opreg.testing.frame import Input
from opreg.testing.memory import buffer_of, stray_writes

# Takes inputs, attributes and outputs. In place, an output is the very array that an input is.
Kernel = Callable[[Mapping[str, Any], Mapping[str, Any], Mapping[str, Array]], object]


def check_case(case: Case, kernel: Kernel, repeat: str = "") -> dict[str, Bounds] | None:
    """`kernel(inputs, attrs, outputs)` fills the outputs. `repeat` is the command for this case alone.

    Returns the intervals that the outputs met, or None if the kernel rightly raised.
    """
    __tracebackhide__ = True
    if case.must_raise:
        try:
            run_guarded(case, kernel)
        except IndexError:
            return None
        _raise_if_any(case, ["an index is out of range, but no IndexError was raised"], repeat)
    inputs, outputs, faults = run_guarded(case, kernel)
    intervals = case.bounds(inputs)
    _raise_if_any(case, faults + _wrong_values(case, inputs, outputs, intervals), repeat)
    return intervals


def check_program(case: Case, ran: str | None) -> None:
    """Each program has cases, so if all pass this check then every program has run."""
    __tracebackhide__ = True
    if case.program is not None and ran != case.program:
        _raise_if_any(case, [f"the {case.program} program was to run, but {ran or 'none'} did"], "")


def check_outputs(
    case: Case, inputs: Mapping[str, Input], outputs: Mapping[str, Array], repeat: str = ""
) -> None:
    __tracebackhide__ = True
    _raise_if_any(case, _wrong_values(case, inputs, outputs, case.bounds(inputs)), repeat)


def run_guarded(case: Case, kernel: Kernel) -> tuple[dict[str, Input], dict[str, Array], list[str]]:
    """The inputs as drawn, the kernel's outputs, and what else it wrote."""
    inputs, outputs = case.draw(), case.poisoned_outputs()
    outputs |= {name: inputs[source] for name, source in case.aliases.items()}
    before = {
        name: buffer_of(array)[0].copy()
        for name, array in inputs.items()
        if isinstance(array, np.ndarray) and name not in case.aliases.values()
    }
    kernel(inputs, case.attrs, outputs)
    faults = [
        f"input {name} was changed"
        for name, buffer in before.items()
        if not np.array_equal(buffer_of(inputs[name])[0], buffer)
    ]
    for name, array in outputs.items():
        if (stray := stray_writes(array)).size:
            faults.append(
                f"{name}: {stray.size} bytes outside the tensor were written, {_place(stray, array)}"
            )
    return case.draw() if faults or case.aliases else inputs, outputs, faults


def failure_text(case: Case, faults: Sequence[str], repeat: str) -> str:
    details = [f"{case.program} program"] if case.program else []
    details += [f"{name}={value}" for name, value in {**case.numbers, **case.attrs}.items()]
    details += [f"{name} overwrites {source}" for name, source in case.aliases.items()]
    heading = f"{case.op.name} {case.name}"
    lines = [f"{heading} ({', '.join(details)})" if details else heading, *faults]
    if repeat:
        lines.append(f"repeat: {repeat}")
    return "\n".join(lines)


def _place(stray: Array, array: Array) -> str:
    last = sum((extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True))
    end = last + array.itemsize if array.size else 0
    if stray[0] < 0:
        return f"from byte {-stray[0]} before its start"
    if stray[0] < end:
        return f"from byte {stray[0]}, between its elements"
    return f"from byte {stray[0] - end} past its end"


def _wrong_values(
    case: Case, inputs: Mapping[str, Input], outputs: Mapping[str, Array], intervals: Mapping[str, Bounds]
) -> list[str]:
    faults = []
    for name, bounds in intervals.items():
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
