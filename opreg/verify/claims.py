"""What a kernel claims to handle. Cases are bent to fit the claims, so that few are lost."""

import re
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from opreg.dtypes import Array, dtype_spelt
from opreg.errors import suggest
from opreg.op import Op, Variant

LONGEST_AXIS = 2**24
EVERY_AXIS, LAST_AXIS = "all", "last"


class Layout(StrEnum):
    CONTIGUOUS = "contiguous"
    BROADCAST = "broadcast"
    PITCHED = "pitched"
    STEPPED = "stepped"
    TRANSPOSED = "transposed"
    EXPANDED = "expanded"
    EMPTY = "empty"


class Values(StrEnum):
    ALL = "all"
    FINITE = "finite"
    MODERATE = "moderate"


class Parameters(NamedTuple):
    """What a function's own parameter list says."""

    inputs: int  # how many tensors it takes
    required: int  # how many of those have no default
    attrs: frozenset[str]
    takes_out: bool
    defaults: frozenset[str] = frozenset()  # attributes for which it has a default of its own
    places: tuple[
        tuple[int, str], ...
    ] = ()  # attributes that stand among the tensors, each with its position


class Backward(NamedTuple):
    """What autograd is given and asked for, after a call."""

    incoming: Mapping[str, Array]  # by float output
    wanted: Sequence[str]  # inputs


@dataclass(frozen=True)
class Claims:
    op: Op
    variants: Sequence[Variant]
    parameters: Parameters | None = None  # until the function is loaded
    layouts: Sequence[Layout] = tuple(Layout)
    shapes: Sequence[tuple[int, ...]] = ()  # these and no others
    rank: int | None = None
    extents: Mapping[str, Sequence[int]] = field(default_factory=dict)  # by axis, ascending
    attrs: Mapping[str, Any] = field(default_factory=dict)
    values: Values = Values.ALL
    numbers: bool = False  # an input may be a Python number
    in_place: bool = False  # `out` may be an input
    backward: bool = False  # autograd gives its gradients

    def nearest(self, extents: Mapping[str, int]) -> tuple[int, ...]:
        """The claimed extents that lie closest to these."""
        found = []
        for position, (axis, wanted) in enumerate(extents.items(), 1):
            names = [axis, LAST_AXIS, EVERY_AXIS] if position == len(extents) else [axis, EVERY_AXIS]
            allowed = next((self.extents[name] for name in names if name in self.extents), [wanted])
            found.append(self.attrs.get(axis, _closest(allowed, wanted)))
        return tuple(found)

    def narrowed_by(self, parameters: Parameters) -> tuple["Claims", list[str]]:
        """A function claims no attribute or optional input that it has no parameter for. Also says so."""
        inputs, held, remarks = self.op.signature.inputs, dict(self.attrs), []
        if parameters.required > len(inputs) or any(x.default is None for x in inputs[parameters.inputs :]):
            wanted = ", ".join([*(x.name for x in inputs), *(f"{a.name}=" for a in self.op.signature.attrs)])
            raise ValueError(f"its parameters must be those of {self.op.name}({wanted})")
        if self.in_place and not parameters.takes_out:
            raise ValueError("--in-place needs a parameter `out`")
        for attribute in self.op.signature.attrs:
            if attribute.name in {*parameters.attrs, *held}:
                continue
            if attribute.required:
                raise ValueError(
                    f"it takes no `{attribute.name}`; add that, or give --attr {attribute.name}=VALUE"
                )
            held[attribute.name] = attribute.default
            remarks.append(f"It takes no `{attribute.name}`, so that stays {attribute.default}.")
        remarks += [f"It takes no `{x.name}`, so that is left out." for x in inputs[parameters.inputs :]]
        return replace(self, parameters=parameters, attrs=held), remarks


def variants_named(op: Op, dtypes: Sequence[str]) -> list[Variant]:
    """A dtype stands for the variant of just that label, or else for each whose label starts with it."""
    wanted = ["-".join(dtype_spelt(part) or part for part in text.split("-")) for text in dtypes]
    known = {name for variant in op.variants for name in (*variant.labels, variant.dtype)}
    for name in wanted:
        if name not in known:
            raise ValueError(f"{op.name} has no dtype `{name}`{suggest(name, known)}")
    prefixes = set(wanted) - {label for variant in op.variants for label in variant.labels}
    return [v for v in op.variants if not wanted or v.dtype in prefixes or set(v.labels) & set(wanted)]


def parse_axes(op: Op, pairs: Sequence[str]) -> dict[str, Sequence[int]]:
    named = (axis for x in op.signature.inputs for axis in x.axes)
    known = {EVERY_AXIS, LAST_AXIS, *filter(str.isidentifier, named)}
    extents = {}
    for axis, _, rule in (pair.partition("=") for pair in pairs):
        if axis not in known:
            raise ValueError(f"{op.name} has no axis `{axis}`{suggest(axis, known)}")
        extents[axis] = _parse_extents(rule)
    return extents


def _parse_extents(rule: str) -> Sequence[int]:
    """`64,128`, `1..8192`, or `16..4096:16` with a step. Either end may be left out."""
    if re.fullmatch(r"\d+(,\d+)*", rule):
        extents: Sequence[int] = sorted(map(int, rule.split(",")))
    elif match := re.fullmatch(r"(\d*)\.\.(\d*)(?::([1-9]\d*))?", rule):
        step = int(match[3] or 1)
        extents = range(int(match[1] or step), min(int(match[2] or LONGEST_AXIS), LONGEST_AXIS) + 1, step)
    else:
        raise ValueError(f"`{rule}` is not a set of extents; write 64,128 or 1..8192 or 16..4096:16")
    if not extents:
        raise ValueError(f"`{rule}` allows no extent")
    return extents


def parse_shape(text: str) -> tuple[int, ...]:
    if text != "0d" and not re.fullmatch(r"\d+(x\d+)*", text):
        raise ValueError(f"`{text}` is not a shape; write it as 8x4096")
    return () if text == "0d" else tuple(map(int, text.split("x")))


def _closest(ascending: Sequence[int], wanted: int) -> int:
    at = bisect(ascending, wanted)
    return min(ascending[max(at - 1, 0) : at + 1], key=lambda extent: abs(extent - wanted))
