"""Run an op's forward and backward on NumPy arrays."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np

from opreg.backend import get_backend
from opreg.backward.tables import with_tables
from opreg.dtypes import FLOATS, Array, numpy_dtype
from opreg.errors import Unsupported
from opreg.op import Op
from opreg.run import as_input, run
from opreg.runtime.arrays import bind_arrays
from opreg.runtime.dispatch import Backward, Plan, backward_of, gradients


def vjp(
    op: Op, backend_name: str, args: Sequence[Any], grads: Sequence[Any], attrs: Mapping[str, Any]
) -> tuple[Array | None, ...]:
    names = list(op.spec.inputs)
    if op.backward is None:
        floats = [name for name in names if any(variant.tensors[name] in FLOATS for variant in op.variants)]
        raise Unsupported(f"{op.name} has no gradient; add `backward: [{', '.join(floats)}]` to its spec")
    if not isinstance(args, tuple | list) or len(args) > len(names):
        raise TypeError(f"{op.name}: the inputs must be a tuple of ({', '.join(names)})")
    inputs = {name: as_input(name, value) for name, value in zip_longest(names, args)}
    plan = bind_arrays(op.signature, inputs, attrs)
    variant = op.variant_of(plan)
    if variant not in op.backward.variants:
        raise Unsupported(f"{op.name} has no gradient in {variant.label}")

    def call(derived: Op, arguments: Mapping[str, Any]) -> Any:
        return run(derived, backend_name, (), arguments, None)

    table = backward_of(_with_tables(op, backend_name).signature, variant.key)
    if reason := get_backend(backend_name).why_refused(op, variant) or dict(table.refusals).get(variant.key):
        raise Unsupported(f"{op.name} on {backend_name} in {variant.label}: {reason}")
    try:
        found = gradients_by(call, op, table, inputs, _incoming(op, table, plan, grads), attrs)
    except NotImplementedError as error:
        raise Unsupported(f"{op.name} on {backend_name}: {error}") from None
    for name, array in found.items():  # a gradient may be an incoming one, or another input's
        others = [*grads, *(found[other] for other in found if other != name)]
        if any(np.may_share_memory(array, other) for other in others):
            found[name] = array.copy()
    listed = op.spec.backward if isinstance(op.spec.backward, list) else table.inputs
    return tuple(found.get(name) for name in listed)


def gradients_by(
    call: Callable[[Op, Mapping[str, Any]], Any],
    op: Op,
    table: Backward,
    inputs: Mapping[str, Any],
    grads: Mapping[str, Array | None],
    attrs: Mapping[str, Any],
    wanted: Collection[str] | None = None,
) -> dict[str, Array]:
    """A forward and a backward, by input. `call(op, arguments)` gives what `Op.run` would."""
    plan, arrays = bind_arrays(op.signature, inputs, attrs), _Arrays(op, call)
    values = dict(inputs)
    if table.forward:
        plain = {name: value for name, value in attrs.items() if name not in plan.words}
        results = arrays.call(table.forward, {**inputs, **plain})
        values |= zip([*op.spec.outputs, *table.saved], results, strict=True)
    elif not set(table.reads) <= set(inputs):
        values |= zip(op.spec.outputs, arrays.call(op.name, {**inputs, **attrs}), strict=True)
    tensors = [name for name in wanted or table.inputs if name not in plan.constants]
    return gradients(op.signature, table, plan, values, grads, tensors, arrays)


class _Arrays:
    def __init__(self, op: Op, call: Callable[[Op, Mapping[str, Any]], Any]) -> None:
        self._ops, self._call = {each.name: each for each in (op, *op.derived)}, call

    def call(self, op: str, arguments: dict[str, Any]) -> tuple[Any, ...]:
        results = self._call(self._ops[op], arguments)
        return results if isinstance(results, tuple) else (results,)

    def total(self, tensor: Array, dims: tuple[int, ...], dtype: str) -> Array:
        with np.errstate(all="ignore"):  # across rows NumPy adds one by one, which float32 would not bear
            return np.asarray(tensor.sum(dims, np.float64)).astype(np.float32).astype(numpy_dtype(dtype))

    def zeros(self, shape: tuple[int, ...], dtype: str) -> Array:
        return np.zeros(shape, numpy_dtype(dtype))


def _incoming(op: Op, table: Backward, plan: Plan, grads: Sequence[Any]) -> dict[str, Array | None]:
    outputs = [output for output, _ in table.incoming]
    if not isinstance(grads, tuple | list) or len(grads) != len(outputs):
        raise TypeError(
            f"{op.name}: grads must be a tuple with a gradient for each of ({', '.join(outputs)})"
        )
    found = {}
    for output, given in zip(outputs, grads, strict=True):
        (dtype, shape, _), grad = plan.tensors[output], as_input(f"the gradient of {output}", given)
        if grad is not None or len(outputs) == 1:
            if not isinstance(grad, np.ndarray) or grad.dtype.name != dtype:
                raise TypeError(f"{op.name}: the gradient of {output} must be a {dtype} array")
            if grad.shape != shape:
                raise ValueError(
                    f"{op.name}: the gradient of {output} has shape {list(grad.shape)}, not {list(shape)}"
                )
        found[output] = grad
    return found


@lru_cache(maxsize=256)
def _with_tables(op: Op, backend_name: str) -> Op:
    return with_tables(op, get_backend(backend_name))
