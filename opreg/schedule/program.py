"""The loop IR: loops over tiles, with no pointers, masks or tile sizes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from opreg.ir import Graph, Node
from opreg.runtime.dispatch import Group
from opreg.schedule.gates import Gate


@dataclass(frozen=True)
class Let:
    """Load or compute a value. In a stage that holds the row, that may be a reduction."""

    node: Node
    gate: Gate | None = None  # for a load: a tile that lies wholly outside need not be read


@dataclass(frozen=True)
class Start:
    """Set a reduction's accumulator to its identity."""

    node: Node


@dataclass(frozen=True)
class Fold:
    """Take this trip's tile of the reduction's operand into its accumulator."""

    node: Node


@dataclass(frozen=True)
class Finish:
    """Turn the accumulator into the reduction's value."""

    node: Node


@dataclass(frozen=True)
class Store:
    port: str
    node: Node


@dataclass(frozen=True)
class Loop:
    """One trip for each tile of a group."""

    group: Group
    body: tuple["Statement", ...]

    @property
    def reductions(self) -> tuple[Node, ...]:
        return tuple(statement.node for statement in self.body if isinstance(statement, Fold))


Statement = Let | Start | Fold | Finish | Store | Loop


@dataclass(frozen=True)
class Stage:
    """One launch: `prologue` once on each core, and then `body` for each tile of the grid, in any order.

    A block stores only after all its loads, and a row's own results are stored after the row. So an
    output may be an input.
    """

    name: str
    graph: Graph
    grid: tuple[Group, ...]
    prologue: tuple[Statement, ...]
    body: tuple[Statement, ...]
    held: tuple[Group, ...] = ()  # one tile covers each of these whole, so no loop does
    shared: Group | None = None  # a loop over it covers only one share; the grid's last group counts those

    @property
    def ports(self) -> Mapping[str, tuple[Group, ...]]:
        """What it reads and then what it writes, each with the groups along which it has a stride."""
        space = self.graph.space
        read = [*self.graph.leaves("load"), *self.graph.leaves("index")]
        ports = {node.value: space.spanning(node.along) for node in read}
        return ports | {port: space.spanning(space.axes_of(port)) for port in self.graph.stores}

    def without_prologue(self) -> "Stage":
        """For a target that cannot keep values from one tile of the grid to the next."""
        return replace(self, prologue=(), body=self.prologue + self.body)


@dataclass(frozen=True)
class Temporary:
    """A tensor between stages, with a reduction's result for each share of each row."""

    port: str
    reduction: Node


@dataclass(frozen=True)
class Program:
    """One way to compute an op. Each stage ends before the next begins."""

    name: str  # held, streamed or split
    stages: tuple[Stage, ...]
    temporaries: tuple[Temporary, ...] = ()

    def __str__(self) -> str:
        return "\n".join(line for stage in self.stages for line in _outline(stage))


def flattened(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Each statement, with a loop's body after the loop."""
    for statement in statements:
        yield statement
        if isinstance(statement, Loop):
            yield from flattened(statement.body)


def reads(statement: Statement) -> tuple[Node, ...]:
    """The values that a statement itself uses."""
    match statement:
        case Let(_, Gate(condition)):
            return (condition,)
        case Let(node) | Fold(node):
            return node.args
        case Store(_, node):
            return (node,)
    return ()


def _outline(stage: Stage) -> Iterator[str]:
    """The loops, loads, reductions and stores, without the arithmetic between them."""
    holding = "".join(f", holding {group.name}" for group in stage.held)
    yield from _outline_block(stage, stage.prologue, "")
    yield f"for each tile of {', '.join(group.name for group in stage.grid)}{holding}:"
    yield from _outline_block(stage, stage.body, "  ")


def _outline_block(stage: Stage, statements: Iterable[Statement], indent: str) -> Iterator[str]:
    for statement in statements:
        match statement:
            case Loop(group, body):
                stretch = f"this share of {group.name}" if group == stage.shared else group.name
                yield f"{indent}for each tile of {stretch}:"
                yield from _outline_block(stage, body, indent + "  ")
            case Let(node) if node.op == "load":
                yield f"{indent}load {node.value}"
            case Let(node) | Fold(node) if node.reduces:
                yield f"{indent}{node.op}"
            case Store(port):
                yield f"{indent}store {port}"
