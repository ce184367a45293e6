"""What an expression of a formula can stand for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opreg.ir.graph import Node
from opreg.ir.syntax import FormulaError
from opreg.ir.wholes import Whole

Element = Node | Whole | float  # a whole or a literal has no dtype until it meets a node
Parts = tuple[Element, ...]  # along a short literal axis


@dataclass(frozen=True)
class Segments:
    """Along an axis that is a sum."""

    values: tuple[Element | Parts, ...]


@dataclass(frozen=True)
class Results:
    """Of a call that gives several. They can only be given names."""

    values: tuple["Value", ...]
    usage: str  # such as "values, indices = topk(x, E, k)"

    def misused(self) -> FormulaError:
        return FormulaError(f"this call has {len(self.values)} results; name each, as in `{self.usage}`")


Value = Element | Parts | Segments | Results
_COMPOSITE = (tuple, Segments, Results)


def elements_of(value: Value) -> list[Element]:
    if isinstance(value, Results):
        raise value.misused()
    if isinstance(value, Segments):
        return [element for segment in value.values for element in elements_of(segment)]
    return list(value) if isinstance(value, tuple) else [value]


def along_of(value: Value) -> frozenset[str]:
    return frozenset[str]().union(*(e.along for e in elements_of(value) if isinstance(e, Node | Whole)))


def each_part(function: Callable[..., Element], *values: Value) -> Value:
    """Apply a function segment by segment, and part by part."""
    if not any(isinstance(value, _COMPOSITE) for value in values):
        return function(*values)
    for value in values:
        if isinstance(value, Results):
            raise value.misused()
    if count := _common_count({len(v.values) for v in values if isinstance(v, Segments)}, "segments"):
        rows = [[v.values[k] if isinstance(v, Segments) else v for v in values] for k in range(count)]
        return Segments(tuple(_over_parts(function, row) for row in rows))
    return _over_parts(function, values)


def _over_parts(function: Callable[..., Element], values: Sequence[Value]) -> Element | Parts:
    if count := _common_count({len(value) for value in values if isinstance(value, tuple)}, "parts"):
        return tuple(function(*(v[k] if isinstance(v, tuple) else v for v in values)) for k in range(count))
    return function(*values)


def _common_count(counts: set[int], what: str) -> int:
    if len(counts) > 1:
        raise FormulaError(f"operands have {' and '.join(map(str, sorted(counts)))} {what}")
    return max(counts, default=0)
