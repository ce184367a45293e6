"""What a gtest's fixture needs to launch a case."""

import math
from collections.abc import Mapping

from opreg.dtypes import ITEMSIZE, compute_dtype
from opreg.runtime.dispatch import Plan, collapse, step_plans
from opreg.testing import Case
from opreg.testing.gtest.data import Argument
from opreg_cpp.kernel import LEVELS, Kernel


def arguments(kernels: Mapping[int, Kernel], case: Case) -> dict[str, Argument]:
    steps = step_plans(case.op.signature, case.plan)
    fields: dict[str, Argument] = {"variant": case.variant.label, "steps": [number for number, _ in steps]}
    fields |= {f"scalar.{name}": v for name, v in case.plan.scalars.items() if isinstance(v, int | float)}
    for number, plan in steps:
        fields |= {f"step{number}.{key}": value for key, value in _step(kernels[number], plan).items()}
        for name, view in plan.tensors.items():
            if name not in case.plan.tensors:
                fields[f"temporary.{name}"] = [math.prod(view.shape), ITEMSIZE[compute_dtype(view.dtype)]]
    return fields


def _step(kernel: Kernel, plan: Plan) -> dict[str, Argument]:
    runs = {level: collapse(plan, groups) for level, groups in kernel.extents.items()}
    fields: dict[str, Argument] = {level: [run.extent for run in runs.get(level, ())] for level in LEVELS}
    for name, port in plan.ports.items():
        fields |= {f"{name}.{level}": [run.strides[name] for run in runs.get(level, ())] for level in LEVELS}
        fields[f"{name}.subscripts"] = port.subscripts
        if port.tensor:
            fields |= {f"{name}.tensor": port.tensor, f"{name}.offset": port.offset}
    return fields
