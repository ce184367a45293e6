"""Plan once for many sizes.

Planning runs on `Size`s in place of ints. Each notes its arithmetic in a `Trace`, and the outcome of each
comparison. That gives a straight-line function, which yields the same plan for other sizes, or None if the
planning would have gone another way:

    def replan(n0):
        n1 = n0 + 7
        n2 = n1 // 8
        if not n2 < 132: return None
        return (n2, 4096)

So the rules stand in one place only, and need not know that they are traced.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

Number = int | float

_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
_COMPARISONS = {"==": operator.eq, "<": operator.lt, "<=": operator.le}
_IDENTITIES = {("+", 0), ("-", 0), ("*", 1), ("//", 1)}


class Trace:
    def __init__(self, numbers: Sequence[int], varies: Sequence[bool]) -> None:
        """`sizes` stands for `numbers`. Those that do not vary stay ints, and equal ones share a `Size`."""
        self._parameters = [f"n{k}" for k in range(len(numbers))]
        self._lines: dict[str, None] = {}
        self._results: dict[str, Size] = {}  # by expression
        self._constants: dict[str, Any] = {"new": tuple.__new__, "isqrt": math.isqrt}
        self._is_open = True
        by_value: dict[int, Size] = {}
        self.sizes: list[Any] = []
        for name, number, is_varying in zip(self._parameters, numbers, varies, strict=True):
            size = by_value.setdefault(number, Size(self, name, number)) if is_varying else number
            if self.spelt(size) != name:
                self.require(f"{name} == {self.spelt(size)}", True)
            self.sizes.append(size)

    def result(self, expression: str, value: Number) -> "Size":
        if expression not in self._results:
            name = f"n{len(self._parameters) + len(self._results)}"
            self._add(f"{name} = {expression}")
            self._results[expression] = Size(self, name, value)
        return self._results[expression]

    def require(self, condition: str, holds: bool) -> bool:
        self._add(f"if {'not ' if holds else ''}{condition}: return None")
        return holds

    def spelt(self, value: Any) -> str:
        if isinstance(value, Size):
            return value.name
        if type(value) is int:
            return f"({value})" if value < 0 else str(value)
        name = f"c{len(self._constants)}"
        self._constants[name] = value
        return name

    def function_for(self, result: Any) -> Callable[..., Any]:
        """End the trace. The function takes the numbers, and gives `result` with its `Size`s worked out.

        Those may lie in tuples, named tuples, lists and dicts. Anything else is kept as it is.
        """
        body = [*self._lines, f"return {self._rebuilt(result) or self.spelt(result)}"]
        self._is_open = False
        source = "\n    ".join([f"def replan({', '.join(self._parameters)}):", *body])
        exec(compile(source, "<replan>", "exec"), self._constants)
        function: Callable[..., Any] = self._constants["replan"]
        return function

    def _add(self, line: str) -> None:
        if not self._is_open:
            raise RuntimeError("a size has outlived its trace")
        self._lines[line] = None

    def _rebuilt(self, value: Any) -> str | None:
        """An expression for a value, or None if it holds no `Size`."""
        if isinstance(value, Size):
            return value.name
        if not isinstance(value, tuple | list | dict):
            return None
        items = list(value.values() if isinstance(value, dict) else value)
        rebuilt = [self._rebuilt(item) for item in items]
        if not any(rebuilt):
            return None
        texts = [text or self.spelt(item) for text, item in zip(rebuilt, items, strict=True)]
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self.spelt(k)}: {t}" for k, t in zip(value, texts, strict=True)) + "}"
        if isinstance(value, list):
            return f"[{', '.join(texts)}]"
        plain = f"({', '.join(texts)},)"
        return plain if type(value) is tuple else f"new({self.spelt(type(value))}, {plain})"


def _forward(symbol: str) -> Callable[["Size", Any], Any]:
    return lambda size, other: _arithmetic(size.trace, size, symbol, other)


def _reflected(symbol: str) -> Callable[["Size", Any], Any]:
    return lambda size, other: _arithmetic(size.trace, other, symbol, size)


class Size:
    """A number that follows from a call's sizes. It is no int, so that nothing can read it unnoticed."""

    __slots__ = ("name", "trace", "value")
    __hash__ = None  # type: ignore[assignment]  # a cache would keep it past its trace

    def __init__(self, trace: Trace, name: str, value: Number) -> None:
        self.trace, self.name, self.value = trace, name, value

    __add__, __radd__ = _forward("+"), _reflected("+")
    __sub__, __rsub__ = _forward("-"), _reflected("-")
    __mul__, __rmul__ = _forward("*"), _reflected("*")
    __truediv__, __rtruediv__ = _forward("/"), _reflected("/")
    __floordiv__, __rfloordiv__ = _forward("//"), _reflected("//")
    __mod__, __rmod__ = _forward("%"), _reflected("%")
    __pow__, __rpow__ = _forward("**"), _reflected("**")
    __lshift__, __rlshift__ = _forward("<<"), _reflected("<<")
    __rshift__, __rrshift__ = _forward(">>"), _reflected(">>")
    __and__, __rand__ = _forward("&"), _reflected("&")
    __or__, __ror__ = _forward("|"), _reflected("|")
    __xor__, __rxor__ = _forward("^"), _reflected("^")

    def __neg__(self) -> Any:
        return self.trace.result(f"-{self.name}", -self.value)

    def __invert__(self) -> Any:
        return -self - 1

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def bit_length(self) -> Any:
        return self.trace.result(f"{self.name}.bit_length()", example(self).bit_length())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size | Number) and _compared(self.trace, self, "==", other)

    def __lt__(self, other: Any) -> bool:
        return _compared(self.trace, self, "<", other)

    def __le__(self, other: Any) -> bool:
        return _compared(self.trace, self, "<=", other)

    def __gt__(self, other: Any) -> bool:
        return _compared(self.trace, other, "<", self)

    def __ge__(self, other: Any) -> bool:
        return _compared(self.trace, other, "<=", self)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        return operator.index(fixed(self))

    def __int__(self) -> int:
        return int(fixed(self))

    def __float__(self) -> float:
        return float(fixed(self))

    def __repr__(self) -> str:
        return repr(fixed(self))


def example(value: Any) -> Any:
    """A size's value in the call that is traced. What is done with it holds for that call alone."""
    return value.value if isinstance(value, Size) else value


def fixed(value: Any) -> Any:
    """A size's value, to which the trace is then tied."""
    if isinstance(value, Size):
        _compared(value.trace, value, "==", value.value)
    return example(value)


def isqrt(number: Any) -> Any:
    """`math.isqrt`, which would tie a trace to one value."""
    if isinstance(number, Size):
        return number.trace.result(f"isqrt({number.name})", math.isqrt(example(number)))
    return math.isqrt(number)


def note(*_comparisons: bool) -> None:
    """For comparisons that are made only so that the trace holds to their outcomes."""


def _arithmetic(trace: Trace, left: Any, symbol: str, right: Any) -> Any:
    if not (isinstance(left, Size | Number) and isinstance(right, Size | Number)):
        return NotImplemented
    if symbol in ("+", "*") and not isinstance(left, Size):
        left, right = right, left
    if type(right) is int and type(example(left)) is int:
        if (symbol, right) in _IDENTITIES:
            return left
        if (symbol, right) == ("*", 0):
            return 0
    if symbol in ("/", "//", "%") and right == 0:
        raise ZeroDivisionError
    value = _ARITHMETIC[symbol](example(left), example(right))
    return trace.result(f"{trace.spelt(left)} {symbol} {trace.spelt(right)}", value)


def _compared(trace: Trace, left: Any, symbol: str, right: Any) -> bool:
    holds = bool(_COMPARISONS[symbol](example(left), example(right)))
    if left is right:
        return holds
    return trace.require(f"{trace.spelt(left)} {symbol} {trace.spelt(right)}", holds)
