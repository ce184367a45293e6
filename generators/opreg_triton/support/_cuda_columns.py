"""Choose CUDA's tile for a reduction across memory, as in a sum down columns. Measured on Hopper."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._cuda_sizes import BRIEF, LONGEST_HELD, WARP, shared
from ._schedule import Problem, Tiling, in_shares, power_of_two

if TYPE_CHECKING:
    from ._machine import Machine


def down_columns(problem: Problem, machine: Machine) -> Tiling:
    return _tile(problem, machine)._replace(widest_load=_widest_load(problem))


def _tile(problem: Problem, machine: Machine) -> Tiling:
    """Memory runs along the tile's rows. It wants a cache line of them, unless that leaves cores idle."""
    line = 128 // max(problem.itemsizes)
    if not problem.is_scattered and (tiling := _held(problem, machine, line)):
        return tiling
    if problem.is_variance:
        return _variance(problem, machine, line)

    def upright(most_rows: int, elements: int, warps: int) -> Tiling:
        rows = power_of_two(problem.rows, 1, most_rows)
        return Tiling(rows, elements // rows, axis=0, warps=warps)

    def fills_cores(rows: int) -> bool:
        return not problem.is_scattered and problem.row_tiles(rows) >= 0.6 * machine.cores

    is_long = problem.size > 16 * BRIEF
    if problem.is_online:
        return shared(problem, upright(line, 4096, 4), machine, 8)
    if _is_read_again(problem):
        if not is_long and fills_cores(32):
            return in_shares(problem, upright(32, 4096, 16), 1)
        return shared(problem, upright(32, 2048, 8), machine, 4)
    if not problem.is_scattered and (tiling := _streamed(problem, machine)):
        return tiling
    if is_long and line == 32 and problem.rows % 16 == 0 and fills_cores(line):
        return in_shares(problem, upright(line, 8192, 32), 1)
    tiling = upright(64, 2048, 4) if problem.size <= 8 * BRIEF else upright(128, 4096, 8)
    return shared(problem, tiling._replace(loads_first=True), machine, 4)


def _widest_load(problem: Problem) -> int:
    """A thread keeps a result for each element of a load, and must combine each with other threads'."""
    if problem.is_online or _is_read_again(problem):
        return 8
    if problem.is_variance and problem.size > 16 * BRIEF:
        return 4
    return 2


def _is_read_again(problem: Problem) -> bool:
    return problem.reads > 1 and not problem.is_variance


def _held(problem: Problem, machine: Machine, line: int) -> Tiling | None:
    whole = power_of_two(problem.columns)
    streams_well = not problem.is_online and not _is_read_again(problem)
    largest = BRIEF if streams_well else 4 * BRIEF
    longest = 4096 if streams_well and problem.reads == 1 else 8192
    if problem.size <= largest and whole <= longest:  # one launch is worth narrow loads
        return _brief(problem, machine)
    if "streamed" in problem.programs and whole * line > (4096 if streams_well else 8192):
        return None
    rows = max(2048 // whole, min(line, LONGEST_HELD // whole))
    return Tiling(rows, whole, axis=0, warps=4 if rows * whole <= 2048 else max(rows * whole // 1024, 8))


def _brief(problem: Problem, machine: Machine) -> Tiling:
    """One tile covers the columns."""
    whole = power_of_two(problem.columns)
    if problem.is_variance and whole <= 128 and problem.size <= BRIEF // 16:
        # The fewer warps, the less they wait for each other between the two sums.
        if problem.itemsizes[0] == 4:
            rows, warps = max(256 // whole, 4), 1
        else:
            rows, warps = max(128 // whole, 2), 2 if whole == 128 else 1
        return Tiling(rows, whole, 0, warps=warps, is_brief=True, loads_first=True)
    rows = 8 if 2 * problem.row_tiles(8) >= machine.cores else 4
    if problem.is_variance and whole <= 256 and 256 * problem.row_tiles(16) >= whole * machine.cores:
        rows = 16
    rows = min(max(512 // whole, rows), LONGEST_HELD // whole)
    program, per_warp = "held", 512 if len(problem.itemsizes) == 1 else 256
    if problem.is_variance and whole >= 256 and "streamed" in problem.programs:
        # There the two sums do not wait for each other.
        program, per_warp = "streamed", 1024 if whole <= 512 else 512
    warps = power_of_two(rows * whole // per_warp, 4, 32)
    return Tiling(rows, whole, 0, program, warps=warps, is_brief=True, loads_first=problem.is_variance)


def _streamed(problem: Problem, machine: Machine) -> Tiling | None:
    """Narrow tiles in one launch beat wide ones in several, unless a few programs would have far to go."""
    cores = machine.cores
    rows = next((k for k in (32, 16) if k <= problem.rows and 2 * problem.row_tiles(k) >= cores), 8)
    tiles = problem.row_tiles(rows)
    is_short = problem.columns <= 6144 and problem.size <= 64 * BRIEF
    fills_cores = 4 * tiles >= 3 * cores and problem.size <= 16 * BRIEF
    if not fills_cores and not (is_short and 7 * tiles >= cores):
        return None
    warps = power_of_two(min(rows * problem.columns // 2048, 8 * cores // tiles), 4, 32)
    columns = power_of_two(problem.columns, 1, min(32 * WARP * warps, 8192) // rows)
    return in_shares(problem, Tiling(rows, columns, axis=0, warps=warps), 1)


def _variance(problem: Problem, machine: Machine, line: int) -> Tiling:
    """A core has about 16 warps, each with 16 or 32 elements a thread under way."""
    cores = machine.cores

    def upright(most_rows: int, warps: int, per_thread: int) -> Tiling:
        rows = power_of_two(problem.rows, 1, most_rows)
        columns = power_of_two(problem.columns, 1, WARP * warps * per_thread // rows)
        return Tiling(rows, columns, axis=0, warps=warps, loads_first=True)

    is_long = problem.size > 16 * BRIEF
    is_short = problem.columns <= 4096 and 7 * problem.row_tiles(8) >= cores
    has_enough_rows = not is_long and (is_short or 2 * problem.row_tiles(16) >= 3 * cores)
    if not problem.is_scattered and (has_enough_rows or problem.row_tiles(32) >= 3 * cores):
        least_tiles = {64: 6 * cores, 32: 3 * cores, 16: cores // 2, 8: 0}
        rows = next(k for k, least in least_tiles.items() if problem.row_tiles(k) >= least)
        wanted = min(rows * problem.columns // 1024, 14 * cores // problem.row_tiles(rows))
        warps = power_of_two(wanted, 4, 16)
        return in_shares(problem, upright(rows, warps, 32 if problem.columns >= 1024 else 16), 1)
    if is_long and problem.rows % 4 == 0:
        return shared(problem, upright(line, 8, 32), machine, 4)
    if problem.size > 4 * BRIEF:
        return shared(problem, upright(32, 8, 16 if problem.rows % 2 else 32), machine, 2)
    return shared(problem, upright(16, 8, 16), machine, 2)
