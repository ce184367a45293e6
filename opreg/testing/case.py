"""One test case: dtypes, shapes, strides and attributes, with values that follow from its name."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from opreg.dtypes import Array
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan, View, bind, dense_strides
from opreg.testing.memory import guarded
from opreg.testing.values import fill

# pitched: rows are longer than they look, and start off alignment. stepped: every other element.
Storage = Literal["dense", "pitched", "stepped", "transposed", "expanded"]


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    op: Op
    variant: Variant
    name: str
    shapes: Mapping[str, tuple[int, ...] | None]  # by input; None leaves an optional one out
    attrs: Mapping[str, Any]
    storage: Mapping[str, Storage] = field(default_factory=dict)
    from_spec: bool = False

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def plan(self) -> Plan:
        """For the drawn inputs and row-major outputs."""
        views = [
            None
            if shape is None
            else View(self.variant.tensors[name], shape, _strides(shape, self.storage.get(name)))
            for name, shape in self.shapes.items()
        ]
        return bind(self.op.signature, views, self.attrs, contiguous=True)

    def draw(self) -> dict[str, Array | None]:
        """The inputs, between guard bytes. They are the same each time."""
        arrays = {
            name: guarded(self.plan.tensors[name], misaligned=self.storage.get(name) == "pitched")
            for name, shape in self.shapes.items()
            if shape is not None
        }
        fill(self.op, self.plan, arrays, np.random.default_rng(seed(self.op, self.name)))
        return {name: arrays.get(name) for name in self.shapes}

    def poisoned_outputs(self) -> dict[str, Array]:
        return {output.name: guarded(self.plan.tensors[output.name]) for output in self.op.signature.outputs}


def seed(op: Op, name: str) -> int:
    return zlib.crc32(f"{op.name} {name}".encode())


def _strides(shape: tuple[int, ...], storage: Storage | None) -> tuple[int, ...]:
    if storage == "pitched" and shape:
        return dense_strides((*shape[:-1], shape[-1] + 3))
    if storage == "stepped" and shape:
        return (*dense_strides((*shape[:-1], 2 * shape[-1] + 1))[:-1], 2)
    if storage == "transposed" and len(shape) > 1:
        *outer, columns, rows = dense_strides((*shape[:-2], shape[-1], shape[-2]))
        return (*outer, rows, columns)
    if storage == "expanded" and len(shape) > 1:
        return (0, *dense_strides(shape[1:]))
    return dense_strides(shape)
