"""Give a backward op's case what a forward would have saved. No drawn number is the peak of its row."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from opreg.dtypes import Array
from opreg.op import Op
from opreg.runtime.arrays import bind_arrays
from opreg.runtime.dispatch import arguments_of
from opreg.testing.acceptance import acceptance


def fill_saved(op: Op, inputs: Mapping[str, Any], attrs: Mapping[str, Any]) -> None:
    """In place. A value whose case has a shape that no forward gives stays as it was drawn."""
    derivation = op.forward and op.forward.backward
    if not (op.forward and derivation and derivation.wholes):
        return
    table = next(table for table in derivation.tables if op.name in table.ops)
    # Beside attention's true output, the terms of each sum cancel, and no interval is narrow.
    outputs = () if "dot" in op.forms else op.forward.spec.outputs
    wanted = [name for name in (*table.saved, *outputs) if name in op.spec.inputs]
    if not wanted:
        return
    source = derivation.op(table.forward) if table.forward else op.forward
    variant = next(variant for variant in derivation.variants if table.serves(variant.key))
    given = {**attrs, **variant.words}
    own_inputs = {name: inputs[name] for name in source.spec.inputs}
    own_attrs = {a.name: given[a.name] for a in source.signature.attrs if a.name in given}
    with suppress(TypeError, ValueError), np.errstate(all="ignore"):
        plan = bind_arrays(source.signature, own_inputs, own_attrs)
        values = {
            name: _middle(b.lower, b.upper) for name, b in acceptance(source, own_inputs, own_attrs).items()
        }
        laid_out = arguments_of(source.signature, table, plan, values, {})
        for name in wanted:
            if isinstance(inputs[name], np.ndarray):
                inputs[name][...] = laid_out[name]


def _middle(lower: Array, upper: Array) -> Array:
    if lower.dtype.kind == "i":
        return lower
    return np.where(lower == upper, lower, lower.astype(np.float64) / 2 + upper.astype(np.float64) / 2)
