"""Puts a barrier before each vector instruction that depends on one which may still be running."""

from collections.abc import Mapping

from opreg_pto_isa.program import COPY, Block, Instruction, Value
from opreg_pto_isa.registers import Register

# Registers in use since the last barrier, each with whether it is being written.
Busy = frozenset[tuple[Register, bool]]


def is_idle(instruction: Instruction, registers: Mapping[Value, Register]) -> bool:
    """A copy whose source died, and left its register to the result."""
    return instruction.text == COPY and len({registers[value] for value in instruction.operands}) == 1


def place_barriers(body: Block, registers: Mapping[Value, Register]) -> set[Instruction]:
    """The instructions that need a barrier before them."""
    fenced: set[Instruction] = set()

    def run(block: Block, busy: Busy) -> Busy:
        for item in block.items:
            if isinstance(item, Block):
                busy |= run(item, busy)  # it may be skipped
                if item.kind != "replay":
                    busy |= run(item, busy)  # or repeated
            elif not is_idle(item, registers):
                uses = {(registers[value], value in item.writes) for value in item.operands}
                if any(
                    (register, True) in busy or (writes and (register, False) in busy)
                    for register, writes in uses
                ):
                    fenced.add(item)
                busy = frozenset(uses) if item in fenced else busy | uses
        return busy

    run(Block("replay", [body]), frozenset())
    return fenced
