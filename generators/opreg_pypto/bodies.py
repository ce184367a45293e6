"""The statements of a program: what one view computes, or the sweeps along a row that takes several."""

import keyword
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opreg.emit import Names
from opreg.ir import LEAVES, Graph, Node
from opreg.schedule.passes import identity, schedule
from opreg_pypto import spelling
from opreg_pypto.target import HELPERS

RESERVED = {"functions", "math", "pypto", "row", "tile", "tiles", *keyword.kwlist}
LONGEST_NESTED = 60  # characters; a longer expression gets a name


def resident(graph: Graph) -> list[str]:
    """The body for a `tile` that holds whole rows."""
    block = _Block(graph, _Names(graph), {})
    block.store(graph.stores)
    return ["row = tile.row"] * block.uses_row + block.lines


def streamed(graph: Graph) -> list[str]:
    """The body for a `row` that is read once for each level of reductions, and once more to be stored."""
    names, lines = _Names(graph), []
    carried: dict[Node, str] = {}
    for level in schedule(graph).reducing:
        block = _Block(graph, names, carried)
        block.compute([node.args[0] for node in level.reductions])
        for node in level.reductions:
            total = names.of(node)
            lines.append(f"{total} = {spelling.full('row', identity(node), node.dtype)}")
            part = spelling.call(node.op, node, [block.operand(node.args[0], wide=True).text])
            combined = spelling.COMBINE[node.op].format(f"row.carried({total})", part)
            block.write(node.line, f"{total}[:] = {combined}")
        lines += _loop("for tile in row.sweep():", block.lines)
        carried |= {node: f"row.carried({names.of(node)})" for node in level.reductions}
    for head, wide in (("for tile in row.sweep():", True), ("for _ in row.finish():", False)):
        if stores := {port: node for port, node in graph.stores.items() if graph.per_element(node) == wide}:
            block = _Block(graph, names, carried)
            block.store(stores)
            lines += _loop(head, block.lines)
    return lines


def helper(graph: Graph) -> list[str]:
    """The body of a library function, whose graph loads its parameters."""
    block = _Block(graph, _Names(graph), {node: node.value for node in graph.leaves("load")})
    (result,) = graph.stores.values()
    block.compute([result])
    return [*block.lines, f"return {block.operand(result, wide=True).text}"]


def _loop(head: str, body: list[str]) -> list[str]:
    return [head, *(f"    {line}" for line in body)]


class _Names:
    """One identifier for each node. Inputs choose first, then the formula's other names."""

    def __init__(self, graph: Graph) -> None:
        self._names = Names(RESERVED)
        for node in sorted((node for node in graph.nodes if node.name), key=lambda node: bool(node.args)):
            self.of(node)

    def of(self, node: Node) -> str:
        return self._names.of(node, node.name or (f"row_{node.op}" if node.reduces else None))


class _Code(NamedTuple):
    text: str
    binds: int = spelling.ATOM

    def within(self, binds: int) -> str:
        return self.text if self.binds >= binds else f"({self.text})"


class _Block:
    """The statements of one loop body. A value has the shape of `tile`, or of `row` if it has one per row."""

    def __init__(self, graph: Graph, names: _Names, known: Mapping[Node, str]) -> None:
        self.graph, self.names = graph, names
        self.code = {node: _Code(text) for node, text in known.items()}
        self.lines: list[str] = []
        self.uses_row = False

    def store(self, stores: Mapping[str, Node]) -> None:
        self.compute(list(stores.values()))
        for port, node in stores.items():
            wide = self._is_wide(node)
            self.write(node.line, f'{self._tile(wide)}.store("{port}", {self.operand(node, wide).text})')

    def compute(self, roots: Sequence[Node]) -> None:
        uses, steps = Counter(roots), {}
        for node in reversed(self.graph.nodes):
            if uses[node] and node not in self.code and node.op != "const":
                steps[node] = spelling.select(node)
                uses.update(steps[node].operands)
        for node, step in reversed(steps.items()):
            code = self._expression(node, step)
            if node.name or uses[node] > 1 or (len(code.text) > LONGEST_NESTED and node not in roots):
                self.write(node.line, f"{self.names.of(node)} = {code.text}")
                code = _Code(self.names.of(node))
            self.code[node] = code

    def write(self, formula: str, statement: str) -> None:
        if formula and f"# {formula}" not in self.lines:
            self.lines.append(f"# {formula}")
        self.lines.append(statement)

    def operand(self, node: Node, wide: bool) -> _Code:
        if node.op == "const":
            return _Code(spelling.full(self._tile(wide), node.value, node.dtype))
        if wide and not self._is_wide(node):
            return _Code(f"tile.spread({self.code[node].text})")
        return self.code[node]

    def _expression(self, node: Node, step: spelling.Step) -> _Code:
        wide = node.reduces or self._is_wide(node)
        if node.op in LEAVES:
            return _Code(f'{self._tile(wide)}.load("{node.value}")')
        operands = [
            _Code(spelling.number(operand.value, operand.dtype))
            if spelling.takes_number(step, position)
            else self.operand(operand, wide)
            for position, operand in enumerate(step.operands)
        ]
        texts = [operand.text for operand in operands]
        if step.op in spelling.INFIX:
            symbol, binds = spelling.INFIX[step.op]
            return _Code(f"{operands[0].within(binds)} {symbol} {operands[1].within(binds + 1)}", binds)
        if step.op == "neg":
            return _Code(f"-{operands[0].within(spelling.ATOM)}", spelling.PREFIX)
        if step.op == "prelu":
            return _Code(f'{self._tile(wide)}.prelu({texts[0]}, "{step.port}")')
        if step.op in HELPERS:
            return _Code(f"functions.{step.op}({self._tile(wide)}, {', '.join(texts)})")
        return _Code(spelling.call(step.op, node, texts))

    def _is_wide(self, node: Node) -> bool:
        return self.graph.reduced is None or self.graph.per_element(node)

    def _tile(self, wide: bool) -> str:
        self.uses_row |= not wide
        return "tile" if wide else "row"
