"""A formula on views.

A value has the view's extent along the axes that it varies along, and one element along the others.
"""

import keyword
from typing import NamedTuple

from opreg.emit import Names
from opreg.emit.forms import Form, Text, literal_text
from opreg.emit.infix import InfixWalker
from opreg.emit.walker import Quotes
from opreg.ir import Node
from opreg.schedule import Let, Stage, Store
from opreg_pypto import spelling
from opreg_pypto.target import HELPERS

RESERVED = ("functions", "math", "pypto", "tiles", "view", "tile", "offsets", "valid", *keyword.kwlist)


class Cut(NamedTuple):
    """How a kernel spells the stretch of one axis that a view covers."""

    position: int
    extent: str
    view: str
    offsets: str
    valid: str


Cuts = frozenset[Cut]


class FormulaWalker(InfixWalker):
    """Computes on views, and expands operands where PyPTO does not broadcast them."""

    def __init__(self, stage: Stage, quotes: Quotes) -> None:
        super().__init__(stage, quotes, Names(RESERVED))
        self.cuts: dict[Node, Cuts] = {}

    def listed(self, cuts: Cuts, field: str) -> str:
        """A value's `view`, `offsets` or `valid`, for each axis."""
        raise NotImplementedError

    def form(self, node: Node) -> Form:
        if node.op in HELPERS:
            operands = ", ".join(f"{{{k}}}" for k in range(len(node.args)))
            return Form(f"functions.{node.op}({operands}, {self.listed(self.cuts[node], 'valid')})")
        return spelling.form(node)

    def literal(self, node: Node) -> str:
        return spelling.number(node.value, node.dtype)

    def expression(self, node: Node) -> Text:
        self.cuts[node] = Cuts().union(*(self.cuts.get(arg, ()) for arg in node.args))
        return super().expression(node)

    def operands(self, node: Node) -> list[Text]:
        cuts, texts = self.cuts[node], []
        may_lack = node.op in spelling.BROADCASTING and cuts in map(self.cuts.get, node.args)
        for position, operand in enumerate(node.args):
            lacking = cuts - self.cuts.get(operand, Cuts())
            if spelling.takes_number(node, position):
                texts.append(literal_text(self.literal(operand)))
            elif may_lack and lacking and operand.op != "const":
                texts.append(self.expanded(operand, cuts - {max(lacking)}))
            else:
                texts.append(self.expanded(operand, cuts))
        return texts

    def expanded(self, node: Node, cuts: Cuts) -> Text:
        view, valid = self.listed(cuts, "view"), self.listed(cuts, "valid")
        if node.op == "const":
            return Text(spelling.full(node, view, valid))
        own = self.cuts[node]
        if own == cuts:
            return self.text(node)
        if len(cuts - own) == 1:
            return Text(f"pypto.expand_clone({self.value(node)}, {view}, valid_shape={valid})")
        return Text(f"tiles.expand({self.value(node)}, {self.listed(own, 'valid')}, {view}, {valid})")


class FunctionWalker(FormulaWalker):
    """A library function. Its operands have one shape, and `valid` says how much of it exists."""

    def listed(self, cuts: Cuts, field: str) -> str:
        return f"{self.name(self.stage.graph.leaves('load')[0])}.shape" if field == "view" else field

    def load(self, let: Let) -> list[str]:
        self.cuts[let.node] = Cuts()
        return []

    def store(self, store: Store) -> list[str]:
        return [f"return {self.expanded(store.node, Cuts()).code}"]
