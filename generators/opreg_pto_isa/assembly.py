"""A stage as instructions on values, between selection and text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

Bank = Literal["float", "int", "mask", "scratch"]
COPY = "TMOV({}, {})"


@dataclass(frozen=True, eq=False)
class Value:
    """A vector of floats, integers or mask bits. A line has one lane for each result of a reduction."""

    bank: Bank
    is_line: bool

    @property
    def pool(self) -> str:
        """Values of one pool can share a register: floats and integers do."""
        if self.bank == "scratch":
            return "TSEL scratch"
        shape = "line" if self.is_line else "tile"
        return f"{shape} masks" if self.bank == "mask" else f"{shape}s"


class View(NamedTuple):
    """A register as an instruction needs to see it. The view of `x` is declared as `x_SUFFIX = TEXT`."""

    suffix: str
    text: str  # with a `{}` for the register


class Use(NamedTuple):
    value: Value
    reads: bool
    writes: bool
    view: View | None


def read(value: Value, view: View | None = None) -> Use:
    return Use(value, reads=True, writes=False, view=view)


def written(value: Value, view: View | None = None) -> Use:
    return Use(value, reads=False, writes=True, view=view)


def updated(value: Value, view: View | None = None) -> Use:
    return Use(value, reads=True, writes=True, view=view)


@dataclass(frozen=True, eq=False)
class Instruction:
    text: str  # with a `{}` for each use
    uses: tuple[Use, ...]
    lane_by_lane: bool = False  # its result comes first, and may take the register of an operand that dies
    awaits: bool = False  # it waits for all vector instructions by itself, as a barrier would

    @property
    def values(self) -> list[Value]:
        return [use.value for use in self.uses]


@dataclass(frozen=True, eq=False)
class Repeat:
    """A C++ loop. `frames` declares the frames that its instructions name."""

    head: str
    frames: str
    body: tuple["Line", ...]


Line = Instruction | Repeat | str  # text is a comment


def instructions(lines: Iterable[Line]) -> Iterator[Instruction]:
    for line in lines:
        if isinstance(line, Repeat):
            yield from instructions(line.body)
        elif isinstance(line, Instruction):
            yield line
