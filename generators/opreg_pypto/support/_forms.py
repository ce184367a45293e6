"""The view and the tile of a call. PyPTO compiles anew for each, so they follow extents in coarse steps."""

import math
from collections.abc import Sequence
from typing import NamedTuple

ALIGNMENT = 32  # elements; the last axis of a tile takes whole 32-byte blocks, bools included
BLOCK_FLOATS = 8  # what a last axis of one element takes in the buffer
REDUCTION_ROWS = 128  # the largest power of two within PyPTO's 255 for a reduction's second-last axis
HELD_TILES = 4  # a longer row is split,
HELD_LENGTH = 8192  # unless it is contiguous and no longer than this
VIEW_TILES = 16  # in a large call, so that the control CPU has few loop trips to dispatch
LARGE = 256  # tiles
MATRIX_VIEW = 128  # rows and columns of a product: one tile of the cube unit
LONG_DEPTH = 256  # past this, the view along a product's inner axis grows in such steps


class Tiling(NamedTuple):
    """The elements that fit in a tile, and the spec's own view and tile if it has them."""

    elements: int
    view: tuple[int, ...] = ()
    tile: tuple[int, ...] = ()
    results: int = 0  # if a formula has many values for each row: the floats that one of those may take


class Form(NamedTuple):
    """Each loop trip takes one view, which PyPTO cuts into tiles."""

    view: list[int]
    tile: list[int]
    shares: int  # the views that a row takes


def fit(
    extents: Sequence[int],
    reduced: int | None,
    tiling: Tiling,
    *,
    interleaved: bool = False,
    held: bool = False,
    by_one: Sequence[int] = (),
) -> Form:
    """`interleaved` parts, as in `(H, 2)`, lie along the last axis, and a view takes one element of it.

    So it does of the axes `by_one`. A `held` row takes one view, however long it is.
    """
    extents = [1 if axis in by_one else extent for axis, extent in enumerate(extents)]
    if interleaved:
        extents = extents[:-1]
    if tiling.tile:
        view, tile = _innermost(tiling.view, extents), _innermost(tiling.tile, extents)
        if reduced is not None:
            view[reduced] = view_along_row(extents[reduced], view[reduced], held)
    else:
        tile = tile_for(extents, reduced, tiling.elements, interleaved, tiling.results)
        view = view_for(extents, reduced, tile, held)
    shares = 1 if reduced is None else cdiv(extents[reduced] or 1, view[reduced])
    if interleaved:
        return Form([*view, 1], [*tile, ALIGNMENT], shares)
    return Form(one_along(by_one, view), [*one_along(by_one, tile[:-1]), tile[-1]], shares)


def one_along(axes: Sequence[int], sizes: list[int]) -> list[int]:
    return [1 if axis in axes else size for axis, size in enumerate(sizes)]


def view_for_matrices(extents: Sequence[int], held: Sequence[int], by_one: Sequence[int]) -> list[int]:
    """A view takes the whole of each `held` axis, and the cube unit adds up its tiles."""
    view = [MATRIX_VIEW] * len(extents)
    for axis in held:
        short = max(power_of_two(extents[axis]), ALIGNMENT)
        view[axis] = min(short, LONG_DEPTH * cdiv(extents[axis] or 1, LONG_DEPTH))
    return one_along(by_one, view)


def tile_for_matrices(elements: int) -> list[int]:
    """For the vector operations before and after a product."""
    return [max(1, elements // MATRIX_VIEW), MATRIX_VIEW]


def tile_for(
    extents: Sequence[int], reduced: int | None, elements: int, interleaved: bool = False, results: int = 0
) -> list[int]:
    """Powers of two, from the last axis outward."""
    if interleaved:
        elements //= BLOCK_FLOATS
    last = len(extents) - 1
    limits = [power_of_two(extent) for extent in extents]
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
    if results and reduced is not None:
        padding = BLOCK_FLOATS if interleaved or reduced == last else 1
        for axis in range(len(tile)):
            excess = cdiv(math.prod(tile) // tile[reduced] * padding, results)
            if axis != reduced:
                tile[axis] = max(tile[axis] // excess, ALIGNMENT if axis == last else 1)
    return tile


def view_for(extents: Sequence[int], reduced: int | None, tile: list[int], held: bool = False) -> list[int]:
    """One tile, or those of a short row. A large call gets more along the axis that has most."""
    view, counts = list(tile), [cdiv(extent, size) for extent, size in zip(extents, tile, strict=True)]
    if reduced is not None:
        is_last_and_short = reduced == len(tile) - 1 and extents[reduced] <= HELD_LENGTH
        is_short = counts[reduced] <= (VIEW_TILES if is_last_and_short else HELD_TILES)
        view[reduced] = view_along_row(extents[reduced], tile[reduced], held or is_short)
    if math.prod(counts) >= LARGE:
        spare = VIEW_TILES * math.prod(tile) // math.prod(view)
        widest = max((axis for axis in range(len(tile)) if axis != reduced), key=counts.__getitem__)
        view[widest] *= max(1, min(spare, power_of_two(counts[widest])))
    return view


def view_along_row(length: int, size: int, held: bool) -> int:
    """A multiple of `size`: the whole row if it is `held`, and otherwise one share."""
    if held:
        return size * cdiv(length or 1, size)
    # Each share reads the results of all, so they must be few beside its own elements.
    while cdiv(length, size) > max(size // 4, 1):
        size *= 2
    return size


def view_of_shares(shares: int) -> int:
    """The width of a view that holds a result from each share."""
    return max(power_of_two(shares), ALIGNMENT)


def power_of_two(at_least: int) -> int:
    return 1 << max(0, at_least - 1).bit_length()


def cdiv(extent: int, size: int) -> int:
    return -(-extent // size)


def _innermost(sizes: Sequence[int], extents: Sequence[int]) -> list[int]:
    """Sizes for the innermost axes. Those for which the call has no axis multiply into its outermost."""
    outermost = next((axis for axis, extent in enumerate(extents) if extent > 1), len(extents) - 1)
    surplus = max(0, len(sizes) - (len(extents) - outermost)) + 1
    folded = [math.prod(sizes[:surplus]), *sizes[surplus:]]
    return [1] * (len(extents) - len(folded)) + folded
