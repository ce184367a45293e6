"""A case described without reference to any op, and how it is fitted to one."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from opreg.dtypes import INTEGER_RANGES
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Attribute, Operand, Signature, dims, shape_of
from opreg.testing.case import Case, Storage, seed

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


@dataclass(frozen=True)
class Sketch:
    extents: tuple[int, ...]  # of the op's innermost axes
    broadcast: str = "full"
    storage: Storage = "dense"
    dim: int | tuple[int, ...] | None = -1  # for an axis attribute
    defaults: bool = False  # leave out optional inputs, and attributes that have a default

    @classmethod
    def named(cls, name: str) -> "Sketch | None":
        """The reverse of the naming in `fit`, for a name without its dtypes."""
        size, *details = name.split("-")
        if not re.fullmatch(r"0d|\d+(x\d+)*", size):
            return None
        dims = [int(dim) for word in details if word.startswith("dim") for dim in re.findall(r"\d+", word)]
        return cls(
            () if size == "0d" else tuple(map(int, size.split("x"))),
            next((broadcast for broadcast in BROADCASTS if broadcast in details), "full"),
            next((storage for storage in STORAGES if storage in details), "dense"),
            None if "all" in details else tuple(dims) if len(dims) > 1 else dims[0] if dims else -1,
            "defaults" in details,
        )

    def fit(self, op: Op, variant: Variant) -> Case | None:
        """None if the op does not allow such a call."""
        signature = op.signature
        details = [self.broadcast] * (self.broadcast != "full") + [self.storage] * (self.storage != "dense")
        if self.dim != -1 and any(attribute.type == "axis" for attribute in signature.attrs):
            details.append("all" if self.dim is None else "dim" + "_".join(map(str, np.atleast_1d(self.dim))))
        size = "x".join(map(str, self.extents)) or "0d"
        name = "-".join([variant.label, size, *details, *["defaults"] * self.defaults])

        extents = self.axis_extents(signature)
        rng = np.random.default_rng(seed(op, name))
        attrs = {
            attribute.name: self._attribute(attribute, variant, extents, rng)
            for attribute in signature.attrs
            if attribute.required or attribute.sets or attribute.name in extents or not self.defaults
        }
        shapes = {o.name: self._shape(k, o, extents) for k, o in enumerate(signature.inputs)}
        if signature.broadcast == "axis":
            attrs["axis"] = self._cinn_axis(shapes)
        # One operand differs where that is what makes the case: against a transposed one, the rest are dense.
        affected = list(shapes)[
            : 1 if self.storage in ("transposed", "expanded") and not signature.reduced else None
        ]
        case = Case(op, variant, name, shapes, attrs, dict.fromkeys(affected, self.storage))
        try:
            return case if case.plan else None
        except ValueError:
            return None

    def axis_extents(self, signature: Signature) -> dict[str, int]:
        widest_first = sorted(signature.inputs, key=lambda operand: -len(operand.shape))
        groups = [[axis for axis in o.axes if not axis.isdigit()] for o in widest_first]
        axes = list(dict.fromkeys(axis for group in groups for axis in group))
        if "..." in axes:
            at, rank = axes.index("..."), len(self.extents) - len(axes) + 1
            axes[at : at + 1] = [f"...{k}" for k in range(-rank, 0)]
        spare = [1 if len(self.extents) < 2 else 2] * len(axes)
        extents = dict(zip(axes, [*spare, *self.extents][-len(axes) :], strict=False))
        for attribute in (a for a in signature.attrs if a.name in extents):
            wanted = (
                attribute.default if self.defaults and not attribute.required else extents[attribute.name]
            )
            extents[attribute.name] = int(_allowed(attribute, wanted, extents))
        return extents

    def _shape(self, k: int, operand: Operand, extents: Mapping[str, int]) -> tuple[int, ...] | None:
        if self.defaults and operand.default is not None:
            return None
        loose = {axis for dim in operand.shape if dim.broadcasts for axis in dim.axes}
        own = {
            axis: extent
            if BROADCASTS[self.broadcast](k, position) or axis.partition("-")[0] not in loose
            else 1
            for position, (axis, extent) in enumerate([*extents.items()][::-1])
        }
        shape = shape_of(operand.shape, own)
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

    def _attribute(
        self, attribute: Attribute, variant: Variant, extents: Mapping[str, int], rng: np.random.Generator
    ) -> Any:
        if attribute.sets:
            return variant.dtypes[attribute.sets]
        if attribute.name in extents:
            return extents[attribute.name]
        if attribute.type == "axis":
            return self.dim
        dtype = {"float": "float32", "int": "int32"}.get(attribute.type) or variant.dtypes.get(
            attribute.type, "bool"
        )
        if dtype == "bool":
            return bool(rng.integers(2))
        if attribute.choices:
            return attribute.choices[rng.integers(len(attribute.choices))]
        if isinstance(attribute.max, str):
            return _allowed(attribute, math.ceil(extents[attribute.max] * rng.uniform(0.4, 0.95)), extents)
        if dtype in INTEGER_RANGES:
            return int(
                _allowed(attribute, max(int(rng.choice([-2, 0, 1, 2, 3])), INTEGER_RANGES[dtype][0]), extents)
            )
        # Near the default, so that it means the same kind of thing, but not so small that it never shows.
        typical = (
            attribute.default if attribute.default and 0.01 < abs(attribute.default) < math.inf else 0.25
        )
        return float(np.float32(_allowed(attribute, typical * rng.uniform(0.3, 1.7), extents)))


def _allowed(attribute: Attribute, wanted: float, extents: Mapping[str, int]) -> float:
    if attribute.choices:
        return min(attribute.choices, key=lambda choice: abs(choice - wanted))  # type: ignore[no-any-return]
    low, high = (
        extents[bound] if isinstance(bound, str) else bound for bound in (attribute.min, attribute.max)
    )
    return min(max(wanted, -math.inf if low is None else low), math.inf if high is None else high)
