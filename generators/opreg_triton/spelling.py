"""Spell a lowered graph's nodes as Triton statements.

The text leaves its dtypes open, so that variants whose text agrees can share a kernel.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opreg.dtypes import HALVES, INTEGER_RANGES, DType, compute_dtype
from opreg.emit import Names, float32_digits
from opreg.ir import LEAVES, Graph, Node
from opreg_triton.target import CARRIERS, HANDWRITTEN, HELPERS

LONGEST_EXPRESSION = 72

_COMPARISON, _UNARY, _ATOM = 0, 7, 8
_OPERATORS = {
    "eq": ("==", _COMPARISON), "lt": ("<", _COMPARISON), "le": ("<=", _COMPARISON),
    "bitwise_or": ("|", 1), "bitwise_xor": ("^", 2), "bitwise_and": ("&", 3),
    "shift_left": ("<<", 4), "shift_right": (">>", 4),
    "add": ("+", 5), "sub": ("-", 5), "mul": ("*", 6), "div": ("/", 6),
}  # fmt: skip
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">="}


class OpenDtype(NamedTuple):
    """A place in the text for a dtype. Unless it `is_exact`, any that is computed in the same one will do."""

    dtype: DType
    is_exact: bool = False

    def admits(self, dtype: DType) -> bool:
        return dtype == self.dtype if self.is_exact else computed_in(dtype) == computed_in(self.dtype)


class _Text(NamedTuple):
    text: str
    precedence: int = _ATOM

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def computed_in(dtype: DType) -> DType:
    return CARRIERS.get(dtype, compute_dtype(dtype))


def triton_dtype(dtype: DType) -> str:
    return "tl.int1" if dtype == "bool" else f"tl.{dtype}"


def without_implied_casts(graph: Graph, stored_as: Mapping[str, DType]) -> Graph:
    """A store converts to its tensor's dtype and a reduction to its own, so neither needs a cast."""

    def source(node: Node, dtype: DType) -> Node:
        while _converts_to(node) in (dtype, computed_in(dtype)):
            node = node.args[0]
        return node

    names = {source(node, stored_as[port]): node for port, node in graph.stores.items()}
    copies: dict[Node, Node] = {}
    for node in graph.nodes:
        args = [source(arg, node.dtype) if node.reduces and not arg.name else arg for arg in node.args]
        name = node.name or names.get(node, node).name
        copies[node] = replace(node, args=tuple(copies[arg] for arg in args), name=name)
    stores = {port: copies[source(node, stored_as[port])] for port, node in graph.stores.items()}
    return Graph(Graph(tuple(copies.values()), stores).needed_for(stores.values()), stores, graph.space)


def _converts_to(node: Node) -> DType | None:
    limits = [arg.value for arg in node.args[1:] if arg.op == "const"]
    if node.op == "wrap":
        return next(d for d, (low, high) in INTEGER_RANGES.items() if [low, high - low] == limits)
    return (
        node.dtype
        if node.op == "cast" or (node.op == "where" and repr(limits) in ("[1, 0]", "[1.0, 0.0]"))
        else None
    )


class Speller:
    """`{0}`, `{1}` and so on in the text stand for `open_dtypes`. Comments are left to `comment`."""

    def __init__(self, graph: Graph, names: Names, module: str = "fn.") -> None:
        self.graph, self.names, self.module = graph, names, module
        self.open_dtypes: list[OpenDtype] = []
        self._texts: dict[Node, _Text] = {}

    def dtype(self, dtype: DType, is_exact: bool = False) -> str:
        self.open_dtypes.append(OpenDtype(dtype, is_exact))
        return f"{{{len(self.open_dtypes) - 1}}}"

    def name(self, node: Node) -> str:
        """Give a node a variable, which the caller assigns."""
        key, wanted = ((node.op, node.value), node.value) if node.op in LEAVES else (node, node.name)
        name = self.names.of(
            key, wanted or {"sum": "total", "amax": "highest", "amin": "lowest"}.get(node.op)
        )
        self._texts[node] = _Text(name)
        return name

    def text(self, node: Node) -> str:
        return self._operand(node).text

    def assignments(
        self, nodes: Sequence[Node], then: Collection[Node] = ()
    ) -> Iterator[tuple[Node, str | None]]:
        """Each node that needs a statement, with that statement; None for a leaf or a reduction.

        A value without a name is written where it is used, if that is once, among `nodes` or just after them.
        """
        used_here = {*then, *(arg for node in nodes for arg in node.args)}
        for node in nodes:
            if node.op in LEAVES or node.reduces:
                yield from [(node, None)] * (node.op != "const")
                continue
            value = self._expression(node)
            is_used_once = self.graph.uses[node] == 1 and node in used_here
            if is_used_once and not node.name and (len(value.text) <= LONGEST_EXPRESSION or node in then):
                self._texts[node] = value
            else:
                yield node, f"{self.name(node)} = {value.text}"

    def _expression(self, node: Node) -> _Text:
        first = node.args[0]
        if dtype := _converts_to(node):
            value, target = self._operand(first), self.dtype(dtype, is_exact=True)
            if node.op == "wrap":
                return _Text(f"tiles.wrap({value.text}, {target})")
            if dtype in HALVES and first.op == "cast" and first.operand_dtype in INTEGER_RANGES:
                value = _Text(f"({value.text} + 0.0)")  # or Triton merges the two roundings into one
            return _Text(f"{value.within(_ATOM)}.to({target})")
        if node.op in _OPERATORS:
            return self._binary(*_OPERATORS[node.op], node.args)
        if node.op == "bitwise_not" and first.op == "eq" and self._texts[first].precedence == _COMPARISON:
            return self._binary("!=", _COMPARISON, first.args)
        if node.op == "bitwise_not" or (node.op == "neg" and node.dtype != "float32"):
            return _Text("-~"[node.op != "neg"] + self._operand(first).within(_ATOM), _UNARY)
        if node.op == "where":
            args = [self._operand(first), *self._beside(node.args[1:])]
        elif node.op in ("maximum", "minimum"):
            args = self._beside(node.args)
        else:
            args = [self._operand(arg) for arg in node.args]
        helper = HELPERS.get((node.op, node.operand_dtype), node.op * (node.op in HANDWRITTEN))
        function = self.module + helper if helper else f"tl.{node.op}"
        return _Text(f"{function}({', '.join(arg.text for arg in args)})")

    def _binary(self, symbol: str, precedence: int, args: Sequence[Node]) -> _Text:
        left, right = self._operand(args[0], args[1].op != "const"), self._operand(args[1], True)
        if precedence == _COMPARISON and args[0].op == "const":
            symbol, left, right = _MIRRORED[symbol], right, left
        # Operands of comparisons and bitwise operators get brackets for the reader's sake.
        floor = max(precedence, 5 if precedence == _COMPARISON else _UNARY if precedence < 5 else 0)
        return _Text(f"{left.within(floor)} {symbol} {right.within(max(floor, precedence + 1))}", precedence)

    def _beside(self, args: Iterable[Node]) -> list[_Text]:
        """Two operands. A plain literal takes the dtype of a tensor beside it, and else float32 or int32."""
        a, b = args
        first, second = self._operand(a, b.op != "const" or a.dtype != "int64"), self._operand(b, True)
        if b.op == a.op == "const" and a.dtype == "float32" and first.text.lstrip("-").isdigit():
            first = first._replace(text=f"{first.text}.0")
        return [first, second]

    def _operand(self, node: Node, may_be_literal: bool = False) -> _Text:
        if node.op != "const":
            return self._texts[node]
        value = node.value
        if node.dtype != "float32":
            literal = str(value)
        elif not math.isfinite(value):
            literal = f'float("{value}")'
        else:
            literal = str(int(value)) if value.is_integer() and abs(value) < 2**24 else float32_digits(value)
        # Triton drops the sign of a literal zero, and takes a subnormal one for a float64.
        is_awkward = (
            node.dtype == "float32" and abs(value) < np.finfo("float32").tiny and repr(value) != "0.0"
        )
        if may_be_literal and not is_awkward:
            return _Text(literal, _UNARY if literal.startswith("-") else _ATOM)
        typed = f"tl.full((), {literal}, {self.dtype(node.dtype, is_exact=True)})"
        return _Text(f"{self.module}neg({typed})" if repr(value) == "-0.0" else typed)
