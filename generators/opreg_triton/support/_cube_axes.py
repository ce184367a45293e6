"""The axes of a kernel that multiplies matrices, its matrices, and the names of its parameters.

Each of its values is a scalar, a vector or a matrix. Up to three axes and the nested ones are cut into
tiles, and the rest are taken an element at a time.
"""

from collections.abc import Iterable
from typing import NamedTuple

from opreg.runtime import dispatch

# `...` is two runs to a kernel. Further ones take further launches.
OUTER_REST = "....outer"
SHARES = "....shares"
HAS_TERMS = "HAS_TERMS"  # the parameter that is false if the sums are empty
OPERAND_BYTES = 64 * 1024  # of L0A and of L0B, which hold a product's operands
_LABELS = {OUTER_REST: "outer", dispatch.REST: "rest", SHARES: "share"}


class CubeAxes(NamedTuple):
    """In `y[B, M, N] = dot(a, b, K)`, the batch is B, the rows M, the columns N, and the depth K."""

    batch: tuple[str, ...]
    rows: str | None
    columns: str | None
    outer: tuple[str, ...]  # reduced too, in loops around that along the depth
    depth: str
    nested: tuple[str, ...] = ()

    @property
    def tiled(self) -> tuple[str, ...]:
        """A matrix has its two axes in this order, which is how `tl.dot` mostly wants them."""
        return tuple(axis for axis in (self.rows, *self.nested, self.depth, self.columns) if axis)

    @property
    def all(self) -> tuple[str, ...]:
        return (*self.batch, SHARES, *self.outer, *self.tiled)

    @property
    def shared(self) -> str:
        """The axis that the cores of a split program share out."""
        return next((axis for axis in self.outer if axis != OUTER_REST), self.depth)

    def label(self, axis: str) -> str:
        wanted = [_LABELS.get(each, each).lower() for each in self.all]
        position = self.all.index(axis)
        is_unique = wanted.count(wanted[position]) == 1 and wanted[position].isidentifier()
        return wanted[position] if is_unique else f"axis{position}"

    def extent(self, axis: str) -> str:
        if axis == SHARES:
            return "n_shares"
        is_short = axis[0].isupper() and len(axis.removesuffix("_inner")) <= 3
        return axis if is_short else f"n_{self.label(axis)}"

    def block(self, axis: str) -> str:
        return f"BLOCK_{self.label(axis).upper()}"

    def any_of(self, axis: str) -> str:
        """The parameter that is false if a nested axis is empty."""
        return f"ANY_{self.label(axis).upper()}"

    def stride(self, owner: str, axis: str) -> str:
        return f"{owner}_stride_{self.label(axis)}"


Matrix = tuple[str, str]


class Needs(NamedTuple):
    """The matrices that one trip along the depth has, by their axes."""

    products: tuple[tuple[str, str, str], ...]  # the result's rows, the axis that is summed, its columns
    loaded: tuple[Matrix, ...]  # in each trip
    kept: tuple[Matrix, ...]  # loaded before the loop
    computed: tuple[Matrix, ...]  # by the vector unit, in the loop or after it
    transposed: tuple[Matrix, ...] = ()  # right operands that the cube transposes on their way in


def with_outer_rest(axes: Iterable[str]) -> list[str]:
    return [each for axis in axes for each in ([OUTER_REST, axis] if axis == dispatch.REST else [axis])]


def descriptor_of(owner: str) -> str:
    return f"{owner}_descriptor"


def turn_of(owner: str) -> str:
    return f"IS_TURNED_{owner}"
