"""The formula language: walk parsed statements and turn them into calls on a builder."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from opreg.dtypes import DTYPES, DType, dtype_advice, dtype_spelt
from opreg.errors import suggest
from opreg.functions import Function
from opreg.ir.graph import Node
from opreg.ir.syntax import FormulaError, comment_above, parse
from opreg.ir.values import Element, Results, Value, each_part, elements_of
from opreg.ir.wholes import Whole

if TYPE_CHECKING:
    from opreg.ir.builder import Builder

CONSTANTS = {"inf": math.inf, "nan": math.nan, "pi": math.pi}
OPERATORS: Mapping[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "bitwise_left_shift",
    ast.RShift: "bitwise_right_shift",
    ast.USub: "neg",
    ast.Invert: "bitwise_not",
    ast.Not: "logical_not",
    ast.And: "logical_and",
    ast.Or: "logical_or",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


class Interpreter:
    """Runs a function's definition. A spec's formula adds axes to this; see `frontend`."""

    def __init__(self, builder: "Builder", scope: Mapping[str, Value], dtypes: Mapping[str, DType]) -> None:
        self.builder = builder
        self.scope: dict[str, Value] = {**CONSTANTS, **scope}
        self.dtypes = dtypes
        self.functions = builder.functions
        self.forms: dict[str, Callable[..., Value]] = {
            "cast": self._cast,
            "index": lambda *axis: builder.wholes.index(self.axis(*axis)),
            "size": lambda *axis: builder.wholes.size(self.axis(*axis)),
            "poly": self._poly,
        }

    def run(self, definition: str) -> Element:
        *statements, last = parse(definition)
        for statement in statements:
            self.execute([statement])
            self._keep_remark(statement, comment_above(definition, statement.lineno))
        assert isinstance(last, ast.Return) and last.value, "a definition ends in `return`"
        (result,) = elements_of(self.evaluate(last.value))
        return result

    def _keep_remark(self, statement: ast.stmt, remark: str) -> None:
        match statement:
            case ast.Assign([ast.Name(name)]) if remark:
                if (node := self.node_of(self.scope[name])) and node.args:
                    self.builder.remarks.setdefault(node, remark)

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name() if isinstance(value, Results):
                raise value.misused()
            case ast.Name(name):
                self.scope[name] = value
                if (node := self.node_of(value)) and node.args:
                    self.builder.inner_names.setdefault(node, name)
            case ast.Tuple(targets):
                items = value.values if isinstance(value, Results) else value
                count = len(items) if isinstance(items, tuple) else 1
                if not isinstance(items, tuple) or count != len(targets):
                    raise FormulaError(
                        f"there are {len(targets)} names on the left, for {count} on the right"
                    )
                for item_target, item in zip(targets, items, strict=True):
                    self.assign(item_target, item)
            case _:
                raise FormulaError(
                    f"cannot assign to `{ast.unparse(target)}`; use `where` or `scatter` on whole tensors"
                )

    def node_of(self, value: Value) -> Node | None:
        """The node that would take a name given to this value."""
        if isinstance(value, Whole):
            return self.builder.wholes.plain_node(value)
        return value if isinstance(value, Node) else None

    def evaluate(self, expression: ast.expr) -> Value:
        match expression:
            case ast.Constant(int(value)) if value >= 2**63:
                raise FormulaError("an integer here is too large for int64; write it as a float")
            case ast.Constant(int(value) | float(value)):
                return value
            case ast.Name(name):
                return self.look_up(name)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.evaluate(operand)
            case ast.UnaryOp(op, operand):
                return self.call(OPERATORS[type(op)], self.evaluate(operand))
            case ast.BinOp(left, ast.Pow(), right):
                return self._power(self.evaluate(left), self.evaluate(right))
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return self.call(OPERATORS[type(op)], self.evaluate(left), self.evaluate(right))
            case ast.BoolOp(op, values):
                return reduce(lambda a, b: self.call(OPERATORS[type(op)], a, b), map(self.evaluate, values))
            case ast.Compare(left, ops, rights) if all(type(op) in OPERATORS for op in ops):
                sides = [self.evaluate(side) for side in (left, *rights)]
                tests = [self.call(OPERATORS[type(op)], *sides[k : k + 2]) for k, op in enumerate(ops)]
                return reduce(lambda a, b: self.call("bitwise_and", a, b), tests)
            case ast.IfExp(test, body, orelse):
                condition = self.evaluate(test)
                if isinstance(condition, bool):  # as for a word; the branch that is not taken may not fit
                    return self.evaluate(body if condition else orelse)
                return self.call("where", condition, self.evaluate(body), self.evaluate(orelse))
            case ast.Call(ast.Name(name), args, keywords):
                return self.named_call(name, args, {str(k.arg): k.value for k in keywords})
            case ast.Call(ast.Attribute(attr=name)):
                raise FormulaError(f"functions have no prefix and are not methods; write `{name}(...)`")
        raise FormulaError(f"`{ast.unparse(expression)[:60]}` is not part of the formula language")

    def look_up(self, name: str) -> Value:
        if name not in self.scope:
            raise FormulaError(f"unknown name `{name}`{suggest(name, self.scope)}")
        return self.scope[name]

    def unknown_function(self, name: str) -> str | None:
        if name in self.forms or name in self.functions:
            return None
        return f"unknown function `{name}`{suggest(name, self.known_calls())}"

    def known_calls(self) -> list[str]:
        return [*self.functions, *self.forms]

    def axis(self, *args: ast.expr) -> tuple[str, ...]:
        return self.builder.reduced_axes

    def dtype_named(self, name: str) -> DType:
        if not (dtype := self.dtypes.get(name) or dtype_spelt(name)):
            raise FormulaError(f"unknown dtype `{name}`{dtype_advice(name, [*DTYPES, *self.dtypes])}")
        return dtype

    def cast(self, value: Element, dtype: DType) -> Element:
        return self.builder.cast(value, dtype)

    def call(self, name: str, *args: Value) -> Value:
        function = self.functions[name]
        return each_part(lambda *parts: self.builder.call(function, parts), *args)

    def arguments(
        self, function: Function, args: Sequence[ast.expr], keywords: dict[str, ast.expr]
    ) -> list[Value]:
        given = dict(zip(function.parameters, args, strict=False))
        required = {name for name, default in function.parameters.items() if default is None}
        fits = len(given) == len(args) and not given.keys() & keywords.keys()
        given |= keywords
        if not (fits and required <= given.keys() <= function.parameters.keys()):
            raise FormulaError(f"the arguments do not fit `{function.signature}`")
        return [self.evaluate(given[n]) if n in given else d or 0 for n, d in function.parameters.items()]

    def execute(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign([target], value):
                    self.assign(target, self.evaluate(value))
                case ast.For(target, ast.Call(ast.Name("range"), args), body):
                    limits: list[Any] = [self.evaluate(arg) for arg in args]
                    for step in range(*limits):
                        self.assign(target, step)
                        self.execute(body)
                case _:
                    raise FormulaError(f"`{ast.unparse(statement)}` cannot stand in a definition")

    def named_call(self, name: str, args: Sequence[ast.expr], keywords: dict[str, ast.expr]) -> Value:
        if fault := self.unknown_function(name):
            raise FormulaError(fault)
        if name in self.forms:
            if keywords:
                raise FormulaError(f"`{name}` takes no keywords")
            return self.forms[name](*args)
        return self.call(name, *self.arguments(self.functions[name], args, keywords))

    def _power(self, base: Value, exponent: Value) -> Value:
        if type(base) is int and type(exponent) is int:
            return self.call("pow", base, exponent)
        if isinstance(base, int | float) and isinstance(exponent, int | float):
            try:
                return math.pow(base, exponent)
            except (OverflowError, ValueError):
                raise FormulaError(f"{base} ** {exponent} is not a finite number") from None
        if exponent in (2, 3):
            square = self.call("mul", base, base)
            return square if exponent == 2 else self.call("mul", square, base)
        return self.call("pow", base, exponent)

    def _cast(self, *args: ast.expr) -> Value:
        match args:
            case [value, ast.Name(name)]:
                dtype = self.dtype_named(name)
                return each_part(lambda part: self.cast(part, dtype), self.evaluate(value))
        raise FormulaError("write `cast(value, dtype)`")

    def _poly(self, *args: ast.expr) -> Value:
        if len(args) < 2:
            raise FormulaError("write `poly(x, c0, c1, ...)` for c0 + c1 x + ...")
        x, *coefficients = map(self.evaluate, args)
        return reduce(
            lambda total, c: self.call("add", self.call("mul", total, x), c), reversed(coefficients)
        )
