"""The walker for a language with infix operators. A backend gives it a table of forms."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from opreg.emit.forms import LONGEST_OPERAND, Binding, Form, Text, literal_text
from opreg.emit.names import Names
from opreg.emit.walker import Quotes, Walker
from opreg.ir import LEAVES, Node
from opreg.schedule import Carry, Finish, Let, Loop, Stage, Statement, flattened
from opreg.schedule.program import reads


class InfixWalker(Walker[str]):
    """A value gets a variable if the formula names it, if it is long, or if it is read twice or in a later
    block. The others are written where they are read."""

    comment_mark: ClassVar[str] = "#"

    def __init__(self, stage: Stage, quotes: Quotes, names: Names) -> None:
        super().__init__(stage, quotes, names)
        self._read_once: set[Node] = set()
        self._inlined: dict[Node, Text] = {}

    @abstractmethod
    def form(self, node: Node) -> Form: ...

    @abstractmethod
    def literal(self, node: Node) -> str: ...

    def type_name(self, node: Node) -> str:
        """What `{type}` stands for."""
        return node.variable or node.dtype

    def assign(self, node: Node, name: str, value: str) -> str:
        return f"{name} = {value}"

    def comment(self, text: str) -> str:
        return f"{self.comment_mark} {text}"

    def block(self, statements: Sequence[Statement]) -> list[str]:
        later = self.stage.body if statements is self.stage.prologue else ()
        outer, self._read_once = self._read_once, _read_once(statements, later)
        lines = super().block(statements)
        self._read_once = outer
        return lines

    def compute(self, node: Node) -> list[str]:
        return self.define(node, self.expression(node))

    def expression(self, node: Node) -> Text:
        return self.form(node).spell(node, self.operands(node), self.type_name(node))

    def operands(self, node: Node) -> list[Text]:
        """A backend overrides this where a bare literal will not do."""
        return [self.text(arg) for arg in node.args]

    def define(self, node: Node, value: Text) -> list[str]:
        """Make `text(node)` stand for `value`, through a variable or not."""
        if node in self._read_once and not node.name and len(value.code) <= LONGEST_OPERAND:
            self._inlined[node] = value
            return []
        self._inlined.pop(node, None)
        return [self.assign(node, self.name(node), value.code)]

    def text(self, node: Node) -> Text:
        if node.op == "const":
            return literal_text(self.literal(node))
        return self._inlined.get(node) or Text(self.name(node))

    def value(self, node: Node, need: Binding = Binding.CHOICE) -> str:
        return self.text(node).within(need)


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def _read_once(statements: Sequence[Statement], later: Sequence[Statement]) -> set[Node]:
    """The computed values that this block reads once, and no loop in it or after it. A load is never one:
    it must happen before the block's stores."""
    here = Counter(node for statement in statements for node in reads(statement))
    inner = [*later, *(statement for statement in statements if isinstance(statement, Loop))]
    elsewhere = {node for statement in flattened(inner) for node in reads(statement)}
    elsewhere |= {statement.node for statement in statements if isinstance(statement, Carry)}
    defined = [statement.node for statement in statements if isinstance(statement, Let | Finish)]
    return {node for node in defined if node.op not in LEAVES and here[node] == 1 and node not in elsewhere}
