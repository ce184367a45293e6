"""Choose a call's tile, and how many programs share a row. These are Ascend's rules; CUDA has its own.

A tile follows from shapes and strides. Nothing is timed, so the same call always adds in the same order.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from opreg.runtime import dispatch

if TYPE_CHECKING:  # export reads this module too, where there may be no Triton
    from ._machine import Machine


NARROWEST = 32  # on Ascend, a tile with a shorter last axis is padded to many times its size
WIDTH_STEP = 256  # on Ascend, a tile that is cut to its row has a multiple of this many columns


class Problem(NamedTuple):
    """A call, seen as matrices of rows by columns. A reduction runs along the columns."""

    matrices: int
    rows: int
    columns: int
    reads: int  # how often the formula goes over a row that is not held; 0 if it reduces nothing
    is_scattered: bool  # several axes are reduced, so other rows add to the same result
    dense_columns: bool  # each operand has stride 0 or 1 from one column to the next
    dense_rows: bool  # likewise from one row to the next
    is_transposed: bool  # some operand is dense from row to row, and not from column to column
    itemsizes: tuple[int, ...]  # of the operands that vary
    programs: Collection[str]  # those that the op has on this machine
    may_flatten: bool  # on Ascend: it is one run, and its kernel would divide no index
    may_turn: bool  # the kernels take AXIS
    branches: bool  # the held kernel has a rare branch, and much to do for each row
    is_online: bool  # as in `Family`
    searches: bool = False  # on CUDA, it has a kernel in which each lane keeps an extreme and its position
    is_joined: bool = False  # on CUDA, a row is two runs, so that each element's offset takes a division
    may_align: bool = False  # on CUDA, it has an aligned kernel, and the strides suit that

    @property
    def size(self) -> int:
        return self.matrices * self.rows * self.columns

    @property
    def is_variance(self) -> bool:
        """Its second loop is rare, and no loop writes the row."""
        return self.branches and self.reads <= 2 and len(self.itemsizes) == 1

    @property
    def is_like_softmax(self) -> bool:
        """It reduces a lone input, and then writes a row."""
        return not self.branches and self.reads > 1 and len(self.itemsizes) == 2

    def row_tiles(self, rows: int) -> int:
        return self.matrices * ceil_div(self.rows, rows)


class Tiling(NamedTuple):
    rows: int | None  # None: the tile is flat
    columns: int
    axis: int = 1  # the tile's axis along which the columns lie
    program: str = "held"
    shares: int = 1  # the cores that take one row between them
    warps: int = 4
    registers: int | None = None  # on CUDA, the most that a thread may take
    layout: str = ""  # on Ascend, the one whose budget the tile fills
    double_buffered: bool = True  # on Ascend: no, if the tile is past that budget
    kept: int = 0  # on Ascend, the columns that the kept program has in its buffer
    is_brief: bool = False  # on CUDA: all programs run at once, so the time is that of one
    loads_first: bool = False  # on CUDA: no arithmetic may come between a tile's loads
    widest_load: int = 8  # on CUDA, the most elements that a thread loads at once
    most_lead: int = 0  # on CUDA, the lanes that may come before a row. Only the aligned kernel has any


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def power_of_two(extent: int, least: int = 1, most: int = 2**62) -> int:
    """The next one up, within limits."""
    return min(max(1 << (max(extent, 1) - 1).bit_length(), least), most)


def on_ascend(problem: Problem, machine: Machine, budgets: Mapping[str, int]) -> Tiling:
    tiling = _ascend(problem, machine, budgets)
    return tiling._replace(warps=power_of_two((tiling.rows or 1) * tiling.columns // 256, 1, 32))


def _ascend(problem: Problem, machine: Machine, budgets: Mapping[str, int]) -> Tiling:
    """`budgets` has the elements that fit the unified buffer, by layout. Short rows are batched."""
    if problem.may_flatten and problem.dense_columns:
        return Tiling(rows=None, columns=budgets["flat"], layout="flat")
    axis = 0 if problem.may_turn and problem.is_transposed and problem.dense_rows else 1
    layouts = ("rows", "chunks") if problem.reads else ("tiles", "tiles")
    layouts = layouts if axis == 0 or problem.dense_columns else ("strided", "strided")
    held, streamed = (budgets[layout] for layout in layouts)
    longest = held if axis == 1 else held // NARROWEST
    if problem.reads and "streamed" not in problem.programs:  # the spec bounds the row, so hold it anyway
        longest = max(longest, power_of_two(problem.columns))
    if not problem.reads or (problem.columns <= longest and not problem.is_scattered):
        columns = power_of_two(problem.columns, NARROWEST if axis == 1 else 8, max(longest, 1))
        rows, is_double = max(held // columns, 1), columns <= held
        if machine.has_slices and axis == 1 and columns > WIDTH_STEP and problem.columns % WIDTH_STEP == 0:
            columns = _even_width(problem.columns, columns)  # a model's width, which then wastes no lane
        return Tiling(rows, columns, axis, layout=layouts[0], double_buffered=is_double)
    is_one_run = axis == 1 and problem.dense_columns and not problem.is_scattered
    if is_one_run and machine.has_slices and (tiling := _read_once(problem.columns, budgets)):
        return tiling
    if axis == 1:
        columns = power_of_two(problem.columns, NARROWEST, streamed)
    else:
        columns = streamed // power_of_two(problem.rows, NARROWEST, min(256, streamed))
    tiling = Tiling(streamed // columns, columns, axis, layout=layouts[1])
    wanted_shares = ceil_div(machine.cores, problem.row_tiles(streamed // columns))
    return in_shares(problem, tiling, min(wanted_shares, ceil_div(problem.columns, columns) // 2))


def _read_once(columns: int, budgets: Mapping[str, int]) -> Tiling | None:
    """Reading a row again costs more than a second buffer saves."""
    if columns <= budgets.get("whole", 0):
        return Tiling(1, _even_width(columns, columns), layout="whole", double_buffered=False)
    if columns <= budgets.get("kept", 0):
        piece = _even_width(columns, max(budgets["chunks"] // 2, WIDTH_STEP))
        kept = ceil_div(columns, piece) * piece
        return Tiling(1, piece, program="kept", layout="kept", double_buffered=False, kept=kept)
    return None


def _even_width(columns: int, widest: int) -> int:
    """Of the fewest tiles that cover a row."""
    return ceil_div(columns, ceil_div(columns, widest) * WIDTH_STEP) * WIDTH_STEP


def in_shares(problem: Problem, tiling: Tiling, wanted: int) -> Tiling:
    """Streamed or split. A share is sqrt(n) tiles at most, which bounds the error of a sum."""
    trips = ceil_div(problem.columns, tiling.columns)
    fewest = ceil_div(trips, dispatch.isqrt(problem.columns) or 1)
    shares = max(wanted, fewest, 1)
    program = "split" if shares > 1 or problem.is_scattered else "streamed"
    return tiling._replace(program=program, shares=shares)
