"""Whether the load buffers keep a streamed row for its later loops, and a weight for the next row.

Ports share the buffers, so each is as large as the widest dtype needs, and one row's tiles may push a weight
out. Where that would have a row read again, the ports that are worth keeping get buffers of their own.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

from opreg.ir import Node, axes_in
from opreg.schedule import Let, Loop, Stage
from opreg_pto_isa.listing import Listing

MOST_BUFFERS = 16  # as in `LoadBuffers`


def worth_keeping(stage: Stage) -> tuple[str, ...]:
    """The ports that a second loop loads, or the next row."""
    loads = Counter(let.node for loop in stage.loops for let in loop.loads)
    plain = [node for node in loads if not node.args and node.dtype != "int64"]
    return tuple(node.value for node in plain if loads[node] > 1 or _is_weight(stage, node))


@dataclass(frozen=True)
class Room:
    """What a kernel's registers and store buffers leave of the UB, in one variant."""

    listing: Listing
    lane_bytes: float  # for each of a tile's lanes
    itemsizes: Mapping[str, int]  # by port

    def shared_buffers(self) -> int:
        """If no port has its own."""
        return min(int(self.lane_bytes // self.listing.load_bytes(self.itemsizes)), MOST_BUFFERS)

    def own_buffers(self) -> int:
        """For each port that is worth keeping. Any other loads share two. As `KeptTiles`."""
        kept, left = worth_keeping(self.listing.stage), self.lane_bytes
        if self.listing.loads_other_than(kept):
            left -= 2 * self.listing.load_bytes(self.itemsizes, kept)
        each = sum(2 if self.itemsizes[port] == 2 else 4 for port in kept)
        return min(int(left // each), MOST_BUFFERS) if kept and left >= 2 * each else 0

    def keeps(self, trips: int, has_own: bool) -> bool:
        """Whether a core loads each tile only once, if a row takes so many."""
        if trips > MOST_BUFFERS:
            return False
        if has_own and self.own_buffers():
            return trips <= self.own_buffers()
        count, seen = self.shared_buffers(), set[Hashable]()
        buffers: list[Hashable] = []  # the one that has waited longest comes first
        for tile in _tiles_loaded(self.listing.stage, trips):
            if tile in seen and tile not in buffers:
                return False
            seen.add(tile)
            buffers = [*(other for other in buffers if other != tile), tile][-count:]
        return True


def _tiles_loaded(stage: Stage, trips: int) -> Iterator[Hashable]:
    """For two rows."""
    for row in range(2):
        for statement in stage.body:
            if isinstance(statement, Let) and statement.node.op == "load":
                yield statement.node, row
            elif isinstance(statement, Loop) and not statement.rare_gate:
                for trip in range(trips):
                    for let in statement.loads:
                        yield let.node, trip, None if _is_weight(stage, let.node) else row


def _is_weight(stage: Stage, load: Node) -> bool:
    return not load.args and not axes_in(stage.grid) <= load.along
