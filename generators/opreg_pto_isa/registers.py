"""Gives each value a register for as long as it lives, and each register an address in the unified buffer."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from opreg_pto_isa.program import Block, Instruction, Program, Value

# A2/A3 has 192 KiB, and its instructions keep the last 8 for themselves (TMP_UB_OFFSET).
USABLE_BYTES = 184 * 1024
SELECT_SCRATCH_BYTES = 64
LONGEST_LINE = 1024

Pool = tuple[bool, bool]
Register = tuple[Pool, int]

POOL_NAMES: dict[Pool, str] = {
    (False, False): "tile registers",
    (False, True): "line registers",
    (True, False): "tile masks",
    (True, True): "line masks",
}


@dataclass(frozen=True)
class Region:
    name: str
    address: int
    count: int
    bytes_each: int

    @property
    def end(self) -> int:
        return self.address + self.count * self.bytes_each


def allocate(program: Program) -> dict[Value, Register]:
    """Linear scan. A result takes the register of an operand that dies, where the instruction allows."""
    first = program.same.get
    instructions = list(program.body.instructions())
    deaths = _deaths(program, instructions)
    registers: dict[Value, Register] = {}
    taken: set[Register] = set()

    def free(pool: Pool) -> Register:
        return next((pool, k) for k in range(len(taken) + 1) if (pool, k) not in taken)

    if program.lane_numbers:
        registers[program.lane_numbers] = free(program.lane_numbers.pool)
        taken.update(registers.values())
    for position, instruction in enumerate(instructions):
        operands = [first(value, value) for value in instruction.operands]
        dying = [registers[v] for v in operands if v in registers and v in deaths.get(position, ())]
        for value in (value for value in operands if value not in registers):
            reusable = [
                register for register in dying if instruction.lane_by_lane and register[0] == value.pool
            ]
            registers[value] = reusable[0] if reusable else free(value.pool)
            taken.add(registers[value])
        surviving = {registers[value] for value in operands if value not in deaths.get(position, ())}
        taken -= {registers[value] for value in deaths.get(position, ())} - surviving
    return registers | {value: registers[original] for value, original in program.same.items()}


def _deaths(program: Program, instructions: list[Instruction]) -> dict[int, set[Value]]:
    """By position, the values that are not needed after it."""
    first = program.same.get
    positions = {instruction: position for position, instruction in enumerate(instructions)}
    last = {first(v, v): positions[instruction] for instruction in instructions for v in instruction.operands}
    for loop in _loops(program.body):
        inside, written = list(loop.instructions()), set[Value]()
        for instruction in inside:
            # What a loop reads before it writes must outlast the trip, for the next one.
            for value in {first(v, v) for v in instruction.reads} - written:
                last[value] = max(last[value], positions[inside[-1]] + 1)
            written |= {first(v, v) for v in instruction.writes - instruction.reads}
    deaths: dict[int, set[Value]] = {}
    for value, position in last.items():
        deaths.setdefault(position, set()).add(value)
    return deaths


def _loops(block: Block) -> Iterator[Block]:
    if block.kind != "replay":
        yield block
    for item in block.items:
        if isinstance(item, Block):
            yield from _loops(item)


def lay_out(
    registers: Mapping[Value, Register], lanes: int, widest_load: int, widest_store: int
) -> dict[str, Region]:
    """The map of the unified buffer. A transfer buffer has four bytes a lane, or more for int64.

    Transfer buffers come last: a view into the middle of a register keeps the register's type, so it
    declares bytes past the register's end, and those must still be inside the unified buffer.
    """
    counts = Counter(pool for pool, _ in set(registers.values()))
    parts = [("TSEL scratch", 1, SELECT_SCRATCH_BYTES)]
    for (is_mask, is_line), name in POOL_NAMES.items():
        length = min(lanes, LONGEST_LINE) if is_line else lanes
        parts.append((name, counts[is_mask, is_line], length // 8 if is_mask else length * 4))
    parts += [
        ("load buffers", 2, max(lanes * 4, widest_load)),
        ("store buffers", 2, max(lanes * 4, widest_store)),
    ]
    regions, address = {}, 0
    for name, count, size in (part for part in parts if part[1]):
        regions[name] = Region(name, address, count, size)
        address = regions[name].end
    return regions
