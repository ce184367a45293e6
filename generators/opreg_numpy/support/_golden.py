"""Check a call, line its arrays up for a formula, and round the results into the outputs."""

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
    """The formula gets arrays that broadcast together, with floats in float32 and any reduced axis last."""

    signature: dispatch.Signature
    formula: Callable[..., Any]
    reads: Sequence[str]  # the formula's arguments: ports, scalars and type variables
    per_row: Sequence[str] = ()  # ports that lack the reduced axis

    def __call__(self, inputs: Sequence[Any], attrs: Mapping[str, Any], out: Any) -> Any:
        given = [np.asarray(x, order="C") if isinstance(x, (np.ndarray, np.generic)) else x for x in inputs]
        targets = None if out is None else list(out) if isinstance(out, (tuple, list)) else [out]
        views = [_view(x) if isinstance(x, np.ndarray) else x for x in given]
        plan = dispatch.bind(
            self.signature, views, attrs, targets and [*map(_view, targets)], contiguous=True
        )
        results = {
            o.name: np.empty(plan.tensors[o.name].shape, plan.tensors[o.name].dtype)
            for o in self.signature.outputs
        }
        if not plan.empty:
            with np.errstate(all="ignore"):
                self._fill(
                    plan, {o.name: x for o, x in zip(self.signature.inputs, given, strict=True)}, results
                )
        for target, result in zip(targets or (), results.values(), strict=False):
            target[...] = result
        outputs = tuple(targets or results.values())
        return outputs if len(outputs) > 1 else outputs[0]

    def _fill(self, plan: dispatch.Plan, inputs: dict[str, Array], results: Mapping[str, Array]) -> None:
        inputs |= {name: np.array(value, plan.tensors[name].dtype) for name, value in plan.constants.items()}
        values = self.formula(*(self._read(plan, name, inputs) for name in self.reads))
        ports = [port for port in plan.ports.values() if port.tensor in results]
        for port, value in zip(ports, values if isinstance(values, tuple) else [values], strict=True):
            if (result := results[str(port.tensor)]).size:
                result.reshape(-1)[_offsets(plan, port, whole_row=any(port.reduced))] = value

    def _read(self, plan: dispatch.Plan, name: str, inputs: Mapping[str, Array]) -> Any:
        if name in plan.dtypes:
            return plan.dtypes[name]
        if name not in plan.ports:
            declared = {attribute.name: attribute.type for attribute in self.signature.attrs}.get(name, "")
            dtype = {float: "float32", bool: "bool"}.get(type(plan.scalars[name]))
            return np.array([plan.scalars[name]], dtype or plan.dtypes.get(declared, "int32"))
        port = plan.ports[name]
        offsets = _offsets(plan, port, whole_row=name not in self.per_row)
        if port.tensor is None:
            return offsets.astype(np.int32)
        elements = inputs[port.tensor].reshape(-1)[offsets]
        return elements.astype(np.float32) if elements.dtype.name in ("float16", "bfloat16") else elements


def _view(array: Array) -> dispatch.View:
    return dispatch.View(array.dtype.name, array.shape, dispatch.dense_strides(array.shape))


def _offsets(plan: dispatch.Plan, port: dispatch.Port, whole_row: bool) -> Array:
    """Where a port is at each point: over the kept axes, and then along the row or at its start."""
    extents = plan.kept + (plan.reduced if whole_row else (1,) * len(plan.reduced))
    ramps = np.indices(extents, sparse=True)
    offsets = sum(
        (ramp * stride for ramp, stride in zip(ramps, port.kept + port.reduced, strict=True)), port.offset
    )
    row = [math.prod(extents[len(plan.kept) :])] * bool(plan.reduced)
    return np.reshape(offsets, (*plan.kept, *row))
