"""The one walk over a stage. It owns order, names and the comments, which quote the formula."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from opreg.emit.names import Names
from opreg.ir import LEAVES, Graph, Node
from opreg.ir.nouns import noun_for
from opreg.ir.syntax import parse
from opreg.op import Op
from opreg.runtime.dispatch import Group
from opreg.schedule import Carry, Finish, Fold, Let, Loop, Scan, Stage, Start, Statement, Store

Line = TypeVar("Line")  # text, or a backend's own instructions

_Plain = Let | Start | Fold | Finish | Scan | Carry | Store


class Quotes:
    """A formula's lines. One that computes nothing, such as `a, b = unbind(x)`, goes with the next."""

    def __init__(self, semantics: str | None = None, *graphs: Graph) -> None:
        """`graphs` are the whole op's, not one stage's."""
        self.by_line: dict[str, list[str]] = {}
        self.closing: list[str] = []  # after the last line that computes anything
        working = {node.line for graph in graphs for node in graph.nodes}
        for line in map(ast.unparse, parse(semantics or "")):
            self.closing.append(line)
            if line in working:
                self.by_line[line], self.closing = self.closing, []


def quotes_for_step(op: Op, graph: Graph) -> Quotes:
    """A line that another step computes is quoted there."""
    wholes = [variant.graph for variant in op.variants] if op.signature.steps else [graph]
    return Quotes(op.spec.semantics, *wholes)


class Walker(ABC, Generic[Line]):
    """Writes one stage. A backend says how to write each statement, and `walk` gives the lines.

    `grid` and `loop` call `block` for their bodies, so that they can first set up masks or views.
    """

    def __init__(self, stage: Stage, quotes: Quotes, names: Names) -> None:
        self.stage, self.quotes, self.names = stage, quotes, names
        self.open_loops: list[Group] = []  # around the statement that is being written, outermost first
        self._quoted = ""
        self._closing = quotes.closing
        self._remarked: set[str] = set()
        # Inputs choose their names first, then outputs and the other values, so that they stay as written.
        stored = set(stage.graph.stores.values())
        for node in sorted(
            stage.graph.nodes, key=lambda node: (bool(node.args), bool(node.args) and node not in stored)
        ):
            if node.name and node.op != "const":
                self.name(node)

    def walk(self) -> list[Line]:
        return [*self.block(self.stage.prologue), *self.grid()]

    def block(self, statements: Sequence[Statement]) -> list[Line]:
        lines: list[Line] = []
        for statement in statements:
            if isinstance(statement, Loop):
                self.open_loops.append(statement.group)
                lines += self.loop(statement)
                self.open_loops.pop()
            elif written := self._statement(statement):
                lines += map(self.comment, self._remark_before(statement) or self._quotes_before(statement))
                lines += written
        return lines

    def name(self, node: Node) -> str:
        """A leaf goes by its port or scalar, so `names` may have been given it beforehand."""
        if node.op in LEAVES and not node.args:
            return self.names.of(node.value, node.value)
        if node.op == "load":
            return self.names.of(node, node.name or node.value)
        return self.names.of(node, noun_for(node, self.stage.graph))

    def accumulator(self, reduction: Node) -> str:
        return self.names.of(("accumulator", reduction), f"running_{noun_for(reduction, self.stage.graph)}")

    @abstractmethod
    def comment(self, text: str) -> Line: ...

    def grid(self) -> list[Line]:
        """The stage's body, in whatever loop takes a core through its tiles of the grid."""
        return self.block(self.stage.body)

    @abstractmethod
    def load(self, let: Let) -> list[Line]:
        """Give the node's name its value. It is an `index`, a `scalar`, or a `load` with any subscripts."""

    @abstractmethod
    def compute(self, node: Node) -> list[Line]:
        """A function, a cast, or a reduction or a scan of a held row."""

    @abstractmethod
    def store(self, store: Store) -> list[Line]: ...

    # A walker of held stages alone needs none of these.

    def loop(self, loop: Loop) -> list[Line]:
        raise NotImplementedError

    def start(self, reduction: Node) -> list[Line]:
        raise NotImplementedError

    def fold(self, reduction: Node) -> list[Line]:
        raise NotImplementedError

    def finish(self, reduction: Node) -> list[Line]:
        raise NotImplementedError

    def scan(self, node: Node) -> list[Line]:
        raise NotImplementedError

    def start_carried(self, leaf: Node) -> list[Line]:
        raise NotImplementedError

    def carry(self, carry: Carry) -> list[Line]:
        raise NotImplementedError

    def _statement(self, statement: _Plain) -> list[Line]:
        match statement:
            case Let(node) if node.op in LEAVES:
                return self.load(statement)
            case Let(node):
                return self.compute(node)
            case Start(node) if node.op == "carried":
                return self.start_carried(node)
            case Scan(node):
                return self.scan(node)
            case Carry():
                return self.carry(statement)
            case Start(node):
                return self.start(node)
            case Fold(node):
                return self.fold(node)
            case Finish(node):
                return self.finish(node)
        return self.store(statement)

    def _remark_before(self, statement: _Plain) -> list[str]:
        """A definition's comment stands once in a stage, where its value is first complete."""
        remark = statement.node.remark
        if not remark or remark in self._remarked or not isinstance(statement, Let | Finish):
            return []
        self._remarked.add(remark)
        return remark.split("\n")

    def _quotes_before(self, statement: _Plain) -> list[str]:
        """A line is quoted when the code turns to it. An accumulator's start is not yet that."""
        quotes: list[str] = []
        is_named_result = isinstance(statement, Store) and statement.node.name is not None
        line = statement.node.line
        if line and line != self._quoted and not is_named_result and not isinstance(statement, Start):
            self._quoted = line
            quotes += self.quotes.by_line.get(line, [])
        if isinstance(statement, Store):
            quotes, self._closing = quotes + self._closing, []
        return quotes
