"""The axes that an op's kernels have, and the names of their parameters. The generator reads this too.

Each group of the spec is one axis. `...` may not collapse to a single run, as in a slice of a fused qkv
projection, so up to three spare axes come before the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple

from opreg.runtime import dispatch

MOST_AXES = 4
ON_950 = "ON_950"  # the parameter of a kernel that must be spelt otherwise for that chip's compiler

_SPARE = (("stack", "n_stacks"), ("outer", "n_outer"), ("batch", "n_batches"))
_UNNAMED = {"rows": ("row", "n_rows"), "elements": ("column", "n_columns")}
# An axis that the spec calls by one of these gets an underscore.
_TAKEN = {
    "share",
    "partial",
    "part",
    "n_tiles",
    "n_shares",
    "n_partials",
    "INDEX",
    "AXIS",
    "KEPT",
    "RANK",
    "STAGES",
    "ROW_INDEX",
    ON_950,
    "None",
    "True",
    "False",
}


class Axis(NamedTuple):
    label: str  # as in `x_stride_h`
    extent: str  # the parameter that holds it: `H`
    covers: tuple[str, ...]  # the spec's axes


class Axes:
    """Outermost first. If the op reduces, the last is the reduced one, and the others are the grid."""

    def __init__(self, signature: dispatch.Signature) -> None:
        self.signature = signature
        operands = signature.operands
        self.named = {axis for operand in operands for axis in operand.axes} - {dispatch.REST}
        self.all = _axes_of(signature)
        self.reduces = signature.reduced is not None
        self.grid = self.all[:-1] if self.reduces else self.all
        # An attribute may choose reduced axes that do not collapse. Their other runs go on the grid's axes.
        self.may_scatter = self.reduces and signature.reduced not in self.named
        # By index port, the axis whose own index it is. Any other has strides, as a tensor does.
        self.pinned = {
            f"index_{axis.covers[0]}": k
            for k, axis in enumerate(self.all)
            if len(axis.covers) == 1 and axis.covers[0] in self.named.intersection(signature.indexed)
        }
        # By operand and index port, the axes along which it has a stride.
        self.spans = {operand.name: self._span(operand) for operand in operands}
        for port in (f"index_{name}" for name in signature.indexed):
            self.spans[port] = (self.pinned[port],) if port in self.pinned else tuple(range(len(self.all)))
        # The inputs whose strides are None where a call broadcasts them, and for which a number may stand.
        self.broadcasting = {
            operand.name
            for operand in signature.inputs
            if len(signature.inputs) > 1 and any(dim.broadcasts for dim in operand.shape)
        }
        # The other inputs whose pointer is None if a call leaves them out, and their value then.
        self.optional = {
            operand.name: float(operand.default)
            for operand in signature.inputs
            if isinstance(operand.default, int | float) and operand.name not in self.broadcasting
        }

    @property
    def block(self) -> str:
        """The parameter for the tile's length along the last axis."""
        if self.reduces and self.all[-1].label not in ("column", "rows", "shares"):
            return f"BLOCK_{self.all[-1].label.upper()}"
        return "BLOCK_COLUMNS"

    @property
    def turns(self) -> bool:
        """Whether the reduced axis need not be innermost. The kernels then take AXIS, to turn the tile."""
        reduced = self.signature.reduced
        inputs = [operand for operand in self.signature.inputs if reduced in operand.axes]
        is_chosen = self.may_scatter and reduced != dispatch.ALL_AXES
        return is_chosen or any(operand.axes[-1] != reduced for operand in inputs)

    @property
    def joins_runs(self) -> bool:
        """Whether CUDA may take two reduced runs as one row, as for the statistics of a batch of images."""
        return self.may_scatter and all(
            len(self.grid) not in self.spans[y.name] for y in self.signature.outputs
        )

    @property
    def runs_on(self) -> bool:
        """Whether a flat tile may leave its last index unwrapped. The strides of the others then make up."""
        last = len(self.all) - 1
        spans = [span for span in self.spans.values() if last in span]
        return all(len(span) == len(self.all) for span in spans)

    @property
    def masked(self) -> set[int]:
        """The axes whose extents a kernel compares with itself, since an operand spans only some."""
        plain = [span for name, span in self.spans.items() if name not in (*self.broadcasting, *self.pinned)]
        return {k for span in plain if len(span) < len(self.all) for k in span}

    @property
    def paired(self) -> list[str]:
        """If nothing is reduced: the operands whose two parts alternate along the last axis."""
        if self.reduces:
            return []
        return [
            operand.name
            for operand in self.signature.operands
            if len(operand.ports) == 2
            and operand.shape[-1].factors[-1:] == (2,)
            and len(self.all) - 1 in self.spans[operand.name]
        ]

    def _span(self, operand: dispatch.Operand) -> tuple[int, ...]:
        is_output = operand in self.signature.outputs
        span = [k for k, axis in enumerate(self.grid) if is_output or set(axis.covers) & set(operand.axes)]
        if self.may_scatter:
            is_along_row = bool(operand.axes) and not operand.reduced
        else:
            is_along_row = self.signature.reduced in operand.axes and not operand.reduced
        return (*span, len(self.grid)) if is_along_row else tuple(span)


def _axes_of(signature: dispatch.Signature) -> tuple[Axis, ...]:
    grid = [group for group in signature.groups if not group.reduced]
    reduced = [group for group in signature.groups if group.reduced]
    room = MOST_AXES - len(reduced)
    if len(grid) >= MOST_AXES:  # too many to name, so each call puts its own runs on the axes
        everything = tuple(axis for group in grid for axis in group.axes)
        grid = [dispatch.Group("rows" if reduced else "elements", everything)]
    own = [axis_of(group) for group in (*grid, *reduced)]

    loose = [group for group in grid if len(group.axes) > 1 or dispatch.REST in group.axes]
    count = room - len(grid) if loose else 0
    if reduced and not any(dim.broadcasts for operand in signature.inputs for dim in operand.shape):
        count = min(count, 1)  # without broadcasting, ordinary views have at most two runs of rows
    names = (*_SPARE, _UNNAMED["rows"]) if own[0].label == "column" else _SPARE
    spare = [Axis(label, extent, loose[0].axes) for label, extent in names[len(names) - count :]]
    return unique([*spare, *own])


def unique(axes: Sequence[Axis]) -> tuple[Axis, ...]:
    """With names that differ from each other, and from those that kernels have anyway."""
    found: list[Axis] = []
    for axis in axes:
        taken = _TAKEN.union(*(other[:2] for other in found))
        while {axis.label, axis.extent} & taken:
            axis = Axis(f"{axis.label}_", f"{axis.extent}_", axis.covers)
        found.append(axis)
    return tuple(found)


def axis_of(group: dispatch.Group) -> Axis:
    if group.name in _UNNAMED:
        return Axis(*_UNNAMED[group.name], group.axes)
    is_capital = group.name[0].isupper() and not group.name.startswith(("AXIS_", "BLOCK_", "DTYPE_"))
    return Axis(group.name.lower(), group.name if is_capital else f"n_{group.name}", group.axes)
