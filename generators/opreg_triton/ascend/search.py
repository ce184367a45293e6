"""Ask the compiler for the largest tiles that keep double buffering."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from opreg.board import Chip
from opreg.dtypes import ITEMSIZE
from opreg.op import Op, Variant
from opreg_triton.ascend import planner, tuning
from opreg_triton.ascend.answers import compiled
from opreg_triton.ascend.compiler import Compiled, CompileError
from opreg_triton.ascend.tuning import Tile
from opreg_triton.source import layouts_of
from opreg_triton.variants import variants

Trial = Callable[[], Compiled]


def tune(op: Op, folder: Path, target: Chip) -> dict[str, dict[str, Tile]] | str:
    """Tiles by the label of each variant and by layout, or else why there are none."""
    arch = target.family.arch
    tiles: dict[str, dict[str, Tile]] = {variant.label: {} for variant in op.variants}
    alike: dict[tuple[object, ...], Tile] = {}  # dtypes of one size mostly get the same answers
    for variant, layout in product(op.variants, layouts_of(op)):
        kind = (layout, *(ITEMSIZE[dtype] for dtype in variant.tensors.values()))
        known = tuning.recorded(op, variant, arch).get(layout) or alike.get(kind)
        guess = known.elements if known else 2 * planner.estimate(op, variant, layout, arch).elements
        trials = partial(_trials, op, variant, layout, folder, target)
        if not trials(guess):  # no usual call has this layout, as with interleaved pairs: the estimate stays
            continue
        try:
            tile = largest_tile(trials, target, guess)
        except CompileError as error:
            return f"{op.name} {variant.label}, {layout}: {error}"
        tiles[variant.label][layout] = alike[kind] = tile
    return tiles


def largest_tile(trials: Callable[[int], Sequence[Trial]], target: Chip, guess: int) -> Tile:
    """The size at which all of a layout's kernels fit, while at twice that size one does not.

    Use is not linear in the size: the compiler shares buffers only when it has to.
    """
    suspect = 0  # the kernel that has needed most so far

    def attempt(elements: int, every: bool) -> Tile | None:
        nonlocal suspect
        kernels, used = trials(elements), {}
        order = sorted(range(len(kernels)), key=lambda k: k != suspect)
        for k in order if every else order[:1]:
            answer = kernels[k]()
            if not answer.ok and not answer.overflowed:
                raise CompileError(answer.error)
            if not answer.fits(target):
                suspect = k
                return None
            used[k] = answer.ub_bytes
        return Tile(elements, max(used.values()))

    elements = guess
    while elements < planner.LARGEST_TILE and attempt(2 * elements, every=False):
        elements *= 2
    while elements >= planner.SMALLEST_TILE:
        if tile := attempt(elements, every=True):
            return tile
        elements //= 2
    raise CompileError(f"not even {planner.SMALLEST_TILE} elements fit the UB of {target.name}")


def _trials(op: Op, variant: Variant, layout: str, folder: Path, target: Chip, elements: int) -> list[Trial]:
    launches = variants(op, folder, elements, target.name, [variant.label], [layout])
    return [partial(compiled, launch, target) for launch in launches]
