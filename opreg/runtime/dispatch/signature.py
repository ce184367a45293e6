"""What an op takes and gives, as typed values."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

MAX_RANK = 8
MOST_PARTS = 8
ITEMSIZE = {"bool": 1, "uint8": 1, "int8": 1, "int16": 2, "int32": 4, "int64": 8}
ITEMSIZE |= {"float16": 2, "bfloat16": 2, "float32": 4}
INTEGER_RANGES = {"bool": (0, 1), "uint8": (0, 255)}
INTEGER_RANGES |= {f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)}
LARGEST_FLOATS = {"float16": 65504.0, "bfloat16": 2.0**128 - 2.0**120, "float32": 2.0**128 - 2.0**104}

REST = "..."  # any number of axes
ALL_AXES = "all"  # what a reduction takes when it names no axis

# A literal, the name of a scalar or an index port, or a function's name and its operands: ("pow", 2, "bits").
Expression = int | str | tuple[Any, ...]


def is_parts(factor: str | int) -> bool:
    """A short literal is not looped over: each position along it is a port of its own."""
    return isinstance(factor, int) and factor <= MOST_PARTS


class Dim(NamedTuple):
    """One dimension of a tensor, as a product: `(2, H)` has the factors 2 and "H"."""

    factors: tuple[str | int, ...]
    broadcasts: bool = False  # written `|1`: the tensor may have an extent of 1 here

    @property
    def is_rest(self) -> bool:
        return self.factors == (REST,)

    @property
    def axes(self) -> tuple[str, ...]:
        """The factors that are looped over. A long literal is an axis named after its extent."""
        return tuple(str(factor) for factor in self.factors if not is_parts(factor))

    def extent(self, extents: Mapping[str, int]) -> int:
        return math.prod(factor if isinstance(factor, int) else extents[factor] for factor in self.factors)

    def __str__(self) -> str:
        product = ", ".join(map(str, self.factors))
        if len(self.factors) > 1:
            return f"({product})"
        return f"{product}|1" if self.broadcasts else product


def dims(text: str) -> tuple[Dim, ...]:
    """A shape from its spelling, such as "N|1, ..., (2, H)"."""
    shape = []
    for product, mark in re.findall(r"(\(.*?\)|[\w.]+)(\|1)?", text):
        factors = [int(word) if word.isdigit() else word for word in re.findall(r"[\w.]+", product)]
        shape.append(Dim(tuple(factors), broadcasts=bool(mark)))
    return tuple(shape)


def spell_dims(shape: tuple[Dim, ...]) -> str:
    return ", ".join(map(str, shape))


class Operand(NamedTuple):
    """An input or an output."""

    name: str
    dtype: str  # a dtype or a type variable
    shape: tuple[Dim, ...] = (Dim((REST,), broadcasts=True),)
    default: float | str | None = None  # a number, "lowest" or "highest"
    bare: bool = False  # leading axes may be left out
    reduced: bool = False  # an output that loses the reduced axes
    keepdim: str | None = None  # the attribute that makes such an output keep them, with an extent of 1
    scales: bool = False  # the formula multiplies or divides by this input, so a number for it stays float32

    @property
    def axes(self) -> tuple[str, ...]:
        """Those that it spans, `...` among them."""
        return tuple(axis for dim in self.shape for axis in dim.axes)

    @property
    def is_unnamed(self) -> bool:
        """Whether its shape is `...` alone."""
        return len(self.shape) == 1 and self.shape[0].is_rest

    @property
    def ports(self) -> tuple[str, ...]:
        parts = math.prod(int(f) for dim in self.shape for f in dim.factors if is_parts(f))
        if parts == 1:
            return (self.name,)
        return tuple(f"{self.name}_{part}" for part in range(parts))


class Attribute(NamedTuple):
    name: str
    type: str  # float, int, bool, axis, dtype, or a type variable
    default: Any = None
    required: bool = False
    min: float | str | None = None
    max: float | str | None = None
    choices: tuple[Any, ...] = ()
    sets: str | None = None  # the type variable that a dtype attribute chooses


class Group(NamedTuple):
    """Neighbouring axes that no operand, reduction or index tells apart, so one loop can cover them."""

    name: str
    axes: tuple[str, ...]
    reduced: bool = False
    bound: int | None = None  # the most elements that a call may have in it


class Derived(NamedTuple):
    """A scalar that the host works out, because a kernel's int32 might overflow on the way."""

    name: str
    dtype: str
    expression: Expression
    variants: tuple[str, ...] = ()  # those that read it, as "float16-int8", unless all do


class Check(NamedTuple):
    """What kernels work out in int32 for each element, though in some calls it would overflow."""

    expression: Expression
    variants: tuple[str, ...] = ()


class Reduction(NamedTuple):
    """One whose inputs may all be broadcast. PyTorch would reduce their own elements, not the copies."""

    function: str
    inputs: tuple[str, ...]
    counts: bool  # copies would change its value


class Signature(NamedTuple):
    name: str
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    dtypes: tuple[Mapping[str, tuple[str, ...]], ...] = ({},)  # each row allows all its combinations
    attrs: tuple[Attribute, ...] = ()
    broadcast: str = "numpy"
    groups: tuple[Group, ...] = (Group("elements", (REST,)),)  # outermost first, and the reduced one last
    bounds: tuple[tuple[str, int], ...] = ()  # axes, each with its greatest extent
    indexed: tuple[str, ...] = ()  # axes whose index the formula reads
    sized: tuple[str, ...] = ()  # axes whose extent it reads
    needs_elements: bool = False  # the reduction has no value for an empty axis
    derived: tuple[Derived, ...] = ()
    checks: tuple[Check, ...] = ()
    broadcast_reductions: tuple[Reduction, ...] = ()

    @property
    def parameters(self) -> list[str]:
        return [operand.name for operand in self.inputs] + [attribute.name for attribute in self.attrs]

    @property
    def reduced(self) -> str | None:
        """A named axis, an axis attribute, or ALL_AXES."""
        return next((group.axes[0] for group in self.groups if group.reduced), None)
