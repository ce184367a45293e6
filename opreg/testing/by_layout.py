"""Cases for a backend that gives one tile for each layout, and no `Tiler`."""

from collections.abc import Callable, Iterable, Iterator

from opreg.dtypes import ITEMSIZE
from opreg.op import Op, Variant
from opreg.testing.case import Case
from opreg.testing.derive import spec_cases, tier
from opreg.testing.sketch import BROADCASTS, Sketch

Tile = tuple[int, int]  # rows and columns; for `columns`, the rows are what is reduced
TileOf = Callable[[Variant, str], Tile]

ROOM_FOR_SPECIALS = 1700  # twice the pairings of two inputs' special values
ROOM_FOR_ROW_KINDS = 21
VOCABULARY_ROW = 151_936


def derive_cases(
    op: Op,
    variants: Iterable[Variant | str] | None = None,
    tile: Tile | TileOf = (8, 32),
    full: bool | None = None,
) -> list[Case]:
    """The quick tier has each variant in each layout, with tails; the full one has every sketch."""
    full = tier() == "full" if full is None else full
    chosen = [
        op.variant(v) if isinstance(v, str) else v for v in (op.variants if variants is None else variants)
    ]
    cases: list[Case] = []
    for turn, variant in enumerate(chosen):
        for layout in op.signature.layouts:
            rows, columns = tile(variant, layout) if callable(tile) else tile
            for group in _with_tails(layout, rows, columns):
                fitting = [case for case in _fitted(group, op, variant) if case.plan.layout == layout]
                # Variants take turns, so that the quick tier still meets most sketches.
                cases += fitting if full else fitting[turn % max(len(fitting), 1) :][:1]
            cases += _fitted(_at_edges(layout, rows, columns), op, variant) if full else ()
        oddities = _oddities(op)
        cases += _fitted(oddities if full else oddities[turn :: len(chosen)], op, variant)
        cases += _fitted(_long(op, variant), op, variant) if full else ()
    return [*(case for variant in chosen for case in spec_cases(op, variant)), *_distinct(cases)]


def _past(tile: int, least: int = 1) -> int:
    """An extent of whole tiles and an odd tail, no less than `least`."""
    return max(-(-least // tile), 1) * tile + (5 if tile > 5 else 1)


def _with_tails(layout: str, rows: int, columns: int) -> list[list[Sketch]]:
    """Groups of sketches that may reach a layout. The quick tier takes one that does from each group."""
    height, width = _past(rows, 8), _past(columns)
    if layout == "flat":
        length = (_past(columns, max(ROOM_FOR_SPECIALS, 2 * columns)),)
        return [[Sketch(length)], [Sketch(length, "scalar"), Sketch(length, "first_scalar")]]
    if layout == "tiles":
        flat, deep = (height, width), (2, height, width)
        broadcasts = [
            Sketch(flat, "row"),
            Sketch(deep, "middle"),
            Sketch(deep, "outer"),
            Sketch(flat, "column"),
        ]
        views = [
            Sketch(flat, storage="transposed"),
            Sketch(deep, storage="pitched"),
            Sketch(flat, storage="expanded"),
        ]
        return [[*broadcasts, *views]]
    if layout == "rows":
        short, long = (_past(rows, ROOM_FOR_ROW_KINDS), 37), (6, _past(columns, 2 * columns))
        return [
            [Sketch(short), Sketch((2, *short), "row", "pitched"), Sketch(short, storage="transposed")],
            [Sketch(long), Sketch(long, storage="transposed")],
        ]
    if layout == "columns":
        tall = (_past(rows, 2 * rows), _past(columns, ROOM_FOR_ROW_KINDS))
        return [[Sketch(tall, dim=0), Sketch((2, *tall), dim=1), Sketch(tall[::-1], storage="transposed")]]
    stepped = Sketch((2, height, width), storage="stepped")
    return [
        [stepped, Sketch((3, ROOM_FOR_ROW_KINDS, 37), dim=(0, 2)), Sketch((height, width), "row", "stepped")]
    ]


def _at_edges(layout: str, rows: int, columns: int) -> list[Sketch]:
    if layout == "strided":
        return []
    shapes = [(max(rows + step, 1), max(columns + step, 1)) for step in (-1, 0, 1)]
    if layout == "flat":
        return [Sketch(shape[1:]) for shape in shapes]
    if layout == "tiles":
        return [Sketch(shape, "row", "pitched") for shape in shapes]
    if layout == "rows":  # long rows have code of their own, which must meet every kind of row too
        shapes.append((ROOM_FOR_ROW_KINDS, _past(columns, 2 * columns)))
    return [Sketch(shape, dim=0 if layout == "columns" else -1) for shape in shapes]


def _oddities(op: Op) -> list[Sketch]:
    sketches = [Sketch((9, 23), defaults=True), Sketch(()), Sketch((1, 1)), Sketch((0, 3)), Sketch((3, 0))]
    if op.signature.reduced:
        sketches += [Sketch((7, 45), dim=None), Sketch((23, 1)), Sketch((4, 9, 5), "middle", "expanded")]
    if len(op.signature.inputs) > 1:
        sketches += [Sketch((2, 3, 4, 5), broadcast) for broadcast in list(BROADCASTS)[3:5]]
    return sketches


def _long(op: Op, variant: Variant) -> list[Sketch]:
    if op.signature.reduced:
        return [Sketch((2, VOCABULARY_ROW))]
    (only, *others) = op.signature.inputs
    return [Sketch((2**16,))] * (not others and ITEMSIZE[variant.tensors[only.name]] == 2)


def _fitted(sketches: Iterable[Sketch], op: Op, variant: Variant) -> Iterator[Case]:
    """An op with one input cannot broadcast, so several sketches may give one call; it counts once."""
    return _distinct(filter(None, (sketch.fit(op, variant) for sketch in sketches)))


def _distinct(cases: Iterable[Case]) -> Iterator[Case]:
    seen: set[object] = set()
    for case in cases:
        call = (tuple(case.plan.tensors.values()), case.plan.kept, case.plan.reduced, tuple(case.attrs))
        if not {call, case.name} & seen:
            yield case
        seen |= {call, case.name}
