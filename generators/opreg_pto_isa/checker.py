"""Replays the instructions that a kernel issued, pipe by pipe, and finds what a board would get wrong.

The simulator runs one instruction after another and ignores flags, so it passes a kernel that has none. This
module reads only the trace of a run (`common/trace.h`), and shares nothing with the code that places flags.

On a board, a pipe starts its instructions in order but may overlap them. One instruction is sure to be over
before another starts only by way of a barrier, or of a flag that is set after the one and awaited before the
other. Vector clocks follow those guarantees.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

PIPES = ("S", "V", "MTE1", "MTE2", "MTE3", "M", "FIX")
CUBE_PIPES = {"MTE1", "M", "FIX"}  # on A2/A3 they are on other cores than V
# In a trace, buffer k starts at k * SPAN. The UB comes first, and then these, each with its bytes.
SPAN = 2**24
CUBE_BUFFERS = {"L1": 512 * 1024, "L0A": 64 * 1024, "L0B": 64 * 1024, "L0C": 128 * 1024}
ALIGNMENT = 32
EVENT_IDS = 8

# These read each lane before they write it, or write only lanes that they no longer need.
_MAY_SHIFT_IN_PLACE = ("TROWEXPAND", "TCOLEXPAND")
# The scalar unit ends these on integers. It waits for the vector pipe first, but sets no flag for it after.
_ROW_REDUCTIONS = ("TROWSUM", "TROWMAX", "TROWMIN")
# Given an empty source, these write nothing on the 950, with the pinned headers.
_NEED_BOTH_SOURCES = ("TPARTMAX", "TPARTMIN")


class TileUse(NamedTuple):
    """A tile: `rows` runs of `width` bytes, `pitch` bytes apart, in a type that declares `capacity` bytes."""

    written: bool
    address: int
    rows: int
    width: int
    pitch: int
    capacity: int

    @property
    def end(self) -> int:
        return self.address + (self.rows - 1) * self.pitch + self.width

    def overlaps(self, other: "TileUse") -> bool:
        return self.address < other.end and other.address < self.end


class Event(NamedTuple):
    """One line of a trace. `site` is the file and line that issued it."""

    site: str
    name: str
    pipe: str
    operands: tuple[TileUse, ...] = ()
    flag: tuple[str, str, int] | None = None

    def __str__(self) -> str:
        return f"{self.name} at {self.site}"


class Fault(NamedTuple):
    kind: str
    detail: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}"


def cores(trace: Iterable[str]) -> Iterator[str]:
    """What each core issued, from a trace's lines. A number stands for the distinct line that it counts."""
    by_number: dict[str, str] = {}
    issued: list[str] | None = None
    for written in trace:
        line = by_number.get(written)
        if line is None:
            line = by_number[f"{len(by_number)}\n"] = written
        if line.startswith("core "):
            if issued is not None:
                yield "".join(issued)
            issued = []
        elif issued is not None:
            issued.append(line)
    if issued is not None:
        yield "".join(issued)


@lru_cache(maxsize=4096)
def parse(line: str) -> Event:
    """Reads `SITE set_flag FROM TO ID`, `SITE pipe_barrier PIPE` or `SITE NAME PIPE OPERAND...`."""
    site, name, pipe, *rest = line.split()
    if name in ("set_flag", "wait_flag"):
        return Event(site, name, pipe if name == "set_flag" else rest[0], flag=(pipe, rest[0], int(rest[1])))
    operands = (TileUse(word[0] == "w", *map(int, word[1:].split(","))) for word in rest)
    return Event(site, name, pipe, tuple(operands))


def check(events: Iterable[Event], ub_bytes: int) -> list[Fault]:
    """The distinct faults in one core's run of a kernel."""
    events = list(events)
    faults = list(_Replay().run(events))
    # After a barrier on all pipes, the next step of a launch lays out its buffers afresh.
    for _, step in itertools.groupby(events, key=lambda event: event.pipe == "ALL"):
        faults += _misplaced(set(step), ub_bytes)
    pipes = {pipe for event in events for pipe in (event.pipe, *(event.flag or ())[:2])}
    if "V" in pipes and pipes & CUBE_PIPES:
        faults.append(Fault("two cores", f"one kernel uses V and {min(map(str, pipes & CUBE_PIPES))}"))
    return sorted(set(faults))


def _misplaced(events: set[Event], ub_bytes: int) -> Iterator[Fault]:
    for event in events:
        for tile in event.operands:
            if tile.address % ALIGNMENT or tile.pitch % ALIGNMENT:
                yield Fault("misaligned", f"{event} uses a tile at {tile.address:#x}, pitch {tile.pitch}")
            number, offset = divmod(tile.address, SPAN)
            buffer, size = [("UB", ub_bytes), *CUBE_BUFFERS.items()][number]
            if offset + tile.capacity > size:
                yield Fault("oversized", f"{event} uses {tile.capacity} bytes at {offset:#x} of {buffer}")
            if tile.width > tile.pitch or tile.end > tile.address + tile.capacity:
                yield Fault("oversized", f"{event} uses more of a tile than its type declares")
            if event.name in _NEED_BOTH_SOURCES and not (tile.rows and tile.width):
                yield Fault("empty", f"{event} has an operand with no elements")
        targets = [tile for tile in event.operands if tile.written]
        sources = [tile for tile in event.operands if not tile.written]
        for target in targets:
            for source in sources:
                shifted = (source.address, source.pitch) != (target.address, target.pitch)
                if shifted and source.overlaps(target) and event.name not in _MAY_SHIFT_IN_PLACE:
                    yield Fault("overlap", f"{event} writes over an operand that it is still reading")
    yield from _overlapping({tile for event in events for tile in event.operands})


def _overlapping(tiles: set[TileUse]) -> Iterator[Fault]:
    """A tile that starts inside a buffer is a view of it, and must end inside it too."""
    start = end = 0
    for tile in sorted(tiles, key=lambda tile: tile.address):
        if tile.address >= end or tile.address == start:
            # A type of many rows may declare more than its buffer has, as long as it never uses them.
            size = tile.capacity if tile.capacity == tile.pitch else tile.end - tile.address
            start, end = tile.address, max(end, tile.address + size)
        elif tile.end > end:
            yield Fault("overlap", f"the buffer at {start:#x} runs into the one at {tile.address:#x}")


Clock = dict[str, int]


def _start() -> Clock:
    return dict.fromkeys(PIPES, 0)


@dataclass
class _Replay:
    issued: Clock = field(default_factory=_start)
    # over[p][q]: how many of q's instructions are surely over before p starts its next one.
    over: dict[str, Clock] = field(default_factory=lambda: {pipe: _start() for pipe in PIPES})
    raised: dict[tuple[str, str, int], tuple[Event, Clock]] = field(default_factory=dict)
    lowered: dict[tuple[str, str, int], int] = field(default_factory=dict)
    # The latest use of each tile by each pipe: whatever follows that use follows the earlier ones too.
    uses: dict[str, dict[TileUse, tuple[int, Event]]] = field(default_factory=lambda: {p: {} for p in PIPES})

    def run(self, events: list[Event]) -> Iterator[Fault]:
        for event in events:
            if event.name == "pipe_barrier":
                for pipe in PIPES if event.pipe == "ALL" else [event.pipe]:
                    self._learn(pipe, self.issued if event.pipe == "ALL" else {pipe: self.issued[pipe]})
            elif event.flag is None:
                yield from self._instruction(event)
            elif event.name == "set_flag":
                yield from self._set(event, event.flag)
            else:
                yield from self._wait(event, event.flag)
        for event, _ in self.raised.values():
            yield Fault("unmatched flag", f"{event} is never awaited, and stays set for the next kernel")

    def _learn(self, pipe: str, clock: Clock) -> None:
        known = self.over[pipe]
        known.update({other: count for other, count in clock.items() if count > known[other]})

    def _set(self, event: Event, flag: tuple[str, str, int]) -> Iterator[Fault]:
        source, target, number = flag
        if not 0 <= number < EVENT_IDS:
            yield Fault("unmatched flag", f"{event} uses event {number}, and there are {EVENT_IDS}")
        # A flag is one bit: a second set that may come before the wait is lost.
        if flag in self.raised or self.over[source][target] < self.lowered.get(flag, 0):
            yield Fault("unmatched flag", f"{event} may find the flag still set")
        self.raised[flag] = event, {**self.over[source], source: self.issued[source]}

    def _wait(self, event: Event, flag: tuple[str, str, int]) -> Iterator[Fault]:
        if flag not in self.raised:
            yield Fault("unmatched flag", f"{event} waits for a flag that nothing has set")
            return
        self._learn(event.pipe, self.raised.pop(flag)[1])
        self.issued[event.pipe] += 1
        self.lowered[flag] = self.issued[event.pipe]

    def _instruction(self, event: Event) -> Iterator[Fault]:
        if event.pipe == "S":
            self._learn("S", {"S": self.issued["S"]})  # the scalar unit does one thing at a time
            if event.name in _ROW_REDUCTIONS:
                self._learn("S", {**self.over["V"], "V": self.issued["V"]})
        known = self.over[event.pipe]
        for pipe, uses in self.uses.items():
            for used, (number, earlier) in reversed(uses.items()):
                if number <= known[pipe]:
                    break
                if any((tile.written or used.written) and tile.overlaps(used) for tile in event.operands):
                    yield Fault("race", f"{event} may run before {earlier} is over")
        self.issued[event.pipe] += 1
        for tile in event.operands:
            self.uses[event.pipe].pop(tile, None)
            self.uses[event.pipe][tile] = self.issued[event.pipe], event
