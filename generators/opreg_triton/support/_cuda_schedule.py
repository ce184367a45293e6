"""Choose a call's tile on CUDA, and how many programs share a row. The numbers were measured on Hopper.

A long call is as fast as its loads are wide and many. A brief one takes as long as one of its threads does,
so it is spread over many threads that do little.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._schedule import Problem, Tiling, ceil_div, in_shares, power_of_two

if TYPE_CHECKING:
    from ._machine import Machine

LONGEST_HELD = 16384  # the elements of a row that any program keeps in registers
_LONGEST_LONE_ROW = 57344  # if it is the only input: 112 registers in each of 512 threads
_MOST_SHARES = 128  # `exchange` has a thread for each, and a cooperative program four warps at least
_BRIEF = 2**20  # elements
_WARP = 32
_TWO_OF_EIGHT_WARPS = 128  # registers for a thread, if two such programs are to fit a core


def on_cuda(problem: Problem, machine: Machine) -> Tiling:
    if not problem.reads:
        return _pointwise(problem)
    if problem.is_transposed:
        return _down_columns(problem, machine)._replace(widest_load=_widest_down_columns(problem))
    if problem.is_scattered:
        return _scattered(problem, machine)
    if problem.searches and (tiling := _by_lane(problem, machine)):
        return tiling
    if problem.columns <= LONGEST_HELD:
        return _held(problem)
    return _long(problem, machine)


def combining(tiling: Tiling, partials: int) -> Tiling:
    """For a stage that reads nothing but a split row's partial results."""
    columns = 128 if partials <= 128 else 1024
    rows = 4 if tiling.axis == 0 else 1
    return tiling._replace(rows=rows, columns=columns, warps=power_of_two(rows * columns // 128, 1, 16))


def partials_at_once(tiling: Tiling, partials: int) -> int:
    """For a stage that reads them with the warps of its own tile: one for each thread, or else four."""
    one_each = max(_WARP * tiling.warps // (tiling.rows or 1), 1)
    return one_each if partials <= one_each else 4 * one_each


def folded_columns(tiling: Tiling, rows: int) -> int:
    """Those that a program's threads cover with one load each."""
    width = tiling.widest_load
    while tiling.axis == 0 and rows % width:
        width //= 2
    return min(max(_WARP * tiling.warps * width // (tiling.rows or 1), 1), tiling.columns)


def _is_variance(problem: Problem) -> bool:
    """Its second loop is rare, and no loop writes the row."""
    return problem.branches and problem.reads <= 2 and len(problem.itemsizes) == 1


def _pointwise(problem: Problem) -> Tiling:
    is_brief = problem.size <= _BRIEF
    if problem.is_transposed:
        # Both sides are long enough for whole cache lines; a short one leaves its share to the other.
        if is_brief:
            elements, warps = 1024, 4
        elif problem.rows % 16 or problem.columns % 16:
            elements, warps = 4096, 8
        else:
            elements, warps = 8192 if max(problem.itemsizes) <= 2 else 4096, 16
        rows = power_of_two(problem.rows, 1, elements // power_of_two(problem.columns, 1, 64))
        return Tiling(rows, elements // rows, warps=warps)
    # A flat tile wastes no lane on a short or odd row.
    has_narrow_loads = len(problem.itemsizes) > 3 and problem.columns % 8 != 0
    if is_brief or has_narrow_loads:
        warps = 8 if has_narrow_loads and max(problem.itemsizes) > 2 else 4
        return Tiling(None, 512, warps=warps, loads_first=has_narrow_loads)
    # Each thread moves about 16 bytes of each operand, or twice that of a lone input.
    per_thread = min(16 // min(problem.itemsizes), max(16 // max(problem.itemsizes), 8))
    if tuple(problem.itemsizes) == (2, 2) and problem.size >= 16 * _BRIEF:
        per_thread *= 2
    return Tiling(None, 4 * _WARP * per_thread, warps=4)


def _held(problem: Problem) -> Tiling:
    if problem.size <= _BRIEF:
        return _briefly_held(problem)
    tiling = _held_in_turns(problem)
    if len(problem.itemsizes) == 1 or tiling.columns > 8192:
        return tiling
    if problem.branches:  # a short row leaves enough registers to load its weights early
        is_early = tiling.columns <= 2048 and problem.size <= 8 * _BRIEF
        return tiling._replace(is_brief=is_early, loads_first=is_early)
    return tiling._replace(loads_first=True)


def _briefly_held(problem: Problem) -> Tiling:
    whole = power_of_two(problem.columns)
    has_narrow_loads = problem.columns % 16 != 0 and whole <= 4096
    if whole <= 64:
        rows, warps = 1024 // whole, 4
    else:
        rows = max(512 // whole, 1)
        warps = power_of_two(whole // 256, 2 if has_narrow_loads else 1, 8 if whole <= 4096 else 16)
    return Tiling(rows, whole, warps=warps, is_brief=not _is_variance(problem), loads_first=has_narrow_loads)


def _held_in_turns(problem: Problem) -> Tiling:
    """There are more programs than can run at once."""
    whole = power_of_two(problem.columns)
    if whole <= 64 or (whole <= 512 and problem.columns % 16 == 0):
        return Tiling(2048 // whole, whole, warps=4)
    # A thread has about 64 bytes of each operand. The fewer warps share a row, the less they exchange.
    per_warp = _WARP * 64 // min(max(problem.itemsizes), 4)
    if whole <= 1024:
        if problem.columns % 16 == 0 and not problem.branches:
            return Tiling(2, whole, warps=min(2 * whole // per_warp, 4) or 1)
        rows = max(min(per_warp // whole, 4 if problem.size <= 8 * _BRIEF else 8), 1)
        if len(problem.itemsizes) == 1:  # the GPU starts a program about as often as it moves 2 KiB
            rows = max(rows, power_of_two(ceil_div(2048, problem.columns * problem.itemsizes[0])))
        return Tiling(rows, whole, warps=max(whole // per_warp, 1))
    if max(problem.itemsizes) <= 2 and (registers := _registers_for_two(problem)):
        return Tiling(1, whole, warps=8, registers=registers)
    if problem.branches:  # every warp repeats the work that is done once for a row
        return Tiling(1, whole, warps=power_of_two(ceil_div(problem.columns, 2 * per_warp), 4, 16))
    warps = power_of_two(ceil_div(3 * problem.columns, 4 * per_warp), min(whole // 1024, 4), 16)
    return Tiling(1, whole, warps=warps)


def _registers_for_two(problem: Problem) -> int | None:
    """A cap for a wide row in a half type, so that a core has one program loading while another computes.

    There is none where the compiler would spill under it, or stay under it anyway.
    """
    is_crowded = problem.branches and problem.columns % 2 == 1  # such a row takes a register an element
    if problem.columns > 8192:
        most_operands = 4 if problem.branches else 3
        spills = len(problem.itemsizes) > most_operands or (is_crowded and problem.columns > 12288)
        return None if spills else _TWO_OF_EIGHT_WARPS
    if problem.columns > 4096 and is_crowded:
        return 80 if problem.columns <= 6144 else _TWO_OF_EIGHT_WARPS
    return None


def _long(problem: Problem, machine: Machine) -> Tiling:
    rows = problem.row_tiles(1)
    if _one_core_holds(problem, machine):
        warps = 16 if problem.columns % 8 == 0 and problem.reads > 1 else 32
        if problem.reads > 1 and not problem.branches and problem.columns <= 20480 and rows > machine.cores:
            warps = 8  # two programs then fit a core
        return Tiling(1, power_of_two(problem.columns), warps=warps)
    if problem.reads > 1:
        return _cooperative(problem, machine) or _in_several_loops(problem, machine)
    if not problem.is_online:
        return _shared(problem, Tiling(1, 4096, warps=16), machine, 32 if problem.size > 16 * _BRIEF else 4)
    if rows > 3.75 * machine.cores:
        return in_shares(problem, Tiling(1, 2048 if problem.columns % 16 else 4096, warps=4), 1)
    return _shared(problem, Tiling(1, 2048, warps=4), machine, 8)


def _by_lane(problem: Problem, machine: Machine) -> Tiling | None:
    """With four lanes to a thread, a core runs 64 warps. So all rows can be under way at once."""
    rows = problem.row_tiles(1)
    if rows <= machine.cores or problem.columns <= (4096 if rows > 16 * machine.cores else 8192):
        return None
    warps = power_of_two(32 * machine.cores // rows + 1, 8 if problem.columns > LONGEST_HELD else 4, 32)
    return Tiling(1, 4 * _WARP * warps, program="streamed", warps=warps)


def _in_several_loops(problem: Problem, machine: Machine) -> Tiling:
    rows = problem.row_tiles(1)
    if 2 * rows >= machine.cores:
        return in_shares(problem, Tiling(1, 8192, warps=16 if rows > machine.cores else 32), 1)
    # Every program of a later stage reads all the partial results, so those must be few.
    if not _is_variance(problem):
        return _shared(problem, Tiling(1, 8192, warps=8), machine, 2)
    columns = 2048 if problem.size <= 2 * _BRIEF else 4096
    tiling = Tiling(1, columns, warps=8, registers=_TWO_OF_EIGHT_WARPS, loads_first=True)
    return _shared(problem, tiling, machine, 2 if problem.size <= 16 * _BRIEF else 4)


def _cooperative(problem: Problem, machine: Machine) -> Tiling | None:
    """A row that would be read again is held by several programs, if they can all run at once."""
    narrowest = 2048 if problem.size <= 2 * _BRIEF else 4096
    share = power_of_two(ceil_div(problem.columns, min(machine.cores, _MOST_SHARES)), narrowest)
    if "cooperative" not in problem.programs or share > LONGEST_HELD:
        return None
    warps, registers = power_of_two(share // 1024, 4, 8), None
    if len(problem.itemsizes) == 2 and share == 4096:  # a lone input leaves room for more programs
        is_long = problem.size > 8 * _BRIEF and problem.columns % 2 == 0
        share, registers = (8192, 96) if is_long else (4096, 72)
    return Tiling(1, share, 1, "cooperative", ceil_div(problem.columns, share), warps, registers)


def _one_core_holds(problem: Problem, machine: Machine) -> bool:
    """Whether a long row of a lone input is best kept in all of a core's registers."""
    if len(problem.itemsizes) > min(problem.reads, 2) or max(problem.itemsizes) > 4:
        return False
    if problem.branches:
        return _is_variance(problem) and problem.columns <= 3 * LONGEST_HELD
    rows = problem.row_tiles(1)
    if problem.reads == 1:  # it spares a few rows a second launch
        longest = (
            4 * LONGEST_HELD if max(problem.itemsizes) <= 2 and not problem.is_online else 2 * LONGEST_HELD
        )
        return problem.columns <= longest and 1 < rows <= machine.cores
    if len(problem.itemsizes) == 1:
        return False
    if problem.columns <= 2 * LONGEST_HELD:
        return True
    is_loaded_quickly = problem.columns % 8 == 0 or (problem.columns % 2 == 0 and rows <= machine.cores)
    return problem.columns <= _LONGEST_LONE_ROW and is_loaded_quickly and rows >= machine.cores // 8


def _scattered(problem: Problem, machine: Machine) -> Tiling:
    """Each run of a row is a share, and there are many."""
    if problem.reads > 1:
        columns = power_of_two(problem.columns, 1, 256)
        return _shared(problem, Tiling(512 // columns, columns, warps=2), machine, 1)
    columns = power_of_two(problem.columns, 1, 2048)
    return _shared(problem, Tiling(max(1024 // columns, 1), columns, warps=4), machine, 4)


def _down_columns(problem: Problem, machine: Machine) -> Tiling:
    """Memory runs along the tile's rows. It wants a cache line of them, unless that leaves cores idle."""
    line = 128 // max(problem.itemsizes)
    if not problem.is_scattered and (tiling := _held_columns(problem, machine, line)):
        return tiling
    if _is_variance(problem):
        return _variance_down_columns(problem, machine, line)

    def upright(most_rows: int, elements: int, warps: int) -> Tiling:
        rows = power_of_two(problem.rows, 1, most_rows)
        return Tiling(rows, elements // rows, axis=0, warps=warps)

    def fills_cores(rows: int) -> bool:
        return not problem.is_scattered and problem.row_tiles(rows) >= 0.6 * machine.cores

    is_long = problem.size > 16 * _BRIEF
    if problem.is_online:
        return _shared(problem, upright(line, 4096, 4), machine, 8)
    if _is_read_again(problem):
        if not is_long and fills_cores(32):
            return in_shares(problem, upright(32, 4096, 16), 1)
        return _shared(problem, upright(32, 2048, 8), machine, 4)
    if not problem.is_scattered and (tiling := _streamed_columns(problem, machine)):
        return tiling
    if is_long and line == 32 and problem.rows % 16 == 0 and fills_cores(line):
        return in_shares(problem, upright(line, 8192, 32), 1)
    if problem.size <= 8 * _BRIEF:
        return _shared(problem, upright(64, 2048, 4), machine, 4)
    if problem.rows >= 2048:
        return _shared(problem, upright(128, 4096, 8), machine, 2)
    return _shared(problem, upright(256, 4096, 8), machine, 4)


def _widest_down_columns(problem: Problem) -> int:
    """A thread keeps a result for each element of a load, and must combine each with other threads'."""
    if problem.is_online or _is_read_again(problem):
        return 8
    if _is_variance(problem) and problem.size > 16 * _BRIEF:
        return 4
    return 2


def _is_read_again(problem: Problem) -> bool:
    return problem.reads > 1 and not _is_variance(problem)


def _held_columns(problem: Problem, machine: Machine, line: int) -> Tiling | None:
    whole = power_of_two(problem.columns)
    streams_well = not problem.is_online and not _is_read_again(problem)
    largest = _BRIEF if streams_well else 4 * _BRIEF
    longest = 4096 if streams_well and problem.reads == 1 else 8192
    if problem.size <= largest and whole <= longest:  # one launch is worth narrow loads
        return _briefly_down_columns(problem, machine)
    if "streamed" in problem.programs and whole * line > (4096 if streams_well else 8192):
        return None
    rows = max(2048 // whole, min(line, LONGEST_HELD // whole))
    return Tiling(rows, whole, axis=0, warps=4 if rows * whole <= 2048 else max(rows * whole // 1024, 8))


def _briefly_down_columns(problem: Problem, machine: Machine) -> Tiling:
    """One tile covers the columns."""
    whole, is_variance = power_of_two(problem.columns), _is_variance(problem)
    rows = 8 if 2 * problem.row_tiles(8) >= machine.cores else 4
    if is_variance and whole <= 256 and 256 * problem.row_tiles(16) >= whole * machine.cores:
        rows = 16
    rows = min(max(512 // whole, rows), LONGEST_HELD // whole)
    program, per_warp = "held", 512 if len(problem.itemsizes) == 1 else 256
    if is_variance and whole >= 256 and "streamed" in problem.programs:  # its sums do not wait for each other
        program, per_warp = "streamed", 1024 if whole <= 512 else 512
    warps = power_of_two(rows * whole // per_warp, 4, 32)
    return Tiling(rows, whole, 0, program, warps=warps, is_brief=True, loads_first=is_variance)


def _streamed_columns(problem: Problem, machine: Machine) -> Tiling | None:
    """Narrow tiles in one launch beat wide ones in several, unless a few programs would have far to go."""
    cores = machine.cores
    rows = next((k for k in (32, 16) if k <= problem.rows and 2 * problem.row_tiles(k) >= cores), 8)
    tiles = problem.row_tiles(rows)
    is_short = problem.columns <= 6144 and problem.size <= 64 * _BRIEF
    fills_cores = 4 * tiles >= 3 * cores and problem.size <= 16 * _BRIEF
    if not fills_cores and not (is_short and 7 * tiles >= cores):
        return None
    warps = power_of_two(min(rows * problem.columns // 2048, 8 * cores // tiles), 4, 32)
    columns = power_of_two(problem.columns, 1, min(32 * _WARP * warps, 8192) // rows)
    return in_shares(problem, Tiling(rows, columns, axis=0, warps=warps), 1)


def _variance_down_columns(problem: Problem, machine: Machine, line: int) -> Tiling:
    """A core has about 16 warps, each with 16 or 32 elements a thread under way."""
    cores = machine.cores

    def upright(most_rows: int, warps: int, per_thread: int) -> Tiling:
        rows = power_of_two(problem.rows, 1, most_rows)
        columns = power_of_two(problem.columns, 1, _WARP * warps * per_thread // rows)
        return Tiling(rows, columns, axis=0, warps=warps, loads_first=True)

    is_long = problem.size > 16 * _BRIEF
    is_short = problem.columns <= 4096 and 7 * problem.row_tiles(8) >= cores
    has_enough_rows = not is_long and (is_short or 2 * problem.row_tiles(16) >= 3 * cores)
    if not problem.is_scattered and (has_enough_rows or problem.row_tiles(32) >= 3 * cores):
        least_tiles = {64: 6 * cores, 32: 3 * cores, 16: cores // 2, 8: 0}
        rows = next(k for k, least in least_tiles.items() if problem.row_tiles(k) >= least)
        warps = power_of_two(
            min(rows * problem.columns // 1024, 14 * cores // problem.row_tiles(rows)), 4, 16
        )
        return in_shares(problem, upright(rows, warps, 32 if problem.columns >= 1024 else 16), 1)
    if is_long and problem.rows % 4 == 0:
        return _shared(problem, upright(line, 8, 32), machine, 4)
    if problem.size > 4 * _BRIEF:
        return _shared(problem, upright(32, 8, 16 if problem.rows % 2 else 32), machine, 2)
    return _shared(problem, upright(16, 8, 16), machine, 2)


def _shared(problem: Problem, tiling: Tiling, machine: Machine, per_core: int) -> Tiling:
    """With so many programs on each core, if the rows alone give less than half of that."""
    wanted = per_core * machine.cores // problem.row_tiles(tiling.rows or 1)
    return in_shares(problem, tiling, min(wanted, ceil_div(problem.columns, tiling.columns)))
