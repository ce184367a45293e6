"""An exported gtest's cases. They are small, so each element and its acceptance interval is written out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from opreg.dtypes import FLOATS, Array
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan, collapse
from opreg.testing import Bounds, Case, arguments
from opreg.testing.sketch import Sketch
from opreg_cpp.kernel import Kernel
from opreg_cpp.spelling import C_TYPES


def cases_of(op: Op, variants: Sequence[Variant]) -> list[Case]:
    """One for each variant, and for the finest one also views, broadcasts, axes and attributes."""
    plain = Sketch((2, 37) if op.signature.reduced else (3, 11))
    finest = max(variants, key=lambda variant: list(variant.tensors.values()).count("float32"))
    sketches = [
        Sketch((2, 3, 5), storage="stepped", strided_outputs=True),
        Sketch((7, 5), storage="transposed"),
    ]
    if len(op.signature.inputs) > 1:
        sketches.append(Sketch((2, 3, 5), "row"))
    if arguments.has_axis_attribute(op):
        sketches += [Sketch((2, 5, 3), dim=-2), Sketch((3, 5), storage="transposed", dim=None)]
    sketches += [replace(each, extents=(3, 5)) for each in list(arguments.settings(op, finest))[:2]]
    cases = [*(plain.fit(op, variant) for variant in variants), *(each.fit(op, finest) for each in sketches)]
    return [case for case in cases if case]


def statements(case: Case, kernel: Kernel, function: str) -> list[str]:
    """The body of a test: its tensors, the call, and a check of each."""
    plan, names, inputs = case.plan, kernel.names(), case.draw()
    allowed = case.bounds(inputs)
    lines, variables = [], {}
    for tensor, view in plan.tensors.items():
        variables[tensor] = name = names.of(tensor, tensor)
        if tensor in allowed:
            kind, elements = "Output", _intervals(allowed[tensor])
        else:
            kind, elements = "Input", _literals(inputs[tensor])
        layout = f"{_braced(view.shape)}, {_braced(view.strides)}"
        lines.append(f"{kind}<{C_TYPES[view.dtype]}> {name}({layout}, {_braced(elements)});")
    lines.append(f"{function}({', '.join(_arguments(kernel, plan, variables))});")
    return [*lines, *(f"EXPECT_TRUE({variables[output]}.IsRight());" for output in allowed)]


def _arguments(kernel: Kernel, plan: Plan, variables: dict[str, str]) -> list[str]:
    levels = [collapse(plan, groups) for groups in kernel.extents.values()]
    texts = [_braced(run.extent for run in runs) for runs in levels]
    for key in kernel.parameters:
        if port := plan.ports.get(key):
            first = f"{variables[port.tensor]}.At({port.offset})" if port.tensor else "{0}"
            texts.append(_braced([first, *(_braced(run.strides[key] for run in runs) for runs in levels)]))
        else:
            texts.append(f"/*{key}=*/{_literals(np.asarray(plan.scalars[key]))[0]}")
    return texts


def _intervals(bounds: Bounds) -> list[str]:
    texts = []
    for lower, upper, nan in zip(
        _literals(bounds.lower), _literals(bounds.upper), bounds.nan.flat, strict=True
    ):
        if nan and lower != "NAN":
            texts.append(f"{{{lower}, {upper}, kOrNan}}")
        else:
            texts.append(lower if lower == upper else f"{{{lower}, {upper}}}")
    return texts


def _literals(values: Array) -> list[str]:
    if values.dtype.name in (*FLOATS, "float64"):
        with np.errstate(all="ignore"):
            singles = values.astype(np.float32)
        return [str(value).replace("inf", "INFINITY").replace("nan", "NAN") for value in singles.flat]
    return ["INT64_MIN" if int(value) == -(2**63) else str(int(value)) for value in values.flat]


def _braced(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"
