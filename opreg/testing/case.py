"""One test case: dtypes, shapes, strides and attributes, with values that follow from its name."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from opreg.dtypes import Array
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan, View, bind, dense_strides
from opreg.testing.acceptance import Bounds, acceptance, has_index_outside
from opreg.testing.dot_values import DATA, refill
from opreg.testing.evaluation import ANY_KERNEL, Leeway
from opreg.testing.frame import Input
from opreg.testing.memory import guarded, guarded_copy
from opreg.testing.planting import plant_flaw, plant_limits, plant_peaks
from opreg.testing.saved import fill_saved
from opreg.testing.values import KINDS_BY_DATA, PLANTED_FLAWS, ROW_KINDS, Flaw, can_be_drawn, fill

# pitched: rows are longer than they look, and start off alignment. stepped: gaps along every axis.
Storage = Literal["dense", "pitched", "stepped", "transposed", "expanded"]


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    op: Op
    variant: Variant
    name: str
    shapes: Mapping[str, tuple[int, ...] | None]  # by input; None if it is left out, or a number
    attrs: Mapping[str, Any]
    storage: Mapping[str, Storage] = field(default_factory=dict)  # by tensor; dense unless listed
    from_spec: bool = False
    numbers: Mapping[str, float] = field(default_factory=dict)  # inputs given as Python numbers
    overwrites: Mapping[str, str] = field(default_factory=dict)  # by output, the input whose memory it is
    flaw: Flaw | None = None
    first_kind: int = 0  # of ROW_KINDS, the one that the first row has
    program: str | None = None  # the one that the backend must take
    leeway: Leeway = ANY_KERNEL
    data: str | None = None  # "plain", "limits", one of KINDS_BY_DATA, or for an op with a dot one of DATA
    peak: int | None = None  # the position along a row at which, or just before which, its extreme lies

    def __repr__(self) -> str:
        return self.name

    @property
    def aliases(self) -> dict[str, str]:
        """`overwrites`, and the outputs that update an input in every call."""
        return {**{o.name: o.updates for o in self.op.signature.outputs if o.updates}, **self.overwrites}

    @property
    def must_raise(self) -> bool:
        indexes = self.leeway.raises and self.op.forms & {"gather", "scatter"}
        return bool(indexes) and has_index_outside(self.op, self.draw(), self.attrs)

    @cached_property
    def plan(self) -> Plan:
        signature = self.op.signature
        inputs = [
            self.numbers.get(name) if shape is None else self._view(name, shape)
            for name, shape in self.shapes.items()
        ]
        plan = bind(signature, inputs, self.attrs, contiguous=True)
        written = [output.name for output in signature.outputs]
        if not any(name in self.storage or name in self.overwrites for name in written):
            return plan
        outputs = [self._view(self.aliases.get(name, name), plan.tensors[name].shape) for name in written]
        return bind(signature, inputs, self.attrs, outputs)

    @property
    def is_allowed(self) -> bool:
        """Whether the spec allows this call, and leaves a value for each element to have."""
        try:
            plan = self.plan
        except (TypeError, ValueError):
            return False
        used = [*self.overwrites.values(), *([self.flaw.input] if self.flaw else [])]
        if any(self.shapes.get(name) is None for name in used):
            return False
        if not all(
            can_be_drawn(self.op, plan, name) for name, shape in self.shapes.items() if shape is not None
        ):
            return False
        return plan.variant == self.variant.key

    def draw(self) -> dict[str, Any]:
        """Each input: an array between guard bytes, a number, or None. They are the same each time."""
        return {name: guarded_copy(x) if isinstance(x, np.ndarray) else x for name, x in _drawn(self).items()}

    def _draw_anew(self) -> dict[str, Any]:
        arrays = {name: self._guarded(name) for name, shape in self.shapes.items() if shape is not None}
        rng = np.random.default_rng(seed(self.op, self.name))
        kinds = KINDS_BY_DATA.get(self.data, ROW_KINDS)
        flaw = None if self.flaw and self.flaw.kind in PLANTED_FLAWS else self.flaw
        fill(self.op, self.plan, arrays, rng, flaw, self.first_kind, self._is_plain, kinds)
        if self.data in DATA:
            unflawed = {name: x for name, x in arrays.items() if not flaw or name != flaw.input}
            refill(self.op, self.plan, unflawed, self.data, rng)
        if self.flaw and not flaw:
            plant_flaw(self.op, self.plan, arrays, self.flaw, rng)
        if self.data == "limits":
            plant_limits(self.op, self.plan, arrays, rng)
        if self.peak is not None:
            plant_peaks(self.op, self.plan, arrays, self.peak)
        inputs = {name: arrays.get(name, self.numbers.get(name)) for name in self.shapes}
        fill_saved(self.op, inputs, self.attrs)
        return inputs

    def poisoned_outputs(self) -> dict[str, Array]:
        return {output.name: self._guarded(output.name) for output in self.op.signature.outputs}

    def bounds(self, inputs: Mapping[str, Input]) -> dict[str, Bounds]:
        return acceptance(self.op, inputs, self.attrs, **self.leeway._asdict())

    @property
    def _is_plain(self) -> bool:
        """In a gradient that sums across rows, or reads what a row gave, one NaN leaves little to judge."""
        forward = self.op.forward
        if self.data or self.first_kind or not forward:
            return self.data == "plain"
        if forward.spec.outputs.keys() <= self.op.spec.outputs.keys():  # it saves, and is no gradient
            return False
        is_flat = forward.signature.reduced and not self.op.signature.reduced
        return bool(self.op.signature.steps or is_flat)

    def _guarded(self, name: str) -> Array:
        return guarded(self.plan.tensors[name], misaligned=self.storage.get(name) == "pitched")

    def _view(self, name: str, shape: tuple[int, ...]) -> View:
        position = list(self.variant.tensors).index(name)
        return View(self.variant.tensors[name], shape, strides_of(shape, self.storage.get(name), position))


# The checks of one case follow each other, and each wants its inputs.
_drawn = lru_cache(maxsize=1)(Case._draw_anew)


def seed(op: Op, name: str) -> int:
    return zlib.crc32(f"{op.name} {name}".encode())


def strides_of(shape: tuple[int, ...], storage: Storage | None, position: int) -> tuple[int, ...]:
    """Each tensor of a call has gaps of its own size, so that a stride taken from another one shows."""
    if storage == "pitched" and shape:
        return dense_strides((*shape[:-1], shape[-1] + 3 + 2 * position))
    if storage == "stepped" and shape:
        strides = [2 + position]
        for extent in reversed(shape[1:]):
            strides.insert(0, strides[0] * extent + 1)
        return tuple(strides)
    if storage == "transposed" and len(shape) > 1:
        *outer, columns, rows = dense_strides((*shape[:-2], shape[-1], shape[-2]))
        return (*outer, rows, columns)
    if storage == "expanded" and len(shape) > 1:
        return (0, *dense_strides(shape[1:]))
    return dense_strides(shape)
