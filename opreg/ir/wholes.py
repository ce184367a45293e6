"""Sizes, indices, int attributes, and what a formula makes of them.

Such a number has no dtype until it meets one, and its value is the one that Python gives. Where int32
surely holds each step, a kernel uses int32. Otherwise the host works out what does not vary, and what does
is worked out in the dtype that it meets.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from opreg.dtypes import INTEGER_RANGES, DType
from opreg.functions import Function
from opreg.ir.graph import Node
from opreg.ir.syntax import FormulaError
from opreg.runtime.dispatch.signature import Expression, axes_name
from opreg.runtime.dispatch.wholes import OPERATIONS, PARTIAL, Span, names_in, span_of, within_int32

if TYPE_CHECKING:
    from opreg.ir.builder import Builder

LONGEST_AXIS = INTEGER_RANGES["int32"][1]
LONGEST_EXPRESSION = 200  # steps, with shared ones counted each time
# The low bits of their results follow from the low bits of their operands, so these may wrap on the way.
WRAPPING = {"add", "sub", "mul", "neg", "where", "sum"}
WRAPPING |= {"bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"}
# Floats compute these as integers do, but for rounding.
_ROUNDING = {"add", "sub", "mul", "neg", "abs", "sign", "maximum", "minimum", "where", "sum", "amax", "amin"}
_SYNONYMS = {"shift_left": "bitwise_left_shift", "shift_right": "bitwise_right_shift"}


@dataclass(frozen=True, eq=False)
class Whole:
    expression: Expression
    span: Span | None  # None unless int32 surely holds each step
    along: frozenset[str] = frozenset()
    is_known: bool = True  # the host can work it out
    steps: int = 1
    # What made it, unless it is a leaf or a literal.
    function: Function | None = None
    conditions: tuple[Node, ...] = ()
    operands: tuple["Whole", ...] = ()
    over: frozenset[str] = frozenset()


class Wholes:
    """Makes wholes for a builder, and turns them into its nodes."""

    def __init__(self, builder: "Builder") -> None:
        self.builder = builder
        self.bounds: dict[str, int] = {}  # by axis: the spec's
        self.derived: dict[tuple[DType, Expression], str] = {}  # the name of each scalar that the host gives
        self.checked: dict[Expression, None] = {}  # what each call must show to fit int32
        self.partial: dict[Expression, None] = {}  # divisions and shifts that Python may refuse
        self.tested: set[str] = set()  # the scalars that the formula compares, as in `k != 0`
        self.products: dict[str, tuple[str, ...]] = {}  # the axes behind each name in a size or an index
        self.summed: set[str] = set()  # axes that a span assumes to be no longer than LONGEST_AXIS
        self._nodes: dict[tuple[Whole, DType], Node] = {}

    def index(self, axes: Sequence[str]) -> Whole:
        """Along several axes it counts in row-major order."""
        span = (0, self._most(axes) - 1)
        return self._leaf(
            Whole(f"index_{self.name_of(axes)}", span, frozenset(axes), is_known=False), "index"
        )

    def size(self, axes: Iterable[str]) -> Whole:
        return self.scalar(f"size_{self.name_of(sorted(axes))}", (0, self._most(axes)))

    def name_of(self, axes: Sequence[str]) -> str:
        name = axes_name(axes)
        if self.products.setdefault(name, tuple(axes)) != tuple(axes):
            raise FormulaError(f"`{name}` would name both an axis and a product of axes; rename that axis")
        return name

    def _most(self, axes: Iterable[str]) -> int:
        bounds = [int(axis) if axis.isdigit() else self.bounds.get(axis, LONGEST_AXIS) for axis in axes]
        return min(math.prod(bounds), LONGEST_AXIS)

    def scalar(self, name: str, span: Span) -> Whole:
        return self._leaf(Whole(name, span), "scalar")

    def takes(self, function: Function) -> bool:
        name = _SYNONYMS.get(function.name, function.name)
        return name in OPERATIONS or name in _ROUNDING

    def call(
        self, function: Function, conditions: Sequence[Node], args: Sequence[Whole | int]
    ) -> Whole | Node:
        """A comparison gives a node, and any other function a whole."""
        operands = tuple(a if isinstance(a, Whole) else Whole(int(a), within_int32((a, a))) for a in args)
        over = self.builder.over if function.reduces else frozenset()
        along = frozenset[str]().union(*(c.along for c in conditions), *(o.along for o in operands))
        expression, span = self._described(function, operands)
        whole = Whole(
            expression,
            span,
            along - over,
            not conditions and not over and all(operand.is_known for operand in operands),
            1 + sum(operand.steps for operand in operands),
            function,
            tuple(conditions),
            operands,
            over,
        )
        if not span and whole.steps > LONGEST_EXPRESSION:
            raise FormulaError(
                f"this number takes over {LONGEST_EXPRESSION} steps from sizes, indices and attributes; "
                "cast a part of it to int64 or float32"
            )
        name = _SYNONYMS.get(function.name, function.name)
        if name in PARTIAL and operands[-1].is_known:
            self.partial[name, 1, operands[-1].expression] = None
        if function.result == "bool":
            self.tested.update(names_in(expression) if whole.is_known else ())
            if whole.is_known and not all(operand.span for operand in operands):
                return self._derived(whole, "bool")
            return self.builder.apply(function, [self.node(operand, "int32") for operand in operands])
        if span:
            self._nodes[whole, "int32"] = self._applied(whole, [self._int32(each) for each in operands])
        return whole

    def node(self, whole: Whole, dtype: DType, may_wrap: bool = False) -> Node:
        """Its value in int32, int64 or float32. With `may_wrap`, int32 need only have its low bits."""
        if dtype == "int32":
            return self._wrapped(whole) if may_wrap else self._int32(whole)
        if (whole, dtype) not in self._nodes:
            self._nodes[whole, dtype] = self._widened(whole, dtype)
        return self._nodes[whole, dtype]

    def plain_node(self, whole: Whole) -> Node | None:
        """Its int32 node, if that surely holds it."""
        return self._int32(whole) if whole.span else None

    def _leaf(self, whole: Whole, op: str) -> Whole:
        self._nodes[whole, "int32"] = self.builder.leaf(op, "int32", whole.expression, whole.along)
        return whole

    def _described(self, function: Function, operands: Sequence[Whole]) -> tuple[Expression, Span | None]:
        """The host bounds a choice by its branches, and a reduction by its terms."""
        name, parts = _SYNONYMS.get(function.name, function.name), [(o.expression, o.span) for o in operands]
        if name in ("amax", "amin"):
            return parts[0]
        if name == "sum":
            self.summed.add(self.name_of(sorted(self.builder.over)))
            count = self.size(self.builder.over)
            name, parts = "mul", [*parts, (count.expression, count.span)]
        name = "either" if name == "where" else name
        spans = [span for _, span in parts if span]
        expression = (name, *(expression for expression, _ in parts))
        return expression, span_of(name, spans) if len(spans) == len(parts) else None

    def _applied(self, whole: Whole, operands: Sequence[Node], function: Function | None = None) -> Node:
        assert whole.function
        outer, self.builder.over = self.builder.over, whole.over or self.builder.over
        node = self.builder.apply(function or whole.function, [*whole.conditions, *operands])
        self.builder.over = outer
        return node

    def _int32(self, whole: Whole) -> Node:
        if isinstance(whole.expression, int):
            return self.builder.const(whole.expression, "int32")
        if whole.span:
            return self._nodes[whole, "int32"]
        if whole.is_known:
            return self._derived(whole, "int32")
        self.checked[whole.expression] = None
        return self._unchecked(whole)

    def _unchecked(self, whole: Whole) -> Node:
        if whole.span or whole.is_known:
            return self._int32(whole)
        if (whole, "int32") not in self._nodes:
            self._nodes[whole, "int32"] = self._applied(whole, [*map(self._unchecked, whole.operands)])
        return self._nodes[whole, "int32"]

    def _wrapped(self, whole: Whole) -> Node:
        if isinstance(whole.expression, int):
            return self.builder.const((whole.expression + 2**31) % 2**32 - 2**31, "int32")
        if whole.span or not (whole.function and whole.function.name in WRAPPING):
            return self._derived(whole, "uint32") if whole.is_known and not whole.span else self._int32(whole)
        if (whole, "uint32") not in self._nodes:
            self._nodes[whole, "uint32"] = self._applied(whole, [*map(self._wrapped, whole.operands)])
        return self._nodes[whole, "uint32"]

    def _widened(self, whole: Whole, dtype: DType) -> Node:
        if isinstance(whole.expression, int):
            return self.builder.const(whole.expression, dtype)
        if whole.span:
            return self.builder.cast(self._int32(whole), dtype)
        if whole.is_known:
            return self._derived(whole, dtype)
        assert whole.function
        name = _SYNONYMS.get(whole.function.name, whole.function.name)
        if dtype == "int64":
            return self._applied(whole, [self.node(operand, dtype) for operand in whole.operands])
        if name not in (*_ROUNDING, "pow", "bitwise_left_shift"):
            return self.builder.cast(self._int32(whole), dtype)
        return self._in_floats(whole, name)

    def _in_floats(self, whole: Whole, name: str) -> Node:
        builder, floats = self.builder, [self.node(operand, "float32") for operand in whole.operands]

        def call(function: str, *args: Node | float) -> Node:
            return builder.apply(builder.functions[function], [builder.coerce(a, "float32") for a in args])

        if name == "pow":
            return call("_whole_power", *floats)
        if name == "bitwise_left_shift":
            return call("mul", floats[0], call("_whole_power", 2.0, floats[1]))
        estimate = self._applied(whole, floats)
        if name in ("add", "sub") and _wraps_exactly(whole):  # its terms may cancel
            return call("_unwrapped", builder.cast(self._wrapped(whole), "float32"), estimate)
        if name in ("mul", "neg") and not all(o.span and o.span[0] >= 0 for o in whole.operands):
            return call("add", estimate, 0.0)  # an integer has no negative zero
        return estimate

    def _derived(self, whole: Whole, dtype: DType) -> Node:
        """`uint32` stands for the low 32 bits, which a kernel gets as an int32."""
        expression = whole.expression
        if dtype == "uint32":
            dtype, expression = "int32", ("sub", ("remainder", ("add", expression, 2**31), 2**32), 2**31)
        name = f"count_{len(self.derived) + 1}"  # no attribute may have such a name
        return self.builder.leaf("scalar", dtype, self.derived.setdefault((dtype, expression), name))


def _wraps_exactly(whole: Whole) -> bool:
    """Whether int32 arithmetic gives its low bits, and floats the rest."""
    if whole.span or isinstance(whole.expression, int):
        return True
    is_ring = whole.function is not None and whole.function.name in ("add", "sub", "mul", "neg")
    return is_ring and all(map(_wraps_exactly, whole.operands))
