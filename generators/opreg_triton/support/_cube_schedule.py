"""Choose the tiles of a kernel that multiplies matrices. They follow from shapes alone: nothing is timed."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ._cube_axes import OPERAND_BYTES, CubeAxes, Matrix, Needs
from ._schedule import ceil_div, power_of_two

if TYPE_CHECKING:  # export reads this module too, where there may be no Triton
    from ._machine import Machine

# The cube's other buffers in bytes, from PTO-ISA's buffer_limits.hpp.
L0C = {"a2a3": 128 * 1024, "a5": 256 * 1024}
L1 = 512 * 1024


class CubeProblem(NamedTuple):
    axes: CubeAxes
    needs: Needs
    extents: Mapping[str, int]
    itemsize: int  # of the operands of a product
    may_split: bool
    has_int8: bool = False  # in some product, as where only attention's scores are quantised
    least_bytes: int = 32  # along an operand's rows

    def least_block(self, axis: str) -> int:
        """A matrix unit takes 16 along each axis, or 32 of int8."""
        is_never_inner = axis == self.axes.rows and bool(self.axes.nested)
        itemsize = 1 if self.has_int8 else self.itemsize
        return max((32 if is_never_inner else self.least_bytes) // itemsize, 16)


class CubeTiling(NamedTuple):
    blocks: Mapping[str, int]  # by axis
    shares: int = 1
    warps: int = 4
    stages: int = 1  # on CUDA, the trips whose loads are in flight at once
    layout: str = ""  # on Ascend, the one whose budget applies
    double_buffered: bool = True

    @property
    def program(self) -> str:
        return "split" if self.shares > 1 else "streamed"


def choose(problem: CubeProblem, machine: Machine, budget: int) -> CubeTiling:
    """`budget` is the elements of a computed matrix that fit Ascend's unified buffer."""
    tiling = _cuda(problem, machine) if machine.arch == "cuda" else _ascend(problem, machine, budget)
    axes, cores = problem.axes, cores_of(machine)
    trips = ceil_div(problem.extents[axes.shared], tiling.blocks.get(axes.shared, 1))
    # With few tiles, more programs than cores keep a GPU's memory busy.
    wanted = (
        (4 if machine.arch == "cuda" and axes.nested else 1) * cores // count_tiles(problem, tiling.blocks)
    )
    is_idle = 2 * count_tiles(problem, tiling.blocks) <= cores or (
        machine.arch == "cuda" and bool(axes.nested)
    )
    if problem.may_split and is_idle:
        return tiling._replace(shares=max(min(wanted, trips // 4, 32), 1))
    return tiling


def cores_of(machine: Machine) -> int:
    """On Ascend, two vector cores go with each cube core."""
    return machine.cores if machine.arch == "cuda" else max(machine.cores // 2, 1)


def count_tiles(problem: CubeProblem, blocks: Mapping[str, int]) -> int:
    axes = problem.axes
    grid = [axis for axis in (*axes.batch, axes.rows, axes.columns) if axis]
    return max(math.prod(ceil_div(problem.extents[axis], blocks.get(axis, 1)) for axis in grid), 1)


def overflow(needs: Needs, blocks: Mapping[str, int], itemsize: int, arch: str) -> Sequence[str]:
    """The axes of some matrix that does not fit the cube's buffers, or none."""
    for depth, columns in needs.transposed if arch == "a2a3" else ():
        # At a tail of more than 128 columns, the chip's library moves the whole depth into each half of L0B.
        if blocks[columns] > 128 and blocks[depth] * blocks[columns] * itemsize > OPERAND_BYTES // 2:
            return columns, depth
    for rows, depth, columns in needs.products:
        if blocks[rows] * blocks[depth] * itemsize > OPERAND_BYTES:
            return rows, depth
        if blocks[depth] * blocks[columns] * itemsize > OPERAND_BYTES:
            return depth, columns
    results = [(rows, columns) for rows, _, columns in needs.products]
    if 4 * _elements(results, blocks) > L0C[arch]:
        return [axis for matrix in results for axis in matrix]
    operands = [matrix for product in needs.products for matrix in (product[:2], product[1:])]
    if 2 * itemsize * _elements(operands, blocks) > L1:  # each is double buffered
        return [axis for matrix in operands for axis in matrix]
    return ()


def _first_blocks(problem: CubeProblem, rows: int, depth: int, columns: int) -> dict[str, int]:
    """As wanted, but no larger than the call."""
    axes, least = problem.axes, problem.least_block
    wanted = {axes.rows: rows, axes.depth: depth, axes.columns: columns}
    return {
        axis: power_of_two(problem.extents[axis], least(axis), wanted.get(axis, 2**30)) for axis in axes.tiled
    }


def _halve(problem: CubeProblem, blocks: dict[str, int], among: Iterable[str | None]) -> bool:
    """Halve the longest of these that can be; the first of equals."""
    least = problem.least_block
    free = [axis for axis in among if axis and axis not in problem.axes.nested and blocks[axis] > least(axis)]
    if free:
        blocks[max(free, key=blocks.__getitem__)] //= 2
    return bool(free)


def _elements(matrices: Iterable[Matrix], blocks: Mapping[str, int]) -> int:
    return sum(blocks[rows] * blocks[columns] for rows, columns in matrices)


def _ascend(problem: CubeProblem, machine: Machine, budget: int) -> CubeTiling:
    if machine.arch == "a5":  # its compiler crashes on a computed operand whose rows are one 32-byte block
        problem = problem._replace(least_bytes=64)
    blocks = _first_blocks(problem, 128, 64 if problem.axes.nested else 512 // problem.itemsize, 256)
    while True:
        too_large = [
            axis for pair in problem.needs.computed if _elements([pair], blocks) > budget for axis in pair
        ]
        too_large += overflow(problem.needs, blocks, problem.itemsize, machine.arch)
        # In attention, narrower columns would work out the same scores again, so they come last.
        first = [axis for axis in too_large if not problem.axes.nested or axis != problem.axes.columns]
        if not (_halve(problem, blocks, first) or _halve(problem, blocks, too_large)):
            return CubeTiling(blocks, warps=8)


def _cuda(problem: CubeProblem, machine: Machine) -> CubeTiling:
    axes, needs, itemsize = problem.axes, problem.needs, problem.itemsize
    results = [(rows, columns) for rows, _, columns in needs.products]
    # Float32 has no matrix unit here, since tf32 is ruled out, and its operands take registers too.
    # An int8 product is so quick that two smaller programs on a core gain by overlapping their epilogues.
    most_results = {1: 16384, 2: 32768, 4: 8192}[itemsize] // (2 if axes.outer and not axes.nested else 1)
    if axes.nested:
        blocks = _first_blocks(problem, 64, 64, 256)  # two programs fit on a core, and overlap
        shrinking = [axes.rows, axes.depth]
    else:
        blocks = _first_blocks(problem, 128, 128 // itemsize, 256)
        shrinking = [axes.columns, axes.rows]
    while _elements(results, blocks) > most_results and _halve(problem, blocks, shrinking):
        pass
    while count_tiles(problem, blocks) < 0.9 * machine.cores and not axes.nested:
        if not _halve(problem, blocks, (axis for axis in shrinking if axis and blocks[axis] > 64)):
            break
    warps = 8 if _elements(results, blocks) > {1: 16384, 2: 8192, 4: 4096}[itemsize] else 4
    if axes.nested and _elements(results, blocks) <= 64 * 256:
        warps = 4
    if _elements(results, blocks) <= 4096 and not axes.nested and itemsize < 4:  # memory bounds it
        blocks[axes.depth] = power_of_two(problem.extents[axes.depth], blocks[axes.depth], 256 // itemsize)

    def shared_memory(stages: int) -> int:
        operands = [matrix for product in needs.products for matrix in (product[:2], product[1:])]
        converted = [matrix for matrix in operands if matrix in needs.computed or matrix in needs.kept]
        return itemsize * (stages * _elements(needs.loaded, blocks) + _elements(converted, blocks))

    stages = 3 if axes.nested or itemsize == 1 else 4
    while shared_memory(stages) > 0.9 * machine.shared_memory:
        if stages > 2:
            stages -= 1
        elif not _halve(problem, blocks, (axes.depth, axes.rows, axes.columns)):
            stages = 1
            break
    # On Hopper, Triton 3.6 miscompiles a product of 64 rows and fewer columns that follows a wider one.
    if len(needs.products) > 1 and axes.rows and blocks[axes.rows] >= 64 and itemsize < 4:
        blocks |= {axis: max(blocks[axis], 64) for axis in (*axes.nested, axes.columns) if axis}
    return CubeTiling(blocks, warps=warps, stages=stages)
