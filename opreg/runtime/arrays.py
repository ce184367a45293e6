"""Bind NumPy arrays to a signature."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opreg.dtypes import Array, compute_dtype, numpy_dtype
from opreg.runtime.dispatch import Plan, Signature, View, bind


def view_of(array: Array) -> View:
    return View(array.dtype.name, array.shape, tuple(stride // array.itemsize for stride in array.strides))


def bind_arrays(
    signature: Signature,
    inputs: Mapping[str, Any],
    attrs: Mapping[str, Any],
    outputs: Sequence[Array] | None = None,
) -> Plan:
    given = [inputs.get(operand.name) for operand in signature.inputs]
    views = [view_of(value) if isinstance(value, np.ndarray) else value for value in given]
    targets = None if outputs is None else [view_of(output) for output in outputs]
    return bind(signature, views, attrs, targets, contiguous=True)


def with_constants(plan: Plan, inputs: Mapping[str, Any]) -> dict[str, Array]:
    """The inputs, with a 0-d array for each that was left out or is a number. A float one is float32."""
    constants = {
        name: np.array(value, compute_dtype(plan.tensors[name].dtype))
        for name, value in plan.constants.items()
    }
    return {**inputs, **constants}


def with_temporaries(plan: Plan, tensors: Mapping[str, Array]) -> dict[str, Array]:
    """The tensors so far, and a new array for each of a step's temporaries that is not among them."""
    missing = {name: view for name, view in plan.tensors.items() if name not in tensors}
    return {**tensors, **{name: np.empty(view.shape, view.dtype) for name, view in missing.items()}}


def allocate_outputs(signature: Signature, plan: Plan) -> dict[str, Array]:
    views = {output.name: plan.tensors[output.name] for output in signature.outputs}
    return {name: np.empty(view.shape, numpy_dtype(view.dtype)) for name, view in views.items()}
