"""Run an op's generated code on NumPy arrays."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from opreg.backend import Backend, get_backend
from opreg.backward.tables import with_tables
from opreg.cache import cache_root
from opreg.dtypes import FLOATS, Array, numpy_dtype
from opreg.emit.cached import cached_output
from opreg.errors import Unsupported
from opreg.op import Op
from opreg.runtime.arrays import allocate_outputs, bind_arrays
from opreg.runtime.dispatch import Backward, Plan, backward_of, gradients


def run(op: Op, backend_name: str, args: Sequence[Any], keywords: Mapping[str, Any], out: Any) -> Any:
    backend, signature = get_backend(backend_name), op.signature
    if op.spec.semantics is None:
        raise Unsupported(f"{op.name} has no `semantics`, so there is no kernel to run")
    names = signature.parameters
    attrs = dict(zip(names, args, strict=False))
    if len(args) > len(names) or attrs.keys() & keywords.keys():
        raise TypeError(f"{op.name} takes ({', '.join(names)}), each once")
    attrs |= keywords
    given = {operand.name: attrs.pop(operand.name, None) for operand in signature.inputs}
    inputs = {name: _as_input(name, value) for name, value in given.items()}
    targets, updated = _targets(op, out), _updated(op, given)
    plan = bind_arrays(signature, inputs, attrs)
    variant = op.variant_of(plan)
    if reason := backend.why_refused(op, variant):
        raise Unsupported(f"{op.name} on {backend.name} in {variant.label}: {reason}")

    results = allocate_outputs(signature, plan)
    for output in signature.outputs:
        if output.updates:
            if targets.setdefault(output.name, updated[output.name]) is not updated[output.name]:
                raise ValueError(
                    f"{op.name}: output {output.name} is {output.updates} itself; pass None for it in out"
                )
            results[output.name] = inputs[output.updates]
    if targets:
        # Only shapes and dtypes matter: results are copied in, so any strides will do.
        alike = [np.empty_like(targets[n]) if n in targets.keys() - updated else results[n] for n in results]
        bind_arrays(signature, inputs, attrs, alike)
    if not plan.empty:
        values = {attribute.name: plan.scalars[attribute.name] for attribute in signature.attrs}
        backend.run(op, _generated(op.forward or op, backend, cache_root()), inputs, values, results)
    for name, target in targets.items():
        if target is not results[name]:
            target[...] = results[name]
    outputs = tuple((results | targets).values())
    return outputs if len(outputs) > 1 else outputs[0]


def vjp(
    op: Op, backend_name: str, args: Sequence[Any], grads: Sequence[Any], attrs: Mapping[str, Any]
) -> tuple[Array | None, ...]:
    names = list(op.spec.inputs)
    if op.backward is None:
        floats = [name for name in names if any(variant.tensors[name] in FLOATS for variant in op.variants)]
        raise Unsupported(f"{op.name} has no gradient; add `backward: [{', '.join(floats)}]` to its spec")
    if not isinstance(args, tuple | list) or len(args) > len(names):
        raise TypeError(f"{op.name}: the inputs must be a tuple of ({', '.join(names)})")
    inputs = {name: _as_input(name, value) for name, value in zip_longest(names, args)}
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
    # A gradient may be an incoming one, or another input's.
    listed = op.spec.backward if isinstance(op.spec.backward, list) else table.inputs
    arrays = [found.get(name) for name in listed]
    shared = [*grads, *arrays]
    return tuple(
        array.copy()
        if array is not None and sum(np.may_share_memory(array, a) for a in shared) > 1
        else array
        for array in arrays
    )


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
        (dtype, shape, _), grad = plan.tensors[output], _as_input(f"the gradient of {output}", given)
        if grad is not None or len(outputs) == 1:
            if not isinstance(grad, np.ndarray) or grad.dtype.name != dtype:
                raise TypeError(f"{op.name}: the gradient of {output} must be a {dtype} array")
            if grad.shape != shape:
                raise ValueError(
                    f"{op.name}: the gradient of {output} has shape {list(grad.shape)}, not {list(shape)}"
                )
        found[output] = grad
    return found


def _updated(op: Op, inputs: Mapping[str, Any]) -> dict[str, Array]:
    """The caller's arrays, by the output that updates each."""
    updated = {}
    for output in op.signature.outputs:
        if old := output.updates:
            array = updated[output.name] = inputs[old]
            if not (isinstance(array, np.ndarray) and array.flags.writeable):
                raise TypeError(f"{op.name}: {old} is updated in place, so it must be a writable array")
            for name, other in inputs.items():
                if name != old and isinstance(other, np.ndarray) and np.shares_memory(array, other):
                    raise ValueError(
                        f"{op.name}: output {output.name} overlaps {name}; pass a separate tensor"
                    )
    return updated


def _targets(op: Op, out: Any) -> dict[str, Array]:
    """The caller's arrays, by output. An output for which `out` has None is left out."""
    if out is None:
        return {}
    names = [output.name for output in op.signature.outputs]
    given = out if isinstance(out, tuple | list) else [out]
    if len(given) != len(names):
        raise ValueError(f"{op.name}: out has {len(given)} tensors, not {len(names)}")
    targets = {name: target for name, target in zip(names, given, strict=True) if target is not None}
    if not all(isinstance(target, np.ndarray) and target.flags.writeable for target in targets.values()):
        raise TypeError(f"{op.name}: out must be a writable array, or a tuple of them")
    for name, other in combinations(targets, 2):
        if np.shares_memory(targets[name], targets[other]):
            raise ValueError(f"{op.name}: output {name} overlaps {other}; pass a separate tensor")
    return targets


def _as_input(name: str, value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        if value is None or isinstance(value, int | float):
            return value
        raise TypeError(f"{name} must be a NumPy array or a number, not {type(value).__name__}")
    array = np.asarray(value, value.dtype.newbyteorder("=") if not value.dtype.isnative else None)
    # Kernels step forward, in whole elements.
    is_walkable = array.flags.aligned and all(
        s >= 0 and s % max(array.itemsize, 1) == 0 for s in array.strides
    )
    return array if is_walkable else array.copy()


@lru_cache(maxsize=256)
def _generated(op: Op, backend: Backend, _cache_root: Path) -> Path:
    return cached_output([op], backend)


@lru_cache(maxsize=256)
def _with_tables(op: Op, backend_name: str) -> Op:
    return with_tables(op, get_backend(backend_name))
