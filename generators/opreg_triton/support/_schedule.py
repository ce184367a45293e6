"""Choose a call's tile, and how many programs share a row: one set of rules for Ascend, and one for CUDA.

Each follows from shapes and strides alone. Nothing is timed, so the same call always adds in the same order.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from opreg.runtime import dispatch

if TYPE_CHECKING:  # export reads this module too, where there may be no Triton
    from ._machine import Machine


NARROWEST = 32  # on Ascend, a tile with a shorter last axis is padded to many times its size
WIDTH_STEP = 256  # on Ascend, a tile that is cut to its row has a multiple of this many columns
LONGEST_HELD = 16384  # on CUDA, the elements of a row that one program keeps in registers
MOST_SHARES = 128  # as in `_exchange`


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
    branches: bool  # as in `Family`
    is_online: bool  # likewise

    def row_tiles(self, rows: int) -> int:
        return self.matrices * ceil_div(self.rows, rows)


class Tiling(NamedTuple):
    rows: int | None  # None: the tile is flat
    columns: int
    axis: int = 1  # the tile's axis along which the columns lie
    program: str = "held"
    shares: int = 1  # the cores that take one row between them
    warps: int = 4
    registers: int | None = None  # on CUDA, the most that a thread of a cooperative launch may take
    layout: str = ""  # on Ascend, the one whose budget the tile fills
    double_buffered: bool = True  # on Ascend: no, if the tile is past that budget
    kept: int = 0  # on Ascend, the columns that the kept program has in its buffer


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def power_of_two(extent: int, least: int = 1, most: int = 2**62) -> int:
    """The next one up, within limits."""
    return min(max(1 << (max(extent, 1) - 1).bit_length(), least), most)


def choose(problem: Problem, machine: Machine, budgets: Mapping[str, int]) -> Tiling:
    if machine.arch == "cuda":
        return _cuda_reduction(problem, machine) if problem.reads else _cuda_pointwise(problem)
    tiling = _ascend(problem, machine, budgets)
    return tiling._replace(warps=power_of_two((tiling.rows or 1) * tiling.columns // 256, 1, 32))


def _ascend(problem: Problem, machine: Machine, budgets: Mapping[str, int]) -> Tiling:
    """`budgets` has the elements that fit the unified buffer, by layout. Short rows are batched."""
    if problem.may_flatten and problem.dense_columns:
        return Tiling(None, budgets["flat"], layout="flat")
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
    return _streamed(problem, tiling, ceil_div(machine.cores, problem.row_tiles(streamed // columns)))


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


def _streamed(problem: Problem, tiling: Tiling, wanted_shares: int) -> Tiling:
    """A share is a few tiles at least. It is sqrt(n) tiles at most, which bounds the error of a sum."""
    trips = ceil_div(problem.columns, tiling.columns)
    fewest = ceil_div(trips, dispatch.isqrt(problem.columns) or 1)
    shares = max(min(wanted_shares, trips // 2), fewest, 1)
    program = "split" if shares > 1 or problem.is_scattered else "streamed"
    return tiling._replace(program=program, shares=shares)


def _cuda_pointwise(problem: Problem) -> Tiling:
    if problem.is_transposed:
        # Both sides are long enough for whole cache lines; a short one leaves its share to the other.
        elements = 8192 if max(problem.itemsizes) <= 2 else 4096
        rows = power_of_two(problem.rows, 1, elements // power_of_two(problem.columns, 1, 64))
        return Tiling(rows, elements // rows, warps=16)
    # A flat tile wastes no lane on a short or odd row. Each thread moves about 16 bytes of each operand.
    per_thread = min(16 // min(problem.itemsizes), max(16 // max(problem.itemsizes), 8))
    warps = 4 if per_thread >= 8 else 8
    return Tiling(None, 32 * warps * per_thread, warps=warps)


def _cuda_reduction(problem: Problem, machine: Machine) -> Tiling:
    def shares(rows: int, per_core: int) -> int:
        row_tiles = problem.row_tiles(rows)
        return 1 if row_tiles >= 0.75 * machine.cores else per_core * machine.cores // row_tiles

    def held(rows: int, columns: int, axis: int = 1) -> Tiling:
        elements = rows * columns
        warps = 4 if elements <= 2048 else max(elements // 1024, 8)
        if problem.branches and len(problem.itemsizes) > 1 and columns >= 1024 and axis == 1:
            warps //= 2  # every warp repeats the work that is done once for a row
        return Tiling(rows, columns, axis, warps=warps)

    whole, can_hold = power_of_two(problem.columns), not problem.is_scattered
    must_hold = "streamed" not in problem.programs
    if problem.is_transposed:
        line = 128 // max(problem.itemsizes)
        if must_hold or (can_hold and whole * line <= 8192):
            return held(max(2048 // whole, min(line, LONGEST_HELD // whole)), whole, axis=0)
        rows = power_of_two(problem.rows, 1, line)
        if problem.is_online:
            return _streamed(problem, Tiling(rows, 4096 // rows, axis=0, warps=4), shares(rows, 8))
        return _streamed(problem, Tiling(rows, 8192 // rows, axis=0, warps=32), shares(rows, 2))

    is_aligned = problem.columns % 16 == 0  # otherwise each lane is loaded on its own
    has_many_rows = problem.row_tiles(1) > 4 * machine.cores
    if can_hold and whole <= LONGEST_HELD:
        # With enough rows to fill the GPU, idle lanes may cost more than reading a row again from the cache:
        # where each lane is loaded on its own, or where many operands crowd the registers.
        if not must_hold and whole > 2048 and has_many_rows:
            if not is_aligned and 10 * problem.columns < 7 * whole:
                columns = max(whole // 16, 512)
                warps = columns // (128 if problem.reads > 1 else 256)
                return _streamed(problem, Tiling(1, columns, warps=warps), 1)
            if len(problem.itemsizes) > 3 and 10 * problem.columns < 8 * whole:
                columns = 512 if whole < LONGEST_HELD else 2048
                return _streamed(problem, Tiling(1, columns, warps=2 if whole < LONGEST_HELD else 4), 1)
        if not is_aligned and 128 < whole <= 2048:  # a row's reductions then stay within a warp or two
            rows = min(4096 // whole, 4)
            return Tiling(rows, whole, warps=max(rows * whole // 1024, 2))
        tiling = held(max((2048 if whole >= 16 else 1024) // whole, 1), whole)
        if whole == 4096 and 10 * problem.columns < 7 * whole:  # half of the warps would be all but idle
            return tiling._replace(warps=4)
        return tiling
    if problem.is_scattered:  # each run of a row is a share, and there are many
        columns = min(whole, 1024)
        rows = 1 if columns == 1024 else 2048 // columns
        return _streamed(problem, Tiling(rows, columns, warps=4), shares(rows, 8))

    # A row that would be read again is held by several programs, if they can all run at once.
    share = power_of_two(ceil_div(problem.columns, min(machine.cores, MOST_SHARES)), 4096)
    if (
        "cooperative" in problem.programs
        and share <= LONGEST_HELD
        and not (has_many_rows and problem.is_online)
    ):
        # A thread has 32 elements. With one input and one output, that leaves room for more programs.
        registers = 72 if len(problem.itemsizes) == 2 and share == 4096 else None
        return Tiling(1, share, 1, "cooperative", ceil_div(problem.columns, share), share // 1024, registers)
    # Every program of a later stage reads all the partial results, so those must be few.
    wanted_shares = shares(1, 32 if problem.reads == 1 else 4)
    if not problem.is_online:
        return _streamed(problem, Tiling(1, 4096, warps=16), wanted_shares)
    columns, warps = (2048, 4) if not is_aligned else (8192, 8) if problem.reads > 1 else (4096, 4)
    return _streamed(problem, Tiling(1, columns, warps=warps), wanted_shares)
