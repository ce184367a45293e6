"""What CUDA's rules for tiles have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._schedule import Problem, Tiling, ceil_div, in_shares

if TYPE_CHECKING:
    from ._machine import Machine

LONGEST_HELD = 16384  # the elements of a row that any program keeps in registers
BRIEF = 2**20  # elements
WARP = 32


def shared(problem: Problem, tiling: Tiling, machine: Machine, per_core: int) -> Tiling:
    """With so many programs on each core, if the rows alone give less than half of that."""
    wanted = per_core * machine.cores // problem.row_tiles(tiling.rows or 1)
    return in_shares(problem, tiling, min(wanted, ceil_div(problem.columns, tiling.columns)))
