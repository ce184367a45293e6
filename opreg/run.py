"""Run an op's generated code on NumPy arrays."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from opreg.backend import Backend, get_backend
from opreg.cache import cache_root, cached_folder, digest
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.errors import Unsupported
from opreg.op import Op
from opreg.runtime.arrays import allocate_outputs, bind_arrays, with_constants


def run(op: Op, backend_name: str, args: Sequence[Any], keywords: Mapping[str, Any], out: Any) -> Any:
    backend, signature = get_backend(backend_name), op.signature
    if op.spec.semantics is None:
        raise Unsupported(f"{op.name} has no `semantics`, so there is no kernel to run")
    names = signature.parameters
    attrs = dict(zip(names, args, strict=False))
    if len(args) > len(names) or attrs.keys() & keywords.keys():
        raise TypeError(f"{op.name} takes ({', '.join(names)}), each once")
    attrs |= keywords
    inputs = {
        operand.name: _as_input(operand.name, attrs.pop(operand.name, None)) for operand in signature.inputs
    }
    targets = None if out is None else list(out) if isinstance(out, tuple | list) else [out]
    if not all(isinstance(target, np.ndarray) and target.flags.writeable for target in targets or ()):
        raise TypeError(f"{op.name}: out must be a writable array, or a tuple of them")
    plan = bind_arrays(signature, inputs, attrs, targets and [np.empty_like(target) for target in targets])
    variant = op.variant_of(plan)
    if reason := backend.refusal(op, variant):
        raise Unsupported(f"{op.name} on {backend.name} in {variant.label}: {reason}")

    results = allocate_outputs(signature, plan)
    if not plan.empty:
        arrays = with_constants(plan, inputs)
        given = {name: None if value is None else arrays[name] for name, value in inputs.items()}
        values = {attribute.name: plan.scalars[attribute.name] for attribute in signature.attrs}
        backend.run(op, _generated(op, backend, cache_root()), given, values, results)
    for target, result in zip(targets or (), results.values(), strict=False):
        target[...] = result
    outputs = tuple(targets or results.values())
    return outputs if len(outputs) > 1 else outputs[0]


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
    files = render([op], [backend]).files
    key = digest(*(part for file in files for part in (file.path, file.text)))
    return cached_folder("generated", key, lambda folder: write_files(folder, files)) / backend.folder
