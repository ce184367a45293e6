"""The pointwise kernel for rows of several tiles, where an input has one value for each row."""

from dataclasses import replace

from opreg.emit.families import Family
from opreg.emit.infix import indented
from opreg.op import Op
from opreg.schedule import Loop, Stage, loads_in
from opreg.schedule.hoisting import looping_over
from opreg_triton.strided.kernels import PointwiseWalker
from opreg_triton.support._axes import Axes

SUMMARY = "On Ascend, for rows of several tiles. A core loads a row's own values once."


def stage_by_row(op: Op, stage: Stage) -> Stage | None:
    """None if it would spare no load."""
    axes, columns = Axes(op.signature), op.signature.groups[-1]
    if axes.reduces:
        return None
    # The addresses or masks of these name the column, whether or not they vary along it.
    staying = list(stage.graph.leaves("index"))
    for load in stage.graph.leaves("load"):
        tensor = op.port_tensors[load.value]
        if tensor in axes.broadcasting or len(axes.all) - 1 in axes.spans[tensor]:
            staying.append(load)
    body = looping_over(columns, stage.body, staying)
    return replace(stage, body=body) if loads_in(body) else None


class ByRowWalker(PointwiseWalker):
    """A core has the same tiles as in the usual kernel, so its first and last row may be partly another's."""

    def __init__(self, op: Op, family: Family, stage: Stage) -> None:
        super().__init__(op, family, stage)
        self.first, self.last, self.count = map(self.local, ("first", "last", "column_tiles"))

    def grid(self) -> list[str]:
        row, body = self.local("whole_row"), self.tile_body()
        indices = self.located(body)[:-1]
        return [
            f"{self.first}, {self.last} = tiles.own(n_tiles, INDEX)",
            f"{self.count} = tl.cdiv({self.axes.all[-1].extent}, BLOCK_COLUMNS)",
            f"for {row} in range({self.first} // {self.count}, tl.cdiv({self.last}, {self.count})):",
            f"    {self.tile} = {row} * {self.count}",
            f"    {', '.join(indices)}, _, {self.local('in_rows')}, _ = {self.locating()}",
            *indented(body),
        ]

    def loop_head(self, loop: Loop) -> list[str]:
        trip, column, in_columns = self.local("trip"), self.indices[-1], self.local("in_columns")
        begin, end = f"{self.first} - {self.tile}", f"{self.last} - {self.tile}"
        return [
            f"for {trip} in range(tl.maximum({begin}, 0), tl.minimum({end}, {self.count})):",
            f"{column} = {trip} * BLOCK_COLUMNS + tl.arange(0, BLOCK_COLUMNS)[None, :]",
            f"{in_columns} = {column} < {self.axes.all[-1].extent}",
            f"{self.mask} = {self.local('in_rows')} & {in_columns}",
        ]
