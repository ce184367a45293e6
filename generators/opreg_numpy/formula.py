"""A graph as statements on whole arrays. It goes round the scheduler and the walker, and so checks both."""

from opreg.emit import Names
from opreg.emit.forms import LONGEST_OPERAND, Text, literal_text
from opreg.emit.walker import Quotes
from opreg.ir import LEAVES, Graph, Node
from opreg_numpy import spelling


def axes_key(node: Node) -> str:
    """Under this key the formula gets the positions of the axes that a reduction takes."""
    (axis,) = node.over
    return f"over {axis}"


def formula_lines(graph: Graph, quotes: Quotes, names: Names) -> list[str]:
    """`names` has each leaf, type variable and `axes_key` already."""
    texts: dict[Node, Text] = {}
    lines: list[str] = []
    quoted = ""
    for node in graph.nodes:
        if node.op == "const":
            texts[node] = literal_text(spelling.literal(node))
        elif node.op in LEAVES:
            texts[node] = Text(names[node.value])
        else:
            if node.line != quoted:
                quoted = node.line
                lines += [f"# {line}" for line in quotes.by_line.get(quoted, [])]
            texts[node] = value = _expression(node, [texts[arg] for arg in node.args], names)
            if node.name or graph.uses[node] > 1 or len(value.code) > LONGEST_OPERAND:
                texts[node] = Text(names.of(node, node.name))
                lines.append(f"{texts[node].code} = {value.code}")
    lines += [f"# {line}" for line in quotes.closing]
    return [*lines, f"return {', '.join(texts[node].code for node in graph.stores.values())}"]


def _expression(node: Node, operands: list[Text], names: Names) -> Text:
    def type_name(typed: Node) -> str:
        return names[typed.variable] if typed.variable else f'"{typed.dtype}"'

    # A literal takes the dtype of an array beside it. Where there is none, the last becomes one.
    values = node.args[1:] if node.op == "where" else node.args
    if all(value.op == "const" for value in values):
        operands[-1] = Text(f"np.array([{operands[-1].code}], {type_name(values[-1])})")
    if node.reduces:
        operands.append(Text(names[axes_key(node)]))
    return spelling.form(node).spell(node, operands, type_name(node))
