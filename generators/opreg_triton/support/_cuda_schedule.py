"""Choose a call's tile on CUDA, and how many programs share a row. The numbers were measured on Hopper.

A long call is as fast as its loads are wide and many. A brief one takes as long as one of its threads does,
so it is spread over many threads that do little.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._cuda_columns import down_columns
from ._cuda_sizes import BRIEF, LONGEST_HELD, WARP, shared
from ._schedule import Problem, Tiling, ceil_div, in_shares, power_of_two

if TYPE_CHECKING:
    from ._machine import Machine

_LONGEST_LONE_ROW = 57344  # if it is the only input: 112 registers in each of 512 threads
_MOST_LEAD = 7  # lanes before a row in the aligned kernel
_MOST_SHARES = 128  # `exchange` has a thread for each, and a cooperative program four warps at least
_MOST_BRIEF_PROGRAMS = 1536  # more take longer to start than to run
_REGISTERS_OF_A_CORE = 65536
_TWO_OF_EIGHT_WARPS = 128  # registers for a thread, if two such programs are to fit a core


def on_cuda(problem: Problem, machine: Machine) -> Tiling:
    if not problem.reads:
        return _pointwise(problem)
    if problem.is_transposed:
        return down_columns(problem, machine)
    if problem.is_scattered:
        return _scattered(problem, machine)
    if problem.searches and (tiling := _by_lane(problem, machine)):
        return tiling
    if problem.columns <= LONGEST_HELD:
        return _held(problem)
    return _long(problem, machine)


def combining(tiling: Tiling, partials: int) -> Tiling:
    """For a stage that reads nothing but a split row's partial results."""
    rows, lengths = (4, (128, 512)) if tiling.axis == 0 else (1, (128,))
    columns = next((k for k in lengths if partials <= k), 1024)
    return tiling._replace(rows=rows, columns=columns, warps=power_of_two(rows * columns // 128, 1, 16))


def partials_at_once(tiling: Tiling, partials: int) -> int:
    """For a stage that reads them with the warps of its own tile: one for each thread, or else four."""
    one_each = max(WARP * tiling.warps // (tiling.rows or 1), 1)
    return one_each if partials <= one_each else 4 * one_each


def folded_columns(tiling: Tiling, rows: int) -> int:
    """Those that a program's threads cover with one load each."""
    width = tiling.widest_load
    while tiling.axis == 0 and rows % width:
        width //= 2
    return min(max(WARP * tiling.warps * width // (tiling.rows or 1), 1), tiling.columns)


def _pointwise(problem: Problem) -> Tiling:
    is_brief = problem.size <= BRIEF
    if problem.is_transposed:
        # Both sides are long enough for whole cache lines; a short one leaves its share to the other.
        side = 64
        if is_brief:
            elements, warps = 1024, 4
        elif problem.size <= 2 * BRIEF:  # larger tiles would leave cores idle at the end
            elements, warps, side = 2048, 8, 32
        elif problem.rows % 16 or problem.columns % 16:
            elements, warps = 4096, 16 if problem.size > 4 * BRIEF else 8
            if problem.size > 4 * BRIEF and max(problem.itemsizes) <= 2:
                elements, side = 8192, 128  # a row that starts anywhere wastes less of a longer stretch
        else:
            elements, warps = 8192 if max(problem.itemsizes) <= 2 else 4096, 16
        rows = power_of_two(problem.rows, 1, elements // power_of_two(problem.columns, 1, side))
        return Tiling(rows, elements // rows, warps=warps)
    # A flat tile wastes no lane on a short or odd row.
    has_narrow_loads = len(problem.itemsizes) > 3 and problem.columns % 8 != 0
    if is_brief or has_narrow_loads:
        warps = 8 if has_narrow_loads and max(problem.itemsizes) > 2 else 4
        return Tiling(None, 512, warps=warps, loads_first=has_narrow_loads)
    # Each thread moves about 16 bytes of each operand, or twice that of a lone input.
    per_thread = min(16 // min(problem.itemsizes), max(16 // max(problem.itemsizes), 8))
    if tuple(problem.itemsizes) == (2, 2) and problem.size >= 16 * BRIEF:
        per_thread *= 2
    return Tiling(None, 4 * WARP * per_thread, warps=4)


def _held(problem: Problem) -> Tiling:
    if problem.size <= BRIEF:
        return _briefly_held(problem)
    tiling = _held_in_turns(problem)
    if len(problem.itemsizes) == 1 or tiling.columns > 8192:
        return tiling
    if problem.branches:  # a short row leaves enough registers to load its weights early
        is_early = tiling.columns <= 2048 and problem.size <= 8 * BRIEF
        return tiling._replace(is_brief=is_early, loads_first=is_early)
    return tiling._replace(loads_first=True)


def _briefly_held(problem: Problem) -> Tiling:
    whole = power_of_two(problem.columns)
    has_narrow_loads = problem.columns % 16 != 0 and whole <= 4096
    # In these two, a warp has its rows to itself, and needs no barrier between its sums.
    if problem.is_variance and whole <= 256:
        rows = power_of_two(ceil_div(problem.row_tiles(1), 1024), max(32 // whole, 1))
        if rows * whole <= 256:
            return Tiling(rows, whole, warps=1, loads_first=has_narrow_loads)
    if problem.is_like_softmax and has_narrow_loads and 64 < whole <= 256 and problem.size > BRIEF // 4:
        return Tiling(512 // whole, whole, warps=1, loads_first=True)
    if whole <= 64:
        rows, warps = 1024 // whole, 4
    elif whole <= 512 and problem.row_tiles(512 // whole) > _MOST_BRIEF_PROGRAMS:
        rows, warps = (1024 // whole, 2) if has_narrow_loads else (4096 // whole, 8)
    else:
        rows = max(512 // whole, 1)
        warps = power_of_two(whole // 256, 2 if has_narrow_loads else 1, 8 if whole <= 4096 else 16)
    return Tiling(rows, whole, warps=warps, is_brief=not problem.is_variance, loads_first=has_narrow_loads)


def _held_in_turns(problem: Problem) -> Tiling:
    """There are more programs than can run at once."""
    whole = power_of_two(problem.columns)
    if whole <= 64 or (whole <= 512 and problem.columns % 16 == 0):
        return Tiling(2048 // whole, whole, warps=4)
    # A thread has about 64 bytes of each operand. The fewer warps share a row, the less they exchange.
    per_warp = WARP * 64 // min(max(problem.itemsizes), 4)
    if whole <= 1024:
        if whole == 1024 and min(problem.itemsizes) == 1 < max(problem.itemsizes):  # quantising is much work
            return Tiling(1, whole, warps=2 if problem.size <= 8 * BRIEF else 1)
        if problem.columns % 16 == 0 and not problem.branches:
            if problem.is_like_softmax and max(problem.itemsizes) <= 2 and problem.columns <= 768:
                return Tiling(2, whole, warps=1)  # which can drop the last quarter of its lanes
            return Tiling(2, whole, warps=min(2 * whole // per_warp, 4) or 1)
        rows = max(min(per_warp // whole, 4 if problem.size <= 8 * BRIEF else 8), 1)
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
    if _gains_by_aligning(problem, machine):
        return Tiling(1, power_of_two(problem.columns + _MOST_LEAD), warps=32, most_lead=_MOST_LEAD)
    if _one_core_holds(problem, machine):
        warps = 16 if problem.columns % 8 == 0 and problem.reads > 1 else 32
        if problem.reads > 1 and not problem.branches and problem.columns <= 20480 and rows > machine.cores:
            warps = 8  # two programs then fit a core
        return Tiling(1, power_of_two(problem.columns), warps=warps)
    if problem.reads > 1:
        return _cooperative(problem, machine) or _in_several_loops(problem, machine)
    if not problem.is_online:
        if problem.size <= 16 * BRIEF:
            return shared(problem, Tiling(1, 4096, warps=16), machine, 4)
        columns = 2048 if problem.is_joined and max(problem.itemsizes) <= 2 else 4096
        return shared(problem, Tiling(1, columns, warps=columns // 256), machine, 32)
    if rows > 3.75 * machine.cores:
        return in_shares(problem, Tiling(1, 2048 if problem.columns % 16 else 4096, warps=4), 1)
    return shared(problem, Tiling(1, 2048, warps=4), machine, 8)


def _gains_by_aligning(problem: Problem, machine: Machine) -> bool:
    """In a half type, narrow loads hold back a core that has a single row."""
    if not problem.may_align or problem.columns % 8 == 0 or max(problem.itemsizes) > 2:
        return False
    if problem.columns > 2 * LONGEST_HELD and problem.row_tiles(1) < machine.cores // 4:
        return False  # so few rows are better shared
    return 1.5 * LONGEST_HELD < problem.columns <= _LONGEST_LONE_ROW - _MOST_LEAD


def _by_lane(problem: Problem, machine: Machine) -> Tiling | None:
    """With four lanes to a thread, a core runs 64 warps. So all rows can be under way at once."""
    rows = problem.row_tiles(1)
    if rows <= machine.cores or problem.columns <= (4096 if rows > 16 * machine.cores else 8192):
        return None
    warps = power_of_two(32 * machine.cores // rows + 1, 8 if problem.columns > LONGEST_HELD else 4, 32)
    return Tiling(1, 4 * WARP * warps, program="streamed", warps=warps)


def _in_several_loops(problem: Problem, machine: Machine) -> Tiling:
    rows = problem.row_tiles(1)
    if 2 * rows >= machine.cores:
        return in_shares(problem, Tiling(1, 8192, warps=16 if rows > machine.cores else 32), 1)
    # Every program of a later stage reads all the partial results, so those must be few.
    if not problem.is_variance:
        return shared(problem, Tiling(1, 8192, warps=8), machine, 2)
    columns = 2048 if problem.size <= 2 * BRIEF else 4096
    tiling = Tiling(1, columns, warps=8, registers=_TWO_OF_EIGHT_WARPS, loads_first=True)
    return shared(problem, tiling, machine, 2 if problem.size <= 16 * BRIEF else 4)


def _cooperative(problem: Problem, machine: Machine) -> Tiling | None:
    """A row that would be read again is held by several programs, if they can all run at once."""
    narrowest = 2048 if problem.size <= 2 * BRIEF else 4096
    share = power_of_two(ceil_div(problem.columns, min(machine.cores, _MOST_SHARES)), narrowest)
    if "cooperative" not in problem.programs or share > LONGEST_HELD:
        return None
    warps, registers = power_of_two(share // 1024, 4, 8), None
    if len(problem.itemsizes) == 2 and share == 4096:  # a lone input leaves room for more programs
        share, registers = _fewest_rounds(problem, machine)
    return Tiling(1, share, 1, "cooperative", ceil_div(problem.columns, share), warps, registers)


def _fewest_rounds(problem: Problem, machine: Machine) -> tuple[int, int]:
    """A share and its registers. A round takes some 6 microseconds, however few rows are left for it."""
    roomy = (4096, 72)
    # A round of these has more rows, and takes a ninth or a fifth longer.
    crowded, cost = ((4096, 64), 1.11) if problem.columns % 2 else ((8192, 96), 1.2)
    rounds = _rounds(problem, machine, *roomy)
    if rounds > 6:  # memory sets the pace
        return roomy if problem.columns % 2 else crowded
    return crowded if cost * _rounds(problem, machine, *crowded) < rounds else roomy


def _rounds(problem: Problem, machine: Machine, share: int, registers: int) -> int:
    """Of programs of four warps, in which all that can run at once each take a share."""
    programs = machine.cores * (_REGISTERS_OF_A_CORE // (4 * WARP * registers))
    return ceil_div(problem.row_tiles(1), max(programs // ceil_div(problem.columns, share), 1))


def _one_core_holds(problem: Problem, machine: Machine) -> bool:
    """Whether a long row of a lone input is best kept in all of a core's registers."""
    if len(problem.itemsizes) > min(problem.reads, 2) or max(problem.itemsizes) > 4:
        return False
    if problem.branches:
        return problem.is_variance and problem.columns <= 3 * LONGEST_HELD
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
    if problem.columns > _LONGEST_LONE_ROW or rows < machine.cores // 8:
        return False
    if problem.columns % 2:  # it beats two cooperative rounds, but not one
        return (
            max(problem.itemsizes) <= 2 and rows <= machine.cores and _rounds(problem, machine, 4096, 64) > 1
        )
    return problem.columns % 8 == 0 or rows <= machine.cores


def _scattered(problem: Problem, machine: Machine) -> Tiling:
    """Each run of a row is a share, and there are many."""
    if problem.reads > 1:
        columns = power_of_two(problem.columns, 1, 256)
        return shared(problem, Tiling(512 // columns, columns, warps=2), machine, 1)
    columns = power_of_two(problem.columns, 1, 2048)
    return shared(problem, Tiling(max(1024 // columns, 1), columns, warps=4), machine, 4)
