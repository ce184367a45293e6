"""Judge an op's generated kernels as the 910B compiler rewrites them, on the cases of its tests."""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from opreg.dtypes import Array, numpy_dtype
from opreg.op import Op
from opreg.runtime.arrays import bind_arrays
from opreg.runtime.importing import import_generated
from opreg.testing import check_case
from opreg.testing.sketch import Sketch
from opreg_triton.ascend import lowered
from opreg_triton.ascend.compiler import CompileError
from opreg_triton.ascend.compilers import Compiler
from opreg_triton.variants import Variant, specialised


def faults(
    op: Op, folder: Path, compiler: Compiler, sketches: Collection[Sketch], dtypes: Collection[str] = ()
) -> dict[str, str]:
    """For each case, what is wrong with its result, or nothing. Use `for_each_op` to call this."""
    found = {}
    variants = [variant for variant in op.variants if not dtypes or variant.label in dtypes]
    for case in filter(None, (sketch.fit(op, variant) for variant in variants for sketch in sketches)):
        try:
            check_case(case, partial(_run, op, folder, compiler))
            found[case.name] = ""
        except (AssertionError, CompileError) as error:
            found[case.name] = str(error)
    return found


def _run(
    op: Op,
    folder: Path,
    compiler: Compiler,
    inputs: Mapping[str, Array | None],
    attrs: Mapping[str, Any],
    outputs: Mapping[str, Array],
) -> None:
    machine = import_generated(folder, "_machine").Machine("npu", "a2a3", 3)
    plan = bind_arrays(op.signature, inputs, attrs, list(outputs.values()))
    work = import_generated(folder, op.name).OPERATOR.work(plan, machine)
    arrays = {name: array for name, array in {**inputs, **outputs}.items() if array is not None}
    arrays |= {
        name: np.full(size, fill or 0, numpy_dtype(dtype))
        for name, (dtype, size, fill) in work.scratch.items()
    }

    def argument(value: Any) -> Any:
        if isinstance(value, int | float):
            return value
        return arrays[value.tensor].ctypes.data + value.offset * arrays[value.tensor].itemsize

    for launch in work.launches:
        signature, constexprs = specialised(launch, {name: x.dtype.name for name, x in arrays.items()})
        run = lowered.build(Variant(op.name, "", "", "", launch.kernel, signature, constexprs), compiler)
        named = zip(launch.kernel.arg_names, launch.args, strict=True)
        run((launch.programs,), [argument(value) for name, value in named if name in signature])
