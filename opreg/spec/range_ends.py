"""An end of an input's `range` that is arithmetic on axes and int attributes, as in `P * S + 1`."""

import ast
from collections.abc import Mapping

from opreg.ir.formula import OPERATORS
from opreg.ir.syntax import FormulaError, parse
from opreg.runtime.dispatch.signature import Expression
from opreg.runtime.dispatch.wholes import evaluate, names_in

_USAGE = "an end of `range` is a number, an axis, or those joined by `+`, `-` and `*`, as in `N + 1`"


def names_in_end(text: str) -> list[str]:
    """Raises ValueError."""
    return names_in(_parsed(text))


def value_of_end(end: float | str, named: Mapping[str, int]) -> float:
    value: float = evaluate(_parsed(end), named) if isinstance(end, str) else end
    return value


def _parsed(text: str) -> Expression:
    try:
        match parse(text):
            case [ast.Expr(value)]:
                return _expression(value)
    except FormulaError:
        pass
    raise ValueError(_USAGE)


def _expression(node: ast.expr) -> Expression:
    match node:
        case ast.Name(name):
            return name
        case ast.Constant(int(value)):
            return value
        case ast.UnaryOp(ast.USub(), operand):
            return "neg", _expression(operand)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() as op, right):
            return OPERATORS[type(op)], _expression(left), _expression(right)
    raise ValueError(_USAGE)
