"""Ask the compiler for the largest tiles that keep double buffering."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from opreg.board import Chip
from opreg.dtypes import ITEMSIZE
from opreg.errors import ToolchainError
from opreg.op import Op, Variant
from opreg_triton.ascend import planner, tuning
from opreg_triton.ascend.answers import compiled
from opreg_triton.ascend.compiler import Compiled
from opreg_triton.ascend.tuning import Tile
from opreg_triton.source import layouts_of
from opreg_triton.variants import variants

Trial = Callable[[], Compiled]


def tune(op: Op, folder: Path, target: Chip) -> dict[str, dict[str, Tile]]:
    """Tiles by the label of each variant, and by layout."""
    tiles: dict[str, dict[str, Tile]] = {}
    alike: dict[tuple[int, ...], dict[str, Tile]] = {}  # dtypes of one size mostly get the same answers
    for variant in op.variants:
        sizes = tuple(ITEMSIZE[dtype] for dtype in variant.tensors.values())
        guesses = tuning.recorded(op, variant, target.family.arch) or alike.get(sizes, {})
        tiles[variant.label] = alike[sizes] = {
            layout: _tune_layout(op, variant, layout, folder, target, guesses.get(layout))
            for layout in layouts_of(op)
        }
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
                raise ToolchainError(answer.error)
            if not answer.fits(target):
                suspect = k
                return None
            used[k] = answer.ub_bytes
        return Tile(elements, max(used.values(), default=0))

    elements = guess
    while elements < planner.LARGEST_TILE and attempt(2 * elements, every=False):
        elements *= 2
    while elements >= planner.SMALLEST_TILE:
        if tile := attempt(elements, every=True):
            return tile
        elements //= 2
    raise ToolchainError(f"not even {planner.SMALLEST_TILE} elements fit the UB of {target.name}")


def _tune_layout(
    op: Op, variant: Variant, layout: str, folder: Path, target: Chip, guess: Tile | None
) -> Tile:
    def trials(elements: int) -> list[Trial]:
        launches = variants(op, folder, elements, target.name, [variant.label], [layout])
        return [partial(compiled, launch, target) for launch in launches]

    start = (
        guess.elements if guess else 2 * planner.estimate(op, variant, layout, target.family.arch).elements
    )
    try:
        return largest_tile(trials, target, start)
    except ToolchainError as error:
        raise ToolchainError(f"{op.name} {variant.label}, {layout}: {error}") from None
