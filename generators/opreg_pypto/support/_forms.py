"""The form of a call: all that PyPTO fixes when it compiles a program. Extents are no part of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

MAX_RANK = 4
ALIGNMENT = 32  # elements; the last axis of a tile takes whole 32-byte blocks, bools included
BLOCK_FLOATS = 8  # what a last axis of one element takes in the buffer
REDUCTION_ROWS = 128  # the largest power of two within PyPTO's 255 for a reduction's second-last axis
RESIDENT_TILES = 4  # a longer row is streamed
VIEW_TILES = 16  # in a large problem, so that the control CPU has few loop trips to dispatch
LARGE = 256  # tiles


class Tiling(NamedTuple):
    """The elements that fit in a tile, and the spec's own view and tile if it has them."""

    elements: int
    view: tuple[int, ...] = ()
    tile: tuple[int, ...] = ()


class Window(NamedTuple):
    """Where an operand lies in its tensor: along `axes`, in one of `parts` equal ranges of columns."""

    axes: tuple[int, ...]
    part: int = 0
    parts: int = 1


@dataclass(frozen=True)
class Form:
    """Each loop trip takes one view, which PyPTO cuts into tiles."""

    view: tuple[int, ...]
    tile: tuple[int, ...]
    reduced: int | None
    streamed: bool  # a row takes several views
    empty: bool  # rows have no elements
    windows: tuple[tuple[str, Window], ...] = ()


def fit(extents: Sequence[int], reduced: int | None, tiling: Tiling, *, interleaved: bool = False) -> Form:
    """Chooses view and tile. They follow the extents only in coarse steps, as each choice is compiled anew.

    Interleaved operands have a further last axis, of one element.
    """
    if tiling.tile:
        view, tile = _innermost(tiling.view, extents), _innermost(tiling.tile, extents)
    else:
        tile = _tile(extents, reduced, tiling.elements // (BLOCK_FLOATS if interleaved else 1), interleaved)
        view = _view(extents, reduced, tile)
    empty = 0 in extents
    streamed = empty or (reduced is not None and extents[reduced] > view[reduced])
    if interleaved:
        view, tile = [*view, 1], [*tile, ALIGNMENT]
    return Form(tuple(view), tuple(tile), reduced, streamed, empty)


def _tile(extents: Sequence[int], reduced: int | None, elements: int, interleaved: bool) -> list[int]:
    """Fills the tile from the last axis outward."""
    last = len(extents) - 1
    limits = [_power_of_two(extent) for extent in extents]
    outermost = next((axis for axis, extent in enumerate(extents) if extent > 1), last)
    if outermost != reduced:
        limits[outermost] = elements  # whatever the batch size
    if reduced is not None:
        second_last = last if interleaved else last - 1
        limits[second_last] = min(limits[second_last], REDUCTION_ROWS)
        if reduced != last:
            limits[last] = min(limits[last], elements // min(limits[reduced], REDUCTION_ROWS))
    limits[last] = max(limits[last], ALIGNMENT)
    tile: list[int] = []
    for limit in reversed(limits):
        tile.insert(0, min(limit, elements // math.prod(tile)))
    return tile


def _view(extents: Sequence[int], reduced: int | None, tile: list[int]) -> list[int]:
    counts = [max(1, -(-extent // size)) for extent, size in zip(extents, tile, strict=True)]
    is_streamed = reduced is not None and counts[reduced] > RESIDENT_TILES
    # Streamed views run one after another, so only the tiles within one share the cores.
    view, spare = list(tile), VIEW_TILES if is_streamed or math.prod(counts) >= LARGE else 1
    if reduced is not None and not is_streamed:
        view[reduced] *= counts[reduced]
        spare //= counts[reduced]
    widest = max((axis for axis in range(len(tile)) if axis != reduced), key=counts.__getitem__)
    view[widest] *= max(1, min(spare, _power_of_two(counts[widest])))
    return view


def _innermost(sizes: Sequence[int], extents: Sequence[int]) -> list[int]:
    """Sizes for the innermost axes. Those for which the call has no axis multiply into its outermost."""
    rank = max(1, len(extents) - (extents[0] == 1))
    surplus = max(0, len(sizes) - rank) + 1
    folded = [math.prod(sizes[:surplus]), *sizes[surplus:]]
    return [1] * (len(extents) - len(folded)) + folded


def _power_of_two(at_least: int) -> int:
    return 1 << max(0, at_least - 1).bit_length()
