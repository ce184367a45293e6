"""A formula as it was written: one node for each call, whatever the dtypes are.

The front end expands definitions and settles dtypes as it goes. A trace does neither, so each function
keeps its own derivative, and the nodes can be printed as formula text again. Besides functions, `dot` and
the forms of `opreg.ir.indexing`, it has:

    convert         `cast`; its value is the dtype as the formula spells it, such as "T"
    index, size     their value is a tuple of axes
    const           its value is the literal, unrounded
"""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from opreg.dtypes import DType, compute_dtype
from opreg.functions import Function
from opreg.ir import Graph, Node
from opreg.ir.builder import Builder
from opreg.ir.frontend import Formula, Frontend
from opreg.ir.syntax import parse
from opreg.ir.values import Element, Value
from opreg.ir.wholes import Whole

# Their inner reductions are what a backward wants saved. `opreg.backward.reverse` knows them by their form.
_EXPANDED = ("softmax", "log_softmax")


class _Spelt(str):
    """A dtype that remembers the name by which the formula asked for it."""

    written: str


class Tracer(Builder):
    def __init__(self) -> None:
        super().__init__()
        self._elements: dict[Node, Element] = {}

    def finish(self, stores: Mapping[str, Node], carried: Mapping[str, Node] | None = None) -> Graph:
        """The nodes themselves, not copies, so that more can be built on them."""
        graph = Graph(tuple(self._nodes.values()), stores)
        return Graph(graph.needed_for(graph.roots), stores)

    def call(self, function: Function, args: Sequence[Element]) -> Element:
        args = [self._elements.get(a, a) if isinstance(a, Node) and a.op != "const" else a for a in args]
        is_literal = not any(isinstance(arg, Node | Whole) for arg in args)
        if is_literal or (function.name == "where" and self.lifted(args[0]).op == "const"):
            return super().call(function, args)
        dtype = self.common_dtype(function, args[function.conditions :])
        if dtype is None and function.result != "bool":
            return super().call(function, args)
        is_expanded = function.name in _EXPANDED or not (function.derivatives or function.result)
        if dtype == "float32" and is_expanded:
            arguments = dict(zip(function.parameters, args, strict=True))
            return self.run(function.floats or "", dtype, arguments)
        over = self.over if function.reduces else frozenset()
        order = self.reduced_axes if function.result == "int64" else None  # `argmax` counts in this order
        return self.node(
            function.name, function.result or dtype or "", [*map(self.lifted, args)], over, order
        )

    def node(
        self,
        op: str,
        dtype: DType,
        args: Sequence[Node],
        over: frozenset[str] = frozenset(),
        value: Any = None,
    ) -> Node:
        if op == "dot":  # unless the formula asks for a dtype, each variant has its own
            value = value.written if isinstance(value, _Spelt) else None
        return super().node(op, dtype, args, over, value)

    def leaf(self, op: str, dtype: DType, value: Any, along: frozenset[str] = frozenset()) -> Node:
        """Unnamed, so that the parts of an input take the names that the formula gives them."""
        return self._shared(Node(op, dtype, (), value, along))

    def const(self, value: float, dtype: DType) -> Node:
        literal = {"float32": float, "bool": bool}.get(dtype, int)(value)
        return self.leaf("const", dtype, literal)

    def coerce(self, value: Element, dtype: DType, may_wrap: bool = True) -> Node:
        if isinstance(value, Node) and value.dtype == dtype:
            return value
        return self.cast(value, dtype) if isinstance(value, Node | Whole) else self.const(value, dtype)

    def cast(self, value: Element, dtype: DType) -> Node:
        node, is_written = self.lifted(value), isinstance(dtype, _Spelt)
        if not is_written and dtype in ("int32", "int64") and isinstance(self.element(node), Whole):
            return node  # it takes the dtype that it meets
        written = dtype.written if isinstance(dtype, _Spelt) else dtype
        if node.dtype == written and node.op != "const" and (written == "float32" or not is_written):
            return node
        return self.node("convert", str(compute_dtype(dtype)), [node], value=written)

    def lifted(self, element: Element) -> Node:
        """A node for a literal or a whole too. `element` leads back."""
        if isinstance(element, Node):
            return element
        if not isinstance(element, Whole):
            return self.leaf("const", {bool: "bool", int: "int32"}.get(type(element), "float32"), element)
        node = self._of_whole(element)
        self._elements.setdefault(node, element)
        return node

    def element(self, node: Node) -> Element:
        return node.value if node.op == "const" else self._elements.get(node, node)

    def _of_whole(self, whole: Whole) -> Node:
        if whole.function:
            args = [*whole.conditions, *map(self.lifted, whole.operands)]
            return self.node(whole.function.name, "int32", args, whole.over)
        if isinstance(whole.expression, int):
            return self.lifted(whole.expression)
        kind, _, axes = str(whole.expression).partition("_")
        if kind in ("index", "size") and axes:
            return self.leaf(kind, "int32", self.wholes.products[axes], whole.along)
        return self.leaf("scalar", "int32", whole.expression)


class _Tracing(Frontend):
    builder: Tracer

    def dtype_named(self, name: str) -> DType:
        dtype = _Spelt(super().dtype_named(name))
        setters = {a.name: a.sets for a in self.signature.attrs if a.sets}
        dtype.written = setters.get(name) or (name if name in self.dtypes else str(dtype))
        return dtype

    def cast(self, value: Element, dtype: DType) -> Element:
        source = self.findings.loaded_from.get(value)
        if source and isinstance(dtype, _Spelt) and source.dtype == dtype.written:
            return value
        return self.builder.cast(value, dtype)

    def node_of(self, value: Value) -> Node | None:
        return self.builder.lifted(value) if isinstance(value, Node | Whole) else None


def outline(graph: Graph) -> tuple[Any, ...]:
    """What a trace says but for its dtypes. Variants that have one outline have one formula."""
    position = {node: k for k, node in enumerate(graph.nodes)}
    nodes = [
        (n.op, repr(n.value), n.over, n.at, n.dtype == "float32", *map(position.get, n.args))
        for n in position
    ]
    return *nodes, *map(position.get, graph.roots)


def trace(formula: Formula, dtypes: Mapping[str, DType], words: Mapping[str, str], tracer: Tracer) -> Graph:
    statements: Sequence[ast.stmt] = parse(formula.semantics)
    return _Tracing(formula, dtypes, words, tracer).translate(statements).graph
