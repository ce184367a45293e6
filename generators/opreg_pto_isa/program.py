"""A kernel's body as instructions on values, between selection and text."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

Bank = Literal["f", "i", "m"]
COPY = "TMOV({}, {})"


@dataclass(frozen=True, eq=False)
class Value:
    """A vector of floats, integers or mask bits. A line has one lane for each result of a reduction."""

    bank: Bank
    is_line: bool

    @property
    def pool(self) -> tuple[bool, bool]:
        """Values of one pool can share a register: floats and integers do."""
        return self.bank == "m", self.is_line


@dataclass(frozen=True, eq=False)
class Instruction:
    """`text` has a `{}` for each operand. An operand is read, written or both."""

    text: str
    operands: tuple[Value, ...]
    reads: frozenset[Value]
    writes: frozenset[Value]
    line: str = ""  # of the formula
    lane_by_lane: bool = False  # its result may take the register of an operand that dies here


@dataclass(frozen=True, eq=False)
class Block:
    """A loop over bands or chunks, or the `replay` that only a row of several chunks needs."""

    kind: Literal["bands", "chunks", "replay"]
    items: list["Instruction | Block"] = field(default_factory=list)

    def instructions(self) -> Iterator[Instruction]:
        for item in self.items:
            yield from item.instructions() if isinstance(item, Block) else [item]


@dataclass(frozen=True)
class Program:
    """In the text of instructions, `$k$` stands for the C++ type of `types[k]`, a port or a dtype."""

    body: Block
    types: tuple[str, ...]
    same: dict[Value, Value]  # a replayed value, and the first one, whose register it must have
    lane_numbers: Value | None  # set up once, if the formula reads an index
