"""Puts a barrier before each vector instruction that depends on one which may still be running."""

from collections.abc import Mapping, Sequence

from opreg_pto_isa.assembly import COPY, Instruction, Line, Repeat, Value
from opreg_pto_isa.registers import Register

# Registers in use since the last barrier, each with whether it is being written.
Busy = frozenset[tuple[Register, bool]]


def is_idle(instruction: Instruction, registers: Mapping[Value, Register]) -> bool:
    """A copy whose source died, and left its register to the result."""
    return instruction.text == COPY and len({registers[value] for value in instruction.values}) == 1


def place_barriers(body: Sequence[Line], registers: Mapping[Value, Register]) -> set[Instruction]:
    """The instructions that need a barrier before them."""
    fenced: set[Instruction] = set()
    for_next_trip: set[Instruction] = set()

    def run(lines: Sequence[Line], busy: Busy) -> Busy:
        for line in lines:
            if isinstance(line, Repeat):
                busy |= run(line.body, busy)  # it may be skipped
                before = set(fenced)
                busy |= run(line.body, busy)  # or repeated
                for_next_trip.update(fenced - before)
            elif isinstance(line, Instruction) and line.awaits:
                busy = frozenset()
            elif isinstance(line, Instruction) and not is_idle(line, registers):
                uses = {(registers[use.value], use.writes) for use in line.uses}
                if any((used, True) in busy or (writes and (used, False) in busy) for used, writes in uses):
                    fenced.add(line)
                busy = frozenset(uses) if line in fenced else busy | uses
        return busy

    run(body, frozenset())
    # A barrier that a loop's next trip needs may do the work of one that was placed before it.
    fenced.intersection_update(for_next_trip)
    run(body, frozenset())
    return fenced
