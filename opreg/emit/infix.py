"""Spell a graph as statements in a language with infix operators, under the formula's lines and names."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from opreg.emit.names import Names
from opreg.ir import LEAVES, Graph, Node
from opreg.ir.syntax import parse

LONGEST_OPERAND = 60


class Binding(IntEnum):
    """How tightly an expression holds together."""

    CHOICE = 0
    BITWISE = 1
    COMPARISON = 2
    SUM = 3
    PRODUCT = 4
    PREFIX = 5
    ATOM = 6


class Form(NamedTuple):
    """Text with `{0}`, `{1}`... for the operands and `{type}` for the result's type."""

    text: str
    binding: Binding = Binding.ATOM
    needs: tuple[Binding, ...] = ()  # by operand: anything looser gets parentheses


def infix(symbol: str, binding: Binding) -> Form:
    # Python and C++ rank bitwise operators and comparisons differently, so a mix is always parenthesised.
    needs = {Binding.BITWISE: (Binding.PREFIX,) * 2, Binding.COMPARISON: (Binding.SUM,) * 2}
    return Form(f"{{0}} {symbol} {{1}}", binding, needs.get(binding, (binding, Binding(binding + 1))))


def prefix(symbol: str) -> Form:
    return Form(f"{symbol}{{0}}", Binding.PREFIX, (Binding.ATOM,))


def call(function: str, arity: int) -> Form:
    return Form(f"{function}({', '.join(f'{{{k}}}' for k in range(arity))})")


ARITHMETIC = {
    "add": infix("+", Binding.SUM),
    "sub": infix("-", Binding.SUM),
    "mul": infix("*", Binding.PRODUCT),
    "neg": prefix("-"),
}
COMPARISONS = {op: infix(sign, Binding.COMPARISON) for op, sign in (("eq", "=="), ("lt", "<"), ("le", "<="))}
BITWISE = {
    f"bitwise_{op}": infix(sign, Binding.BITWISE) for op, sign in (("and", "&"), ("or", "|"), ("xor", "^"))
}


class Listing(ABC):
    """A value gets a variable if the formula names it, it is used twice, or it is long. Others go inline."""

    comment: str

    def __init__(self, semantics: str, graph: Graph, types: Mapping[Node, str], names: Names) -> None:
        self.graph, self.types, self.names = graph, types, names
        self._inline: dict[Node, tuple[str, Binding]] = {}
        self.aliases: dict[Node, str] = {}  # identifiers that a node may take over from an outer scope
        self._line = ""
        # A line that makes no node, such as `y = x`, is quoted with the next one that does.
        self._quotes: dict[str, list[str]] = {}
        self.closing_comments: list[str] = []
        working = {node.line for node in graph.nodes}
        for line in map(ast.unparse, parse(semantics)):
            self.closing_comments.append(f"{self.comment} {line}")
            if line in working:
                self._quotes[line], self.closing_comments = self.closing_comments, []

    @abstractmethod
    def form(self, node: Node) -> Form: ...

    @abstractmethod
    def literal(self, node: Node) -> str: ...

    @abstractmethod
    def assignment(self, node: Node, name: str, value: str) -> str: ...

    def statements(self, nodes: Iterable[Node], kept: Iterable[Node] = ()) -> Iterator[str]:
        """Compute `nodes`. Those that are `kept` get a variable in any case."""
        kept = set(kept)
        for node in (node for node in nodes if node.op not in LEAVES):
            yield from self.quote(node)
            form = self.form(node)
            needs = form.needs or (Binding.CHOICE,) * len(node.args)
            text = form.text.format(*self.operands(node, needs), type=self.types[node])
            yield from self.define(node, text, form.binding, node in kept)

    def define(self, node: Node, text: str, binding: Binding = Binding.ATOM, kept: bool = False) -> list[str]:
        if node.name or kept or self.graph.uses[node] > 1 or len(text) > LONGEST_OPERAND:
            return [self.assignment(node, self.name(node), text)]
        self._inline[node] = text, binding
        return []

    def quote(self, node: Node) -> list[str]:
        """The comment that goes before a node, if it starts a line of the formula."""
        last, self._line = self._line, node.line
        return self._quotes.get(node.line, []) if node.line != last else []

    def new_block(self) -> None:
        self._line = ""

    def operands(self, node: Node, needs: Iterable[Binding]) -> list[str]:
        return [self.value(arg, need) for arg, need in zip(node.args, needs, strict=True)]

    def value(self, node: Node, need: Binding = Binding.CHOICE) -> str:
        if node.op == "const":
            text = self.literal(node)
            binding = Binding.PREFIX if text.startswith("-") else Binding.ATOM
        else:
            text, binding = self._inline.get(node) or (self.name(node), Binding.ATOM)
        return text if binding >= need else f"({text})"

    def name(self, node: Node) -> str:
        """A leaf goes by its port or scalar, so `names` may have been given it beforehand."""
        if node.op in LEAVES:
            return self.names.of(node.value, node.value)
        return self.aliases.get(node) or self.names.of(node, node.name)
