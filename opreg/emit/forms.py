"""How a function is spelt in a language with infix operators. A backend's table has a form for each."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from opreg.functions import FUNCTIONS
from opreg.ir import Node

LONGEST_OPERAND = 60  # characters; a longer expression gets a variable


class Binding(IntEnum):
    """How tightly an expression holds together."""

    CHOICE = 0
    BITWISE = 1
    COMPARISON = 2
    SUM = 3
    PRODUCT = 4
    PREFIX = 5
    ATOM = 6


class Text(NamedTuple):
    code: str
    binding: Binding = Binding.ATOM

    def within(self, need: Binding) -> str:
        return self.code if self.binding >= need else f"({self.code})"


class Form(NamedTuple):
    """Text with `{0}`, `{1}`... for the operands and `{type}` for the result's type."""

    text: str
    binding: Binding = Binding.ATOM
    needs: tuple[Binding, ...] = ()  # by operand: anything looser gets parentheses
    mirrored: str | None = None  # the text if the first operand is a literal: `x > 0` for `0 < x`

    def spell(self, node: Node, operands: Sequence[Text], type_name: str) -> Text:
        pattern = self.mirrored if self.mirrored and node.args[0].op == "const" else self.text
        return Text(pattern.format(*self._codes(operands), type=type_name), self.binding)

    def of(self, *operands: Text) -> Text:
        """For an expression that is no node of the graph, such as a mask."""
        return Text(self.text.format(*self._codes(operands)), self.binding)

    def _codes(self, operands: Sequence[Text]) -> list[str]:
        needs = self.needs or (Binding.CHOICE,) * len(operands)
        return [operand.within(need) for operand, need in zip(operands, needs, strict=True)]


def literal_text(code: str) -> Text:
    return Text(code, Binding.PREFIX if code.startswith("-") else Binding.ATOM)


def all_of(conditions: Sequence[Text]) -> Text:
    if len(conditions) == 1:
        return conditions[0]
    return Text(" & ".join(condition.within(Binding.PREFIX) for condition in conditions), Binding.BITWISE)


def infix(symbol: str, binding: Binding) -> Form:
    # Python and C++ rank bitwise operators and comparisons differently, so a mix is always parenthesised.
    needs = {Binding.BITWISE: (Binding.PREFIX,) * 2, Binding.COMPARISON: (Binding.SUM,) * 2}
    return Form(f"{{0}} {symbol} {{1}}", binding, needs.get(binding, (binding, Binding(binding + 1))))


def prefix(symbol: str) -> Form:
    return Form(f"{symbol}{{0}}", Binding.PREFIX, (Binding.ATOM,))


def call(function: str, arity: int) -> Form:
    return Form(f"{function}({', '.join(f'{{{k}}}' for k in range(arity))})")


def calls(prefix: str, functions: str) -> dict[str, Form]:
    """For functions that keep their names, after a prefix such as "np." or "std::"."""
    return {name: call(prefix + name, len(FUNCTIONS[name].parameters)) for name in functions.split()}


ARITHMETIC = {
    "add": infix("+", Binding.SUM),
    "sub": infix("-", Binding.SUM),
    "mul": infix("*", Binding.PRODUCT),
    "neg": prefix("-"),
}
COMPARISONS = {
    op: infix(sign, Binding.COMPARISON)._replace(mirrored=f"{{1}} {mirror} {{0}}")
    for op, sign, mirror in (("eq", "==", "=="), ("lt", "<", ">"), ("le", "<=", ">="))
}
BITWISE = {
    f"bitwise_{op}": infix(sign, Binding.BITWISE) for op, sign in (("and", "&"), ("or", "|"), ("xor", "^"))
}
