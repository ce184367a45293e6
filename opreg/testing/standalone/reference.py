"""A formula as a short NumPy function in float64. It follows the spec as written, not as lowered."""

import keyword
import re

import numpy as np

from opreg.dtypes import HALVES, kind_of
from opreg.emit import Names
from opreg.emit.forms import (
    ARITHMETIC,
    BITWISE,
    COMPARISONS,
    LONGEST_OPERAND,
    Binding,
    Form,
    Text,
    call,
    infix,
    literal_text,
    prefix,
)
from opreg.emit.spelling import numpy_literal, python_expression, python_literal
from opreg.errors import Unsupported
from opreg.functions import FUNCTIONS
from opreg.ir import LEAVES, Graph, Node
from opreg.ir.nouns import noun_for
from opreg.op import Op, Variant
from opreg.runtime.dispatch import REST
from opreg.testing.standalone.axes import Axes
from opreg.testing.standalone.stepped_axes import EXTENTS, SteppedAxes

_RESERVED = {*keyword.kwlist, "np", "math", "rounded", "float", "abs", "min", "max"}
_ATOM = (Binding.ATOM,)
_FORMS = {
    **ARITHMETIC,
    **COMPARISONS,
    **BITWISE,
    "bitwise_not": prefix("~"),
    "div": infix("/", Binding.PRODUCT),
    "where": call("np.where", 3),
    "pow": call("np.power", 2),
    "rsqrt": Form("1 / np.sqrt({0})", Binding.PRODUCT),
    "erf": call("np.vectorize(math.erf, [float])", 1),
    "erfc": call("np.vectorize(math.erfc, [float])", 1),
    "quotient": Form("({0} - np.fmod({0}, {1})) // {1}", Binding.PRODUCT, _ATOM * 2),
}
_INTEGER_POWER = Form(
    "np.where(({1} < 0) & (np.abs({0}) != 1), 0, np.power({0}, np.where({1} < 0, {1} & 1, {1})))",
    needs=_ATOM * 2,
)
_REDUCTIONS = {"sum": "np.sum", "amax": "np.max", "amin": "np.min"}


def parameters(op: Op) -> list[str]:
    attrs = [a.name if a.required else f"{a.name}={python_literal(a.default)}" for a in op.signature.attrs]
    if op.signature.steps:
        attrs.append(EXTENTS)
    return [*op.spec.inputs, "*", *attrs] if attrs else list(op.spec.inputs)


def body(op: Op, variant: Variant) -> list[str]:
    """Statements that return each output by name, in any shape that has its elements in order."""
    if taken := {"np", "math", "rounded"} & set(op.signature.parameters):
        raise Unsupported(f"the exported test needs the name `{min(taken)}`; rename it in the spec")
    graph = variant.graph
    names = Names(_RESERVED - set(op.signature.parameters))
    for name in op.signature.parameters:
        names.of(name, name)
    signature = op.signature.with_words(variant.words)
    axes = SteppedAxes(signature, names) if signature.steps else Axes(signature, names)
    texts: dict[Node, Text] = {}
    lines: list[str] = []
    for node in graph.nodes:
        if node.op in LEAVES:
            texts[node] = _leaf(op, node, axes)
            continue
        texts[node] = value = _expression(node, [texts[arg] for arg in node.args], axes)
        if node.name or graph.uses[node] > 1 or len(value.code) > LONGEST_OPERAND:
            texts[node] = Text(names.of(node, noun_for(node, graph)))
            lines.append(f"{texts[node].code} = {value.code}")
    results = []
    for output in signature.outputs:
        stored = [graph.stores[port] for port in output.ports]
        result = axes.output(output, [(texts[node].code, _surely_along(op, graph, node)) for node in stored])
        results.append(f'"{output.name}": {result}')
    return _without_unused_sizes([*axes.lines(), *lines, f"return {{{', '.join(results)}}}"])


def _surely_along(op: Op, graph: Graph, node: Node) -> frozenset[str]:
    """Without `...` if an input that the value does not read may be the one that sets its shape."""
    ports = {each.value for each in graph.needed_for([node]) if each.op == "load"}
    with_rest = [operand for operand in op.signature.inputs if REST in operand.axes]
    read = [operand for operand in with_rest if ports.intersection(operand.ports)]
    is_whole = any(dim.is_rest and not dim.broadcasts for operand in read for dim in operand.shape)
    return node.along if is_whole or len(read) == len(with_rest) else node.along - {REST}


def _without_unused_sizes(lines: list[str]) -> list[str]:
    """A gather's node has the size of its axis, which NumPy takes from the array."""
    text = "\n".join(lines)
    unused = [
        name for name in re.findall(r"(?m)^(size_\w+) = ", text) if len(re.findall(rf"\b{name}\b", text)) == 1
    ]
    return [line for line in lines if line.partition(" = ")[0] not in unused]


def _leaf(op: Op, node: Node, axes: Axes | SteppedAxes) -> Text:
    if node.op == "const":
        return literal_text(_literal(node))
    if node.op == "load":
        return Text(axes.port(node.value))
    if node.op == "index":
        return Text(axes.index(node.value.removeprefix("index_")))
    for attribute in op.signature.attrs:
        if attribute.name != node.value:
            continue
        if attribute.may_be_none:
            stand_in = "np.nan" if attribute.type == "float" else attribute.for_none
            return Text(axes.define(node.value, f"{stand_in} if {node.value} is None else {node.value}"))
        return Text(f"np.bool_({node.value})" if node.dtype == "bool" else node.value)  # ~True is -2
    for derived in op.signature.derived:
        if derived.name == node.value:
            for axis in op.signature.sized:
                axes.define(f"size_{axis}", axes.size(axis))
            return Text(axes.define(derived.name, python_expression(derived.expression)))
    return Text(axes.size(node.value.partition("_")[2]))


def _literal(node: Node) -> str:
    return f"np.{node.value}_" if node.dtype == "bool" else numpy_literal(node)


def _expression(node: Node, operands: list[Text], axes: Axes | SteppedAxes) -> Text:
    if node.op == "cast":
        if node.args[0].dtype in HALVES:  # the second half of a forced rounding
            return operands[0]
        return Text(f'rounded({operands[0].code}, "{node.dtype}")')
    if isinstance(axes, SteppedAxes) and (node.at or node.op == "dot"):
        return axes.form(node, [operand.code for operand in operands])
    if node.reduces:
        return Text(f"{_REDUCTIONS[node.op]}({operands[0].code}, {axes.reduced(node.over)}, keepdims=True)")
    return _form(node).spell(node, operands, node.dtype)


def _form(node: Node) -> Form:
    kind = kind_of(node.operand_dtype)
    if (node.op, kind) == ("pow", "integer"):
        return _INTEGER_POWER
    if node.op == "div" and not node.along:  # Python's own floats would raise for a zero
        return call("np.divide", 2)
    if node.op in _FORMS:
        return _FORMS[node.op]
    value = FUNCTIONS[node.op].value(kind)
    if not isinstance(value, np.ufunc):
        raise Unsupported(f"an exported test has no NumPy spelling for {node.op}")
    return call(f"np.{value.__name__}".replace("absolute", "abs"), len(node.args))
