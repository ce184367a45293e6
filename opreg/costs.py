"""Count what a call costs, from a backend's programs and tiles. These are counts, and no model of time."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opreg.dtypes import ITEMSIZE
from opreg.ir import LEAVES, Node
from opreg.runtime.dispatch import Plan, collapse
from opreg.schedule import Fold, Let, Loop, Program, Scan, Stage, Statement, Store, flattened


@dataclass(frozen=True)
class Tiled:
    """How a backend runs one step of a call."""

    program: Program  # scheduled from its own lowered graph
    plan: Plan
    # The elements of a tile, by the groups that it is laid over, innermost axes first. Held groups need none.
    tiles: Mapping[tuple[str, ...], int]
    cores: int
    shares: int = 1
    copied: Collection[str] = ()  # ports that go through a dense copy, in a launch of its own
    in_stretches: bool = False  # each core takes as many tiles in a row, so 48 tiles keep 24 of 40 cores busy
    kept_tiles: int = 0  # how many of the tiles that it loaded last a core need not load again
    joins_last_launch: bool = False  # its first stage is fused with the step before
    at_hand: Collection[str] = ()  # ports whose tiles that step has loaded already
    hoisted: Collection[str] = ()  # ports that are loaded outside the loops along which they stay put
    loads_indices: bool = False  # an `index` comes from a tensor


class Launch(NamedTuple):
    name: str
    bytes_moved: int  # between global memory and the cores
    lane_operations: int  # each vector operation counts once for each element that it covers
    busy_cores: int
    cores: int


class Costs(NamedTuple):
    launches: list[Launch]
    least_bytes: int  # each element that the call needs is read once, and each that it changes written once
    elements: int  # of the input or output of which it touches most


class _Cut(NamedTuple):
    """A run, cut into tiles."""

    groups: frozenset[str]
    extent: int
    tile: int
    strides: Mapping[str, int]  # by port; the scheduler's own temporaries have none

    @property
    def trips(self) -> int:
        return math.ceil(self.extent / self.tile)


class _Touch(NamedTuple):
    port: str
    is_write: bool
    elements: int  # however often each is moved


def costs(call: Plan, steps: Sequence[Tiled]) -> Costs:
    launches: list[Launch] = []
    touched: dict[tuple[str, bool], Counter[str]] = {}  # by tensor and direction, the elements of each port
    for step in steps:
        launches += _copies(step)
        for stage in step.program.stages:
            counter = _StageCounter(step, stage)
            launch = counter.launch()
            if step.joins_last_launch and stage is step.program.stages[0]:
                launch = _joined(launches.pop(), launch)
            launches.append(launch)
            for port, is_write, elements in counter.touches:
                if (tensor := step.plan.ports[port].tensor) in call.tensors:
                    by_port = touched.setdefault((str(tensor), is_write), Counter())
                    by_port[port] = max(by_port[port], elements)
    needed = [
        (min(by_port.total(), math.prod(call.tensors[tensor].shape)), ITEMSIZE[call.tensors[tensor].dtype])
        for (tensor, _), by_port in touched.items()
    ]
    least = sum(elements * itemsize for elements, itemsize in needed)
    return Costs(launches, least, max((elements for elements, _ in needed), default=0))


def _joined(first: Launch, second: Launch) -> Launch:
    return Launch(
        f"{first.name} + {second.name}",
        first.bytes_moved + second.bytes_moved,
        first.lane_operations + second.lane_operations,
        max(first.busy_cores, second.busy_cores),
        first.cores,
    )


def _copies(step: Tiled) -> Iterator[Launch]:
    plan = step.plan
    for name in step.copied:
        port = plan.ports[name]
        elements = math.prod(plan.extents[axis] for axis, stride in port.strides.items() if stride)
        size = ITEMSIZE[plan.tensors[str(port.tensor)].dtype]
        yield Launch(f"copy of {name}", 2 * elements * size, 0, step.cores, step.cores)


def _cuts(step: Tiled, stage: Stage) -> Iterator[_Cut]:
    plan, held = step.plan, {group.name for group in stage.held}
    tiles = dict(step.tiles)
    for group in plan.groups:
        if not any(group in groups for groups in tiles):
            tiles[(group,)] = plan.extent_of(group) if group in held else 1
    for groups, left in tiles.items():
        for run in reversed(collapse(plan, groups)):
            tile = max(min(left, run.extent), 1)
            left //= tile
            yield _Cut(frozenset(groups), run.extent, tile, run.strides)
    for own in stage.graph.space.groups:
        if own.name not in plan.groups:
            # Split's two groups: the shares, and their partial results.
            yield _Cut(frozenset([own.name]), step.shares, step.shares if own.reduced else 1, {})


class _StageCounter:
    def __init__(self, step: Tiled, stage: Stage) -> None:
        self.step, self.stage, self.plan = step, stage, step.plan
        self.cuts = list(_cuts(step, stage))
        self.bytes_moved = self.lane_operations = 0
        self.touches: list[_Touch] = []
        self.reloads: dict[
            str, int
        ] = {}  # by port whose tiles are kept: the elements that are yet to be moved
        self.moving: dict[Node, frozenset[int]] = {}  # the positions of the cuts along which each varies
        for node in stage.graph.nodes:
            self.moving[node] = self._moving(node)

    def launch(self) -> Launch:
        grid = self._cuts_of(group.name for group in self.stage.grid)
        tiles = self._trips(grid)
        busy = min(tiles, self.step.cores)
        if self.step.in_stretches and tiles:
            busy = math.ceil(tiles / math.ceil(tiles / self.step.cores))
        self.reloads = self._reloads(grid, busy)
        self._count(self.stage.prologue, frozenset(), busy)
        self._count(self.stage.body, grid, 1)
        name = " ".join(dict.fromkeys([self.step.program.name, self.stage.name]))
        return Launch(name, self.bytes_moved, self.lane_operations, busy, self.step.cores)

    def _reloads(self, grid: frozenset[int], busy: int) -> dict[str, int]:
        """If all that a tile of the grid loads is kept, it is loaded once; and a weight once on each core."""
        loads = [each.node for each in flattened(self.stage.body) if isinstance(each, Let)]
        moving = {node.value: self.moving[node] for node in loads if node.op == "load" and not node.args}
        if sum(self._trips(own - grid) for own in moving.values()) > self.step.kept_tiles:
            return {}
        return {
            port: self._elements(own) * (self._trips(grid - own) if self._trips(own & grid) > 1 else busy)
            for port, own in moving.items()
        }

    def _count(self, statements: Iterable[Statement], loops: frozenset[int], repeats: int) -> None:
        def times(moving: frozenset[int]) -> int:
            """What stays put along a loop is done again in each of its trips."""
            still, shared = loops - moving, self.stage.shared
            if shared and shared in self.stage.held and moving & self._cuts_of([shared.name]):
                still -= self._cuts_of([self.stage.grid[-1].name])  # each share holds its own part of the row
            return repeats * self._elements(moving) * self._trips(still)

        for statement in statements:
            match statement:
                case Loop(group, body) if not statement.rare_gate:
                    inside = loops | self._cuts_of([group.name])
                    if group == self.stage.shared:  # between them, the shares take each trip once
                        inside -= self._cuts_of([self.stage.grid[-1].name])
                    self._count(body, inside, repeats)
                case Let(node) if node.op == "load":
                    moving = self.moving[node]
                    is_hoisted = node.value in self.step.hoisted
                    count = repeats * self._elements(moving) if is_hoisted else times(moving)
                    self._move(node.value, node, moving, count, is_write=False)
                case Let(node) if node.op == "index" and self.step.loads_indices:
                    self.bytes_moved += times(self.moving[node]) * ITEMSIZE[node.dtype]
                case Store(port, node, subscript, _, adds):
                    moving = self._along_port(port, self.stage.graph.space.axes_of(port))
                    moving |= self.moving[subscript] if subscript else frozenset()
                    self._move(port, node, moving, times(moving), is_write=True)
                    if adds:
                        self._move(port, node, moving, times(moving), is_write=False)
                case Let(node) | Fold(node) | Scan(node) if node.op not in (*LEAVES, "dot"):
                    if moving := frozenset().union(*(self.moving[arg] for arg in node.args)):
                        self.lane_operations += times(moving)

    def _move(self, port: str, node: Node, moving: frozenset[int], count: int, is_write: bool) -> None:
        dtype = node.dtype
        if port in self.plan.ports:
            tensor = str(self.plan.ports[port].tensor)
            if tensor in self.plan.constants or port in self.step.at_hand:
                return
            dtype = self.plan.tensors[tensor].dtype
            self.touches.append(_Touch(port, is_write, self._elements(moving)))
        if port in self.reloads and not is_write:
            self.bytes_moved += self.reloads[port] * ITEMSIZE[dtype]
            self.reloads[port] = 0
        else:
            self.bytes_moved += count * ITEMSIZE[dtype]
        readers = [each for each in self.stage.graph.nodes if node in each.args]
        if dtype != node.dtype and (is_write or any(each.op != "dot" for each in readers)):
            self.lane_operations += count  # the conversion

    def _moving(self, node: Node) -> frozenset[int]:
        of_args = frozenset().union(*(self.moving[arg] for arg in node.args))
        if node.op in ("load", "index"):
            return self._along_port(node.value, node.along) | of_args
        if node.op == "carried":
            return self._along_axes(node.along)
        return of_args - self._along_axes(node.over)

    def _along_port(self, port: str, axes: frozenset[str]) -> frozenset[int]:
        if port not in self.plan.ports:
            return self._along_axes(axes)
        return frozenset(k for k, cut in enumerate(self.cuts) if cut.strides.get(port))

    def _along_axes(self, axes: frozenset[str]) -> frozenset[int]:
        return self._cuts_of(group.name for group in self.stage.graph.space.spanning(axes))

    def _cuts_of(self, groups: Iterable[str]) -> frozenset[int]:
        wanted = set(groups)
        return frozenset(k for k, cut in enumerate(self.cuts) if cut.groups & wanted)

    def _trips(self, cuts: Iterable[int]) -> int:
        return math.prod(self.cuts[k].trips for k in cuts)

    def _elements(self, moving: Iterable[int]) -> int:
        return math.prod(self.cuts[k].extent for k in moving)
