"""An exported gtest's cases. They are small, so each element and its acceptance interval is written out."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from opreg.dtypes import FLOATS, Array
from opreg.emit import Names
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan, collapse, step_plans
from opreg.testing import Bounds, Case, arguments, dot_cases
from opreg.testing.acceptance import has_index_outside
from opreg.testing.sketch import Sketch
from opreg_cpp.kernel import LEVELS, RESERVED, Kernel
from opreg_cpp.spelling import C_TYPES


def cases_of(op: Op, variants: Sequence[Variant]) -> list[Case]:
    """One for each variant, and for the finest one also views, broadcasts, axes and attributes."""
    plain = Sketch((2, 37) if op.signature.reduced else (3, 11))
    finest = max(variants, key=lambda variant: list(variant.tensors.values()).count("float32"))
    if op.signature.steps:
        return _cases_with_forms(op, variants, finest)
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


def _cases_with_forms(op: Op, variants: Sequence[Variant], finest: Variant) -> list[Case]:
    if "dot" in op.forms:
        plain = dot_cases.small(op)
    else:
        plain = Sketch(tuple(itertools.islice(itertools.cycle((3, 5, 2)), len(arguments.roomy(op).extents))))
    sketches = [
        replace(plain, storage="stepped", strided_outputs=True),
        *list(arguments.axes(op, plain.extents))[:2],
    ]
    sketches += [replace(plain, setting=each.setting) for each in list(arguments.settings(op, finest))[:2]]
    cases = [*(plain.fit(op, variant) for variant in variants), *(each.fit(op, finest) for each in sketches)]
    return [case for case in cases if case and not has_index_outside(op, case.draw(), case.attrs)]


def statements(case: Case, kernels: Mapping[int, Kernel], namespace: str) -> list[str]:
    """The body of a test: its tensors, a call of each step, and a check of each output."""
    inputs, names = case.draw(), Names(RESERVED, macros=True)
    allowed, steps = case.bounds(inputs), step_plans(case.op.signature, case.plan)
    tensors = {name: view for _, plan in steps for name, view in plan.tensors.items()}
    lines, variables = [], {tensor: names.fresh(tensor) for tensor in tensors}
    for tensor, view in tensors.items():
        name, layout = variables[tensor], f"{_braced(view.shape)}, {_braced(view.strides)}"
        if tensor in case.aliases:
            old = case.aliases[tensor]
            kind, contents = "Output", f"{variables[old]}, {_braced(_intervals(allowed[tensor]))}"
            variables[old] = name
        elif tensor in allowed:
            kind, contents = "Output", f"{layout}, {_braced(_intervals(allowed[tensor]))}"
        else:  # a temporary has no values to begin with
            kind, contents = (
                "Input",
                f"{layout}, {_braced(_literals(inputs[tensor]) if tensor in inputs else [])}",
            )
        lines.append(f"{kind}<{C_TYPES[view.dtype]}> {name}({contents});")
    for number, plan in steps:
        function = kernels[number].instance(case.variant).replace("ops", namespace, 1)
        lines.append(f"{function}({', '.join(_arguments(kernels[number], plan, variables))});")
    return [*lines, *(f"EXPECT_TRUE({variables[output]}.IsRight());" for output in allowed)]


def _arguments(kernel: Kernel, plan: Plan, variables: dict[str, str]) -> list[str]:
    runs = {level: collapse(plan, groups) for level, groups in kernel.extents.items()}
    texts = [_braced(run.extent for run in own) for own in runs.values()]
    for key in kernel.parameters:
        if port := plan.ports.get(key):
            first = f"{variables[port.tensor]}.At({port.offset})" if port.tensor else "{0}"
            strides = [[run.strides[key] for run in runs.get(level, ())] for level in LEVELS]
            strides.insert(LEVELS.index("columns"), list(port.subscripts))  # as `Port` has them
            while not strides[-1]:
                strides.pop()
            texts.append(_braced([first, *map(_braced, strides)]))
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
