"""A case described in a few words, and how it is fitted to an op."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, get_args

import numpy as np

from opreg.op import Op, Variant
from opreg.runtime.dispatch import REST, Attribute, Operand, Signature, dims, rest_axes, shape_of
from opreg.testing import attributes, ranged
from opreg.testing.aliasing import aliasings
from opreg.testing.case import Case, Storage, seed
from opreg.testing.dot_values import DATA
from opreg.testing.values import FLAW_KINDS, INDEX_FLAWS, Flaw

# Whether input k keeps an axis that it may broadcast along; axes count from the innermost, which is 0.
BROADCASTS: Mapping[str, Callable[[int, int], bool]] = {
    "full": lambda k, axis: True,
    "row": lambda k, axis: k == 0 or (axis == 0) == (k % 2 == 1),
    "column": lambda k, axis: k == 0 or (axis == 0) != (k % 2 == 1),
    "outer": lambda k, axis: (axis == 0) == (k > 0),
    "middle": lambda k, axis: k == 0 or axis == 1,
    "scalar": lambda k, axis: k == 0,
    "first_scalar": lambda k, axis: k > 0,
}
STORAGES: tuple[Storage, ...] = get_args(Storage)


class Number(NamedTuple):
    """An input that is given as a Python number."""

    input: str
    kind: str  # one of NUMBER_KINDS


@dataclass(frozen=True)
class Sketch:
    extents: tuple[int, ...]  # of the op's innermost axes
    broadcast: str = "full"
    storage: Storage = "dense"
    dim: int | tuple[int, ...] | None = -1  # for an axis attribute
    defaults: bool = False  # leave out optional inputs, and attributes that have a default
    left_out: tuple[str, ...] = ()  # optional inputs
    setting: int | None = None  # a place in each attribute's `values_over_range`; None for ordinary values
    ints: int | None = None  # the value of each int attribute, whatever the setting
    flags: bool | None = None  # the same for each bool attribute
    peak: int | None = None  # as in `Case`
    number: Number | None = None
    flaw: Flaw | None = None
    first_kind: int = 0  # of ROW_KINDS, the one that the first row has
    in_place: int | None = None  # one of the case's `aliasings`
    strided_outputs: bool = False  # outputs have the storage too
    only: str | None = None  # the one input that has the storage
    data: str | None = None  # as in `Case`

    @classmethod
    def named(cls, name: str) -> "Sketch | None":
        """The reverse of the naming in `fit`, for a name without its dtypes."""
        size, *words = name.split("-")
        if not re.fullmatch(r"0d|\d+(x\d+)*", size):
            return None
        sketch = cls(() if size == "0d" else tuple(map(int, size.split("x"))))
        for word in words:
            sketch = replace(sketch, **sketch._meaning_of(word))
        return sketch

    def fit(self, op: Op, variant: Variant) -> Case | None:
        """None if the op does not allow such a call."""
        signature = op.signature
        name = "-".join([variant.label, *self._words(signature)])
        extents = _with_room_for_unique(op, self.axis_extents(signature))
        attrs = self._attributes(signature, variant, extents, np.random.default_rng(seed(op, name)))
        given = {**{attribute.name: attribute.default for attribute in signature.attrs}, **attrs}
        try:
            shapes = {o.name: self._shape(k, o, extents, given) for k, o in enumerate(signature.inputs)}
        except ValueError:  # `dim` names an axis that the tensor lacks
            return None
        if signature.broadcast == "axis" and not self.defaults:
            attrs["axis"] = self._cinn_axis(shapes)
        numbers = {}
        if self.number:
            if self.number.input not in shapes:
                return None
            dtype = variant.tensors[self.number.input]
            numbers[self.number.input] = attributes.number_for(dtype, self.number.kind)
        storage = dict.fromkeys(self._affected(signature), self.storage)
        case = Case(
            op,
            variant,
            name,
            shapes,
            attrs,
            storage,
            numbers=numbers,
            flaw=self.flaw,
            first_kind=self.first_kind,
            data=self.data,
            peak=self.peak,
        )
        if not case.is_allowed:
            return None
        if self.in_place is None:
            return case
        ways = aliasings(case)
        return replace(case, overwrites=ways[self.in_place]) if self.in_place < len(ways) else None

    def axis_extents(self, signature: Signature) -> dict[str, int]:
        widest_first = sorted(signature.inputs, key=lambda operand: -len(operand.shape))
        axes = list(dict.fromkeys(axis for o in widest_first for axis in o.axes if not axis.isdigit()))
        # An attribute that is an axis of no input, as topk's `k`, comes first and stays small.
        elsewhere = {*signature.free_axes, *(axis for output in signature.outputs for axis in output.axes)}
        axes[:0] = [a.name for a in signature.attrs if a.name in elsewhere and a.name not in axes]
        if REST in axes:
            at = axes.index(REST)
            axes[at : at + 1] = rest_axes(len(self.extents) - len(axes) + 1)
        spare = [1 if len(self.extents) < 2 else 2] * len(axes)
        extents = dict(zip(axes, [*spare, *self.extents][-len(axes) :], strict=False))
        for axis, most in signature.bounds:
            if axis in extents:
                extents[axis] = min(extents[axis], most)
        for attribute in signature.attrs:
            if attribute.name in extents:
                is_left_out = self.defaults and not attribute.required
                wanted = attribute.default if is_left_out else extents[attribute.name]
                extents[attribute.name] = int(attributes.nearest_allowed(attribute, wanted, extents))
        for count, source in signature.selections:
            if count in extents:
                named = dict(signature.products).get(source, [source])
                size = math.prod(n for axis, n in extents.items() if axis.partition("-")[0] in named)
                extents[count] = min(extents[count], int(source) if source.isdigit() else size)
        return extents

    def _words(self, signature: Signature) -> Iterator[str]:
        yield "x".join(map(str, self.extents)) or "0d"
        if self.broadcast != "full":
            yield self.broadcast
        if self.storage != "dense":
            yield self.storage
        if self.only:
            yield f"only_{self.only}"
        if self.strided_outputs:
            yield "out"
        if self.data:
            yield self.data
        if self.dim != -1 and any(attribute.type == "axis" for attribute in signature.attrs):
            numbers = self.dim if isinstance(self.dim, tuple) else [self.dim]
            yield "all" if self.dim is None else "dim" + "_".join(map(str, numbers)).replace("-", "neg")
        if self.defaults:
            yield "defaults"
        yield from (f"no_{name}" for name in self.left_out)
        if self.setting is not None:
            yield f"attrs{self.setting}"
        if self.ints is not None:
            yield f"ints{self.ints}"
        if self.flags is not None:
            yield f"flags_{'on' if self.flags else 'off'}"
        if self.peak is not None:
            yield f"peak{self.peak}"
        if self.number:
            yield f"{self.number.kind}_{self.number.input}"
        if self.flaw:
            yield f"{self.flaw.kind}_{self.flaw.input}"
        if self.flaw and self.flaw.part:
            yield f"part{self.flaw.part}"
        if self.first_kind:
            yield f"rows{self.first_kind}"
        if self.in_place is not None:
            yield f"in_place{self.in_place}"

    def _meaning_of(self, word: str) -> dict[str, Any]:
        """The fields that one word of a name sets."""
        if word in BROADCASTS:
            return {"broadcast": word}
        if word in STORAGES:
            return {"storage": word}
        if word in ("plain", *DATA):
            return {"data": word}
        if re.fullmatch(r"dim(neg)?\d+(_(neg)?\d+)*", word):
            numbers = tuple(map(int, word.removeprefix("dim").replace("neg", "-").split("_")))
            return {"dim": numbers if len(numbers) > 1 else numbers[0]}
        if match := re.fullmatch(r"(attrs|rows|in_place)(\d+)", word):
            field = {"attrs": "setting", "rows": "first_kind", "in_place": "in_place"}[match[1]]
            return {field: int(match[2])}
        kind, _, name = word.partition("_")
        if kind == "only":
            return {"only": name}
        if kind == "no":
            return {"left_out": (*self.left_out, name)}
        if kind in attributes.NUMBER_KINDS:
            return {"number": Number(name, kind)}
        if kind in (*FLAW_KINDS, *INDEX_FLAWS):
            return {"flaw": Flaw(name, kind)}
        alone: dict[str, dict[str, Any]] = {
            "all": {"dim": None},
            "defaults": {"defaults": True},
            "flags_on": {"flags": True},
            "flags_off": {"flags": False},
            "out": {"strided_outputs": True},
        }
        return alone.get(word, {})

    def _affected(self, signature: Signature) -> list[str]:
        """The tensors that get the storage. Against a transposed one, the others are dense."""
        names = [operand.name for operand in signature.inputs]
        if self.storage in ("transposed", "expanded") and not signature.reduced:
            names = names[:1]
        if self.only:
            names = [self.only]
        if self.strided_outputs:
            names += [operand.name for operand in signature.outputs]
        return names

    def _shape(
        self, k: int, operand: Operand, extents: Mapping[str, int], attrs: Mapping[str, Any]
    ) -> tuple[int, ...] | None:
        if operand.default is not None and (self.defaults or operand.name in self.left_out):
            return None
        if self.number and self.number.input == operand.name:
            return None
        loose = {axis for dim in operand.shape if dim.broadcasts for axis in dim.axes}
        own = dict(extents)
        for position, axis in enumerate(reversed(list(extents))):
            if axis.partition("-")[0] in loose and not BROADCASTS[self.broadcast](k, position):
                own[axis] = 1
        shape = shape_of(operand.shape, own, attrs)
        if self.broadcast != "full" and (operand.bare or operand.shape[:1] == dims("...|1")):
            required = 0 if operand.bare else len(operand.shape) - 1
            while len(shape) > required and shape[0] == 1:
                shape = shape[1:]
        return shape

    def _cinn_axis(self, shapes: dict[str, tuple[int, ...] | None]) -> int:
        """Say the `middle` pattern in CINN's way: drop the trailing one, and give the axis instead."""
        if self.broadcast != "middle" or len(self.extents) < 3:
            return -1
        shapes |= {name: shape and shape[:-1] for name, shape in list(shapes.items())[1:]}
        return len(self.extents) - 2

    def _attributes(
        self, signature: Signature, variant: Variant, extents: Mapping[str, int], rng: np.random.Generator
    ) -> dict[str, Any]:
        attrs: dict[str, Any] = {}
        for position, attribute in enumerate(signature.attrs):
            if self.defaults and _has_default(attribute, variant):
                continue
            if attribute.type == "word":
                attrs[attribute.name] = variant.words[attribute.name]
            elif attribute.sets:
                attrs[attribute.name] = variant.dtypes[attribute.sets]
            elif not attributes.is_free(attribute, extents):
                attrs[attribute.name] = extents.get(attribute.name, self.dim)
            elif self.ints is not None and attribute.type == "int":
                attrs[attribute.name] = int(attributes.nearest_allowed(attribute, self.ints, extents))
            elif self.flags is not None and attribute.type == "bool":
                attrs[attribute.name] = self.flags
            elif self.data == "spreads" and attribute.type == "float":  # an `eps` would hide a small variance
                attrs[attribute.name] = float(attributes.nearest_allowed(attribute, 0, extents))
            elif self.setting is None:
                attrs[attribute.name] = attributes.ordinary_value(attribute, variant, extents, rng)
            else:
                # Each starts at another place, so that two attributes that are swapped differ.
                values = attributes.values_over_range(attribute, variant, extents)
                attrs[attribute.name] = values[(self.setting + position) % len(values)]
        return attrs


def _has_default(attribute: Attribute, variant: Variant) -> bool:
    """The default of a dtype or a word serves only the variant that it chooses."""
    chosen = variant.choices.get(attribute.sets or attribute.name, attribute.default)
    return not attribute.required and (chosen is attribute.default or chosen == attribute.default)


def _with_room_for_unique(op: Op, extents: dict[str, int]) -> dict[str, int]:
    """An axis is at least as long as an input that must hold no position of it twice."""
    for operand in op.signature.inputs:
        declared = op.spec.inputs[operand.name]
        low, high = declared.range or (0, 0)
        if declared.unique and low == 0 and isinstance(high, str) and extents.get(high):
            count = ranged.count_unique(op, operand.name, extents)
            extents = {**extents, high: max(extents[high], count)}
    return extents
