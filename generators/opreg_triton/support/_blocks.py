"""Choose the tile of one step: its length along each axis, and the order of those that it spans."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from opreg.runtime import dispatch

from ._axes import Axis
from ._cuda_sizes import LONGEST_HELD
from ._machine import Machine
from ._schedule import NARROWEST, WIDTH_STEP, ceil_div, power_of_two

_SHORT_ROW = 32  # CUDA loops over one of these an element at a time, if memory runs along another axis
_LINE = 128  # elements along memory that a tile keeps, if it must span a row too
# On CUDA, the elements of a tile and its warps.
_STREAMED = 4096, 8
_ONLINE = 2048, 2
_BY_ROW = 4096, 4  # where each tile first works out much that holds for a whole row
_STAGES, _PREFETCHED_BYTES = 3, 2**15  # trips in flight, and the most shared memory that one may take
_FEW_WARPS = 16  # on each multiprocessor. With fewer, rows are split


class Loops(NamedTuple):
    """One call of a step, as far as its tile depends on it."""

    extents: Mapping[Axis, int]
    grid: Sequence[Axis]
    row: Sequence[Axis]
    order: Sequence[Axis]  # those that a tile may span, with the one along which most memory runs first
    programs: Collection[str]
    is_transposed: bool = False  # nearly as much runs along the second
    itemsize: int = 4  # of the narrowest among the largest tensors
    widths: Sequence[int] = ()  # of each tensor that is read; 0 if it is the same all along the first axis
    is_online: bool = False  # as in `Nest`
    is_invariant: bool = False  # the number of rows must not bear on how many cores share one


class Tile(NamedTuple):
    blocks: Mapping[Axis, int]  # innermost first. A trip takes one position of any other axis
    program: str
    shares: int = 1

    @property
    def elements(self) -> int:
        return math.prod(self.blocks.values())

    def trips(self, extents: Mapping[Axis, int], axes: Sequence[Axis]) -> int:
        return math.prod(ceil_div(extents[axis], self.blocks.get(axis, 1)) for axis in axes)


def on_ascend(loops: Loops, machine: Machine, budget: int) -> Tile:
    """A tile has two axes at most, and fills the budget unless that would leave cores idle."""
    blocks = _holding(loops, rank=2, longest=budget, wanted=budget, narrowest=NARROWEST)
    tile = Tile(blocks, "held") if blocks is not None else _streaming(loops, 2, budget, NARROWEST)
    tile = _spread(loops, _with_short_columns(loops, tile), machine.cores, NARROWEST, fewest=256)
    return _shared(loops, tile, ceil_div(machine.cores, tile.trips(loops.extents, loops.grid)))


def whole_row(loops: Loops, machine: Machine, usual: Tile, longest: int) -> Tile | None:
    """On Ascend, reading a row again costs more than a second buffer saves."""
    row = [axis for axis in loops.row if loops.extents[axis] > 1]
    if (
        machine.arch == "cuda"
        or not machine.has_slices
        or usual.program == "held"
        or "held" not in loops.programs
    ):
        return None
    if len(row) != 1 or list(loops.order[:1]) != row or not 0 < _size(loops, loops.row) <= longest:
        return None
    return Tile({row[0]: ceil_div(loops.extents[row[0]], WIDTH_STEP) * WIDTH_STEP}, "held")


def on_cuda(loops: Loops, machine: Machine) -> Tile:
    wanted = 4096 if loops.is_transposed else min(4096 // loops.itemsize, 2048)
    if _works_by_row(loops):
        wanted, _ = _BY_ROW
    blocks = _holding(loops, rank=3, longest=LONGEST_HELD, wanted=2048 if loops.row else wanted, narrowest=1)
    if blocks is not None:
        tile = Tile(blocks, "held")
    elif loops.order and loops.order[0] in loops.grid and _size(loops, loops.row) <= _SHORT_ROW:
        along_grid = [axis for axis in loops.order if axis in loops.grid]
        tile = _streaming(loops._replace(order=along_grid), 3, wanted, 1)
    else:
        elements, _ = _ONLINE if loops.is_online else _STREAMED
        tile = _streaming(loops, 3, elements, 1)
    tile = _spread(loops, tile, machine.cores, 32, fewest=512)
    warps = tile.trips(loops.extents, loops.grid) * warps_for(tile, loops)
    is_long = tile.trips(loops.extents, loops.row) > (10 if loops.is_online else 5)
    is_worth_a_launch = warps < _FEW_WARPS * machine.cores and is_long
    return _shared(loops, tile, 64 * machine.cores // warps if is_worth_a_launch else 1)


def warps_for(tile: Tile, loops: Loops) -> int:
    if _works_by_row(loops):
        _, most = _BY_ROW
    elif tile.program != "held" and loops.is_online:
        _, most = _ONLINE
    elif tile.elements <= 2048:
        most = 4
    elif tile.program == "held":
        return max(tile.elements // 1024, 8)
    else:
        _, most = _STREAMED
    return power_of_two(tile.elements // 256, 1, most)


def stages_for(tile: Tile, loops: Loops) -> int:
    """How many trips of a loop CUDA has in flight, if their loads fit its shared memory."""
    return _STAGES if 0 < tile.elements * sum(loops.widths) <= _PREFETCHED_BYTES else 1


def _works_by_row(loops: Loops) -> bool:
    return not loops.row and not loops.is_transposed and _reads_many_columns(loops)


def _reads_many_columns(loops: Loops) -> bool:
    return list(loops.widths).count(0) > 3


def _with_short_columns(loops: Loops, tile: Tile) -> Tile:
    """Ascend pads each element of a column, and from 32 of them their masks outgrow the tile itself."""
    outer = [axis for axis in list(tile.blocks)[1:] if axis in loops.row]
    if tile.program != "streamed" or not _reads_many_columns(loops):
        return tile
    return tile._replace(blocks={**tile.blocks, **{axis: min(tile.blocks[axis], 16) for axis in outer}})


def _holding(loops: Loops, rank: int, longest: int, wanted: int, narrowest: int) -> dict[Axis, int] | None:
    """A tile that has whole rows, if the step has that program and one fits."""
    row = [axis for axis in loops.row if loops.extents[axis] > 1] if _size(loops, loops.row) else []
    if "held" not in loops.programs or not set(row) <= set(loops.order):
        return None
    blocks = {axis: power_of_two(loops.extents[axis]) for axis in row}
    if loops.order:
        first = loops.order[0]
        least = power_of_two(loops.extents[first], 1, NARROWEST) if row else 1
        blocks[first] = max(blocks.get(first, least), narrowest)
    if row and (len(blocks) > rank or math.prod(blocks.values()) > longest):
        if "streamed" in loops.programs:
            return None
        return {axis: power_of_two(loops.extents[axis], narrowest) for axis in row}  # its bound lets it fit
    return _filled(loops, blocks, rank, wanted)


def _streaming(loops: Loops, rank: int, wanted: int, narrowest: int) -> Tile:
    """Where memory runs along the grid, the row comes next in the tile."""
    if not loops.order:
        return Tile({}, "streamed")
    first, *others = loops.order
    others.sort(key=lambda axis: axis not in loops.row)
    is_turned = first in loops.grid and any(axis in loops.row for axis in others)
    blocks = {
        first: power_of_two(loops.extents[first], narrowest, min(_LINE, wanted) if is_turned else wanted)
    }
    return Tile(_filled(loops._replace(order=[first, *others]), blocks, rank, wanted, is_turned), "streamed")


def _filled(
    loops: Loops, blocks: Mapping[Axis, int], rank: int, wanted: int, is_turned: bool = False
) -> dict[Axis, int]:
    """Grown along each axis in turn, to the wanted number of elements."""
    blocks, order = dict(blocks), list(loops.order)
    if loops.is_transposed and not loops.row:  # both sides are long enough for whole cache lines
        blocks[order[0]] = max(blocks[order[0]], power_of_two(loops.extents[order[0]], 1, min(64, wanted)))
        is_turned = True
    for axis in [*order[1:2], *order[:1], *order[2:]] if is_turned else order:
        if axis in blocks or len(blocks) < rank:
            own = blocks.get(axis, 1)
            room = own * wanted // math.prod(blocks.values())
            if (block := power_of_two(loops.extents[axis], own, max(room, own))) > 1:
                blocks[axis] = block
    return {axis: blocks[axis] for axis in order if blocks.get(axis, 1) > 1}


def _spread(loops: Loops, tile: Tile, cores: int, narrowest: int, fewest: int) -> Tile:
    """Shorter along the grid, outermost axis first, until each core has a tile or tiles get too small."""
    blocks = dict(tile.blocks)
    may_split = tile.program == "streamed" and "split" in loops.programs
    for position, axis in reversed(list(enumerate(tile.blocks))):
        while axis in loops.grid and blocks[axis] > (1 if position else narrowest):
            smaller = tile._replace(blocks=blocks)
            units = smaller.trips(loops.extents, [*loops.grid, *(loops.row if may_split else ())])
            if units >= cores or smaller.elements <= fewest:
                break
            blocks[axis] //= 2
    return tile._replace(blocks={axis: block for axis, block in blocks.items() if block > 1})


def _shared(loops: Loops, tile: Tile, wanted: int) -> Tile:
    """A share is a few tiles at least. It is sqrt(n) tiles at most, which bounds the error of a sum."""
    if tile.program == "held" or "split" not in loops.programs:
        return tile
    trips, wanted = tile.trips(loops.extents, loops.row), 1 if loops.is_invariant else wanted
    longest = max(dispatch.isqrt(_size(loops, loops.row)), _SHORT_ROW)
    shares = max(
        min(wanted, trips // (2 if tile.blocks.keys() & loops.row else _SHORT_ROW)), ceil_div(trips, longest)
    )
    if shares <= 1:
        return tile
    return tile._replace(program="split", shares=ceil_div(trips, ceil_div(trips, shares)))


def _size(loops: Loops, axes: Sequence[Axis]) -> int:
    return math.prod(loops.extents[axis] for axis in axes)
