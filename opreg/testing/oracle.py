"""Ask a spec's PyTorch oracle for a second opinion on its formula. This is the only place that runs it."""

import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from opreg.dtypes import FLOATS, Array, numpy_dtype
from opreg.op import Op
from opreg.runtime.arrays import bind_arrays, with_constants
from opreg.runtime.dispatch import Plan, broadcast_dims, shape_of
from opreg.testing.acceptance import acceptance, has_index_outside
from opreg.testing.case import Case
from opreg.testing.diagnosis import describe
from opreg.testing.frame import Input


def check_oracle(case: Case) -> int:
    """Returns the number of elements left out because a float32 intermediate overflows or underflows."""
    __tracebackhide__ = True
    if case.plan.empty or (case.op.forms and 0 in case.plan.extents.values()):
        return 0  # few of PyTorch's indexing functions take an empty table or window
    inputs, left_out = case.draw(), 0
    if has_index_outside(case.op, inputs, case.attrs):
        return 0
    lenient = acceptance(case.op, inputs, case.attrs, doubles=True)
    strict = cache(lambda: acceptance(case.op, inputs, case.attrs))
    for name, value in run_oracle(case.op, inputs, case.attrs).items():
        with np.errstate(all="ignore"):
            got = (value.astype(np.float32) if value.dtype == np.float64 else value).astype(
                lenient[name].lower.dtype
            )
        excused = lenient[name].out_of_range
        if excused.any():
            excused = excused & ~strict()[name].contains(got)
        left_out += int(excused.sum())
        if (wrong := ~lenient[name].contains(got) & ~excused).any():
            found = describe(case, inputs, name, got, lenient[name], wrong)
            raise AssertionError(
                f"{case.op.name} {case.name} {dict(case.attrs)}: the oracle and the formula differ\n{found}"
            )
    return left_out


def run_oracle(
    op: Op, inputs: Mapping[str, Input], attrs: Mapping[str, Any], widen: bool = True
) -> dict[str, Array]:
    """The oracle's outputs, with floats in float64. Without `widen` it computes in the inputs' dtypes."""
    import torch

    plan, (_, scope, folding) = bind_arrays(op.signature, inputs, attrs), _execute(op, inputs, attrs, widen)
    results = {}
    for output in op.signature.outputs:
        tensor, (dtype, shape, _) = torch.as_tensor(scope[output.name]), plan.tensors[output.name]
        array = folding.unfold(
            (tensor.double() if tensor.is_floating_point() else tensor).numpy(), output.reduced, shape
        )
        if array.shape != shape or array.dtype != (np.float64 if dtype in FLOATS else numpy_dtype(dtype)):
            found = f"{array.dtype}{list(array.shape)}"
            raise AssertionError(
                f"{op.name}: the oracle's {output.name} is {found}, not {dtype}{list(shape)}"
            )
        results[output.name] = array
    return results


def run_autograd(
    op: Op,
    inputs: Mapping[str, Input],
    grads: Mapping[str, Array | None],
    attrs: Mapping[str, Any],
    wanted: Sequence[str],
) -> dict[str, Array]:
    """The gradients of some inputs in float64, by torch.autograd through the oracle. `grads` is by output."""
    import torch

    plan = bind_arrays(op.signature, inputs, attrs)
    with torch.enable_grad():
        values, scope, folding = _execute(op, inputs, attrs, widen=True, tracked=wanted)
    outputs, incoming = [], []
    for output in op.signature.outputs:
        result, grad = scope[output.name], grads.get(output.name)
        if grad is not None and torch.as_tensor(result).requires_grad:
            wide = grad.astype(np.float64) if output.reduced else folding.fold(grad.astype(np.float64))
            outputs.append(result)
            incoming.append(torch.from_numpy(wide).reshape(result.shape).to(result.dtype))
    leaves = [values[name] for name in wanted]
    if outputs:
        torch.autograd.backward(outputs, incoming, inputs=leaves)
    found = {}
    for operand in op.signature.inputs:
        if operand.name not in wanted:
            continue
        leaf, shape = values[operand.name], plan.tensors[operand.name].shape
        gradient = np.zeros(leaf.shape) if leaf.grad is None else leaf.grad.numpy()
        if folding.dims:  # which also broadcasts each input
            gradient = folding.unfold(gradient, False, folding.shape)
            gradient = gradient.sum(broadcast_dims(op.signature, operand, plan))
        found[operand.name] = gradient.reshape(shape)
    return found


def _execute(
    op: Op, inputs: Mapping[str, Input], attrs: Mapping[str, Any], widen: bool, tracked: Sequence[str] = ()
) -> tuple[dict[str, Any], dict[str, Any], "_Folding"]:
    """The oracle's arguments, and its names once it has run. Autograd follows the `tracked` inputs."""
    import torch

    plan = bind_arrays(op.signature, inputs, attrs)
    rank = max(array.ndim for array in inputs.values() if isinstance(array, np.ndarray))
    values = {
        a.name: getattr(torch, v) if a.sets else v for a in op.signature.attrs for v in [plan.scalars[a.name]]
    }
    values |= {a.name: None for a in op.signature.attrs if a.is_none(values[a.name])}
    folding = _Folding(op, plan)
    for operand in op.signature.inputs:
        name, array = operand.name, inputs.get(operand.name)
        if array is None:
            values[name] = None
            continue
        if not isinstance(array, np.ndarray):  # few of PyTorch's functions take a number everywhere
            array = np.broadcast_to(
                with_constants(plan, {})[name], shape_of(operand.shape, plan.extents, plan.scalars)
            )
        if op.signature.broadcast == "axis":
            before = rank - array.ndim if values["axis"] == -1 else min(values["axis"], rank - array.ndim)
            array = array.reshape((1,) * before + array.shape + (1,) * (rank - array.ndim - before))
        with np.errstate(invalid="ignore"):  # signalling NaNs
            wide = array.astype(np.float64 if array.dtype.name in FLOATS else array.dtype, "C")
        tensor = torch.from_numpy(folding.fold(wide))
        values[name] = tensor if widen else tensor.to(getattr(torch, array.dtype.name))
        if name in tracked:
            values[name].requires_grad_()
    scope = {"torch": torch, "math": math, **{v: getattr(torch, d) for v, d in plan.dtypes.items()}}
    scope |= values | folding.attrs
    with warnings.catch_warnings(action="ignore"):
        exec(compile(textwrap.dedent(op.spec.oracle or ""), f"<oracle of {op.name}>", "exec"), scope)
    return values, scope, folding


class _Folding:
    """Many of PyTorch's functions take a single `dim`, so several reduced axes reach an oracle as one."""

    def __init__(self, op: Op, plan: Plan) -> None:
        attribute = next(
            (a for a in op.signature.attrs if a.type == "axis" and a.name == op.signature.reduced), None
        )
        self.shape = tuple(plan.extents.values())
        self.dims: list[int] = []
        self.attrs: dict[str, Any] = {}
        if attribute and self.shape:
            dim = plan.scalars[attribute.name]
            if isinstance(dim, tuple) or (
                dim is None and (attribute.required or attribute.default is not None)
            ):
                self.dims = sorted(d % len(self.shape) for d in dim or range(len(self.shape)))
                self.attrs = {attribute.name: -1}
        self.order = [axis for axis in range(len(self.shape)) if axis not in self.dims] + self.dims

    def fold(self, array: Array) -> Array:
        if not self.dims:
            return array
        moved = np.broadcast_to(array, self.shape).transpose(self.order)
        kept = len(self.shape) - len(self.dims)
        return moved.reshape(*moved.shape[:kept], math.prod(moved.shape[kept:])).copy()

    def unfold(self, array: Array, is_reduced: bool, shape: tuple[int, ...]) -> Array:
        if not self.dims or array.size != math.prod(shape):
            return array
        if is_reduced:
            return array.reshape(shape)
        return array.reshape([self.shape[axis] for axis in self.order]).transpose(np.argsort(self.order))
