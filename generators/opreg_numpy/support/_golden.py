"""Check a call, line its arrays up for a formula, and round the results into the outputs.

The dispatcher checks the call and finds the extents. Lining up is NumPy's own work: no stride is computed.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes  # noqa: F401  (it teaches NumPy the name "bfloat16")
import numpy as np
from numpy.typing import NDArray

from opreg.runtime import dispatch

Array = NDArray[Any]


@dataclass(frozen=True)
class Golden:
    """The formula gets arrays that have the op's axes in one order, with floats in float32."""

    signature: dispatch.Signature
    formula: Callable[..., Any]
    reads: Sequence[str]  # the formula's arguments

    def __call__(self, inputs: Sequence[Any], attrs: Mapping[str, Any], out: Any) -> Any:
        given = [np.asarray(x) if isinstance(x, np.generic) else x for x in inputs]
        if out is None:
            targets: list[Any] = [None] * len(self.signature.outputs)
        else:
            targets = list(out) if isinstance(out, (tuple, list)) else [out]
        if not all(target is None or isinstance(target, np.ndarray) for target in targets):
            raise TypeError(f"{self.signature.name}: out must be an array, or a tuple of them")
        plan = dispatch.bind(self.signature, [*map(_view, given)], attrs, [*map(_view, targets)])
        for k, output in enumerate(self.signature.outputs):
            if output.updates:
                old = inputs[[each.name for each in self.signature.inputs].index(output.updates)]
                if not isinstance(old, np.ndarray) or not (targets[k] is None or targets[k] is old):
                    raise ValueError(
                        f"{self.signature.name}: output {output.name} is the array {output.updates}"
                    )
                targets[k] = old
        views = [plan.tensors[output.name] for output in self.signature.outputs]
        results = [np.empty(view.shape, view.dtype) for view in views]
        if not plan.empty:
            with np.errstate(all="ignore"):
                self._fill(_Call(self.signature.with_words(plan.words), plan), given, results)
        for k, target in enumerate(targets):
            if target is not None:
                target[...] = results[k]
                results[k] = target
        return tuple(results) if len(results) > 1 else results[0]

    def _fill(self, call: "_Call", inputs: Sequence[Any], results: Sequence[Array]) -> None:
        arguments = call.arguments(inputs)
        for key in self.reads:
            if key.split()[0] == "axes" and key not in arguments:
                arguments[key] = call.positions(key.split()[1:])
        values = self.formula(*(arguments[key] for key in self.reads))
        outputs = zip(call.signature.outputs, results, strict=True)
        parts = [part for output, result in outputs for part in call.output_parts(output, result)]
        for part, value in zip(parts, values if isinstance(values, tuple) else [values], strict=True):
            part[...] = value


def _view(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return dispatch.View(value.dtype.name, value.shape, dispatch.dense_strides(value.shape))


class _Call:
    """A lined-up array has a dimension for each of `axes`, of extent 1 if it lacks that axis."""

    def __init__(self, signature: dispatch.Signature, plan: dispatch.Plan) -> None:
        self.signature, self.plan = signature, plan
        self.axes = ["", *plan.extents]  # the first keeps even a 0-d call's values arrays
        self.rest = [axis for axis in plan.extents if axis.startswith(dispatch.REST)]

    def arguments(self, inputs: Sequence[Any]) -> dict[str, Any]:
        signature, plan = self.signature, self.plan
        arguments: dict[str, Any] = {**plan.dtypes, **plan.words}
        for operand, value in zip(signature.inputs, inputs, strict=True):
            parts = self._windows(operand, self._expanded(operand, value))
            arguments |= zip(operand.ports, parts, strict=True)
        for name, dtype in dispatch.scalar_dtypes(signature, plan.dtypes).items():
            arguments[name] = np.array([plan.scalars[name]]).astype(dtype)
        for name in signature.indexed:
            axes = self._meant(name)
            ramp = np.arange(math.prod(plan.extents[axis] for axis in axes), dtype=np.int32)
            (arguments[f"index_{name}"],) = self._parts(ramp, axes)
        return arguments

    def output_parts(self, output: dispatch.Operand, result: Array) -> list[Array]:
        if not output.reduced:
            return self._windows(output, result)
        gone = self._meant(str(self.signature.reduced))
        return self._parts(result, [factor for factor in self._factors(output.shape) if factor not in gone])

    def positions(self, names: Sequence[str]) -> tuple[int, ...]:
        """Where these axes lie, counted from the end."""
        return tuple(self.axes.index(axis) - len(self.axes) for name in names for axis in self._meant(name))

    def _windows(self, operand: dispatch.Operand, array: Array) -> list[Array]:
        """Each part of each segment, lined up."""
        # A dim that follows `...` is counted from the end.
        rest = next((k for k, dim in enumerate(operand.shape) if dim.is_rest), len(operand.shape))
        places = {dim: k if k < rest else k - len(operand.shape) for k, dim in enumerate(operand.shape)}
        for dim in (dim for dim in places if dim.at):
            array = np.moveaxis(array, self.plan.scalars[str(dim.at)], places[dim])
        pieces = [array]
        for dim in (dim for dim in places if dim.segments):
            ends = np.cumsum([segment.extent(self.plan.extents) for segment in dim.segments])
            pieces = np.split(array, ends[:-1], places[dim])
        shapes = [window.shape for window in operand.windows if window.part == 0]
        return [
            part
            for piece, shape in zip(pieces, shapes, strict=True)
            for part in self._parts(piece, self._factors(shape))
        ]

    def _expanded(self, operand: dispatch.Operand, value: Any) -> Array:
        """An input, broadcast to the whole of its declared shape."""
        dtype = self.plan.tensors[operand.name].dtype
        array = np.asarray(self.plan.constants.get(operand.name, value))
        array = array.astype("float32" if dtype in ("float16", "bfloat16") else dtype)
        shape = dispatch.shape_of(operand.shape, self.plan.extents, self.plan.scalars)
        missing = len(shape) - array.ndim
        if self.signature.broadcast == "axis" and self.plan.scalars["axis"] != -1:
            array = array.reshape(array.shape + (1,) * max(missing - self.plan.scalars["axis"], 0))
        elif missing and array.ndim and not operand.bare:
            at = [dim.is_rest for dim in operand.shape].index(True)
            array = np.expand_dims(array, tuple(range(at, at + missing)))
        return np.broadcast_to(array, shape)

    def _factors(self, shape: Sequence[dispatch.Dim]) -> list[str | int]:
        """A tensor's axes in its own order, with a number where it has parts."""
        factors: list[str | int] = []
        for factor in (factor for dim in shape for factor in dim.factors if factor != 1):
            if factor == dispatch.REST:
                factors += self.rest
            else:
                factors.append(factor if dispatch.is_parts(factor) else str(factor))
        return factors

    def _parts(self, array: Array, factors: Sequence[str | int]) -> list[Array]:
        """Each part, lined up. Those of a row-major array are views of it."""
        array = array.reshape([self.plan.extents[f] if isinstance(f, str) else f for f in factors])
        parts = next((factor for factor in factors if isinstance(factor, int)), 1)
        order = [parts, *self.axes]
        array = np.expand_dims(array, tuple(range(array.ndim, len(order))))
        return list(np.moveaxis(array, range(len(factors)), [order.index(factor) for factor in factors]))

    def _meant(self, name: str) -> list[str]:
        """The axes behind a named one, `...`, a product of those, or an axis attribute."""
        products = dict(self.signature.products)
        if name in self.plan.extents or name in products:
            return [
                axis
                for each in products.get(name, [name])
                for axis in (self.rest if each == dispatch.REST else [each])
            ]
        chosen = self.plan.scalars.get(name)
        if chosen is None or chosen == () or not self.rest:
            return self.rest
        return [axis for axis in self.rest if axis in [self.rest[k] for k in np.atleast_1d(chosen)]]
