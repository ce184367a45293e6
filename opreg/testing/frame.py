"""Line a call's arrays up by their declared axes, with NumPy's own reshapes.

Tests see tensors this way, and never through the dispatcher's ports, so a fault in those cannot cancel out.
"""

import math
from collections.abc import Mapping

import numpy as np

from opreg.dtypes import Array
from opreg.op import Op
from opreg.runtime.arrays import with_constants
from opreg.runtime.dispatch import Dim, Operand, Plan, axes_meant, is_parts
from opreg.runtime.dispatch.shapes import rest_rank, spelt_out

Input = Array | float | None  # a tensor, a Python number, or left out

_SPARE = ""  # an axis of one element, which stands in where a call has no kept or no reduced axis


class Frame:
    """Every array gets a dimension for each axis of the call: the kept ones, and then the reduced ones.

    A weight `T[H]` beside an `x` of shape [2, 3, 8] has the shape [1, 1, 8].
    """

    def __init__(self, op: Op, plan: Plan) -> None:
        self.signature, self.plan = op.signature, plan
        reduced = (
            axes_meant(op.signature, op.signature.reduced, plan.extents, plan.scalars)
            if op.signature.reduced
            else []
        )
        self.kept = [axis for axis in plan.extents if axis not in reduced] or [_SPARE]
        self.reduced = reduced or ([_SPARE] if op.signature.reduced else [])
        self.axes = [*self.kept, *self.reduced]
        self.shape = tuple(plan.extents.get(axis, 1) for axis in self.axes)
        self.row_shape = self.shape[len(self.kept) :]

    def input_ports(self, inputs: Mapping[str, Input]) -> dict[str, Array]:
        """By port. Tensors stay views; a number, or an input left out, is one element as a kernel gets it."""
        ports: dict[str, Array] = {}
        for operand in self.signature.inputs:
            if isinstance(array := inputs.get(operand.name), np.ndarray):
                ports |= self.ports(operand, array)
            else:
                constant = with_constants(self.plan, {})[operand.name].reshape([1] * len(self.axes))
                ports |= dict.fromkeys(operand.ports, constant)
        return ports

    def ports(self, operand: Operand, array: Array) -> dict[str, Array]:
        """A view of each part of a tensor."""
        declared = spelt_out(operand.shape, rest_rank(self.plan.extents), self.plan.scalars)
        if operand.reduced:
            spanned = [dim for dim in declared if not set(dim.axes) & set(self.reduced)]
        elif operand in self.signature.outputs:
            spanned = declared
        else:
            extents = self._padded(operand, array.shape, len(declared))
            spanned = [dim for dim, extent in zip(declared, extents, strict=True) if extent != 1]

        factors = [factor for dim in spanned for factor in dim.factors]
        split = array.reshape([Dim((factor,)).extent(self.plan.extents) for factor in factors])
        parts = [k for k, factor in enumerate(factors) if is_parts(factor)]
        places = {str(factor): k for k, factor in enumerate(factors) if k not in parts}
        ordered = split.transpose([*parts, *(places[axis] for axis in self.axes if axis in places)])
        shape = [self.plan.extents[axis] if axis in places else 1 for axis in self.axes]
        views = [ordered[(*part, ...)].reshape(shape) for part in np.ndindex(ordered.shape[: len(parts)])]
        return {port: views[k % len(views)] for k, port in enumerate(operand.ports)}

    def indices(self) -> dict[str, Array]:
        """By port, the position along each axis that the formula asks for. Several axes count as one."""
        ports = {}
        for name in self.signature.indexed:
            meant = axes_meant(self.signature, name, self.plan.extents, self.plan.scalars)
            shape = [self.plan.extents[axis] if axis in meant else 1 for axis in self.axes]
            ports[f"index_{name}"] = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        return ports

    def _padded(self, operand: Operand, shape: tuple[int, ...], rank: int) -> tuple[int, ...]:
        """An input's shape, with a 1 for each dimension that it leaves out."""
        ones = (1,) * (rank - len(shape))
        if self.signature.broadcast == "axis" and self.plan.scalars["axis"] != -1:
            before = self.plan.scalars["axis"]
            return (*ones[:before], *shape, *ones[before:])
        if operand.bare or not ones:
            return (*ones, *shape)
        rest = next(k for k, dim in enumerate(operand.shape) if dim.is_rest)
        return (*shape[:rest], *ones, *shape[rest:])
