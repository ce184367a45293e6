"""Tests that a variant settles: of a word, as in `reduction == "mean"`, or of a dtype, as in `M == bool`."""

import ast
from collections.abc import Callable, Sequence

from opreg.dtypes import DType
from opreg.errors import suggest
from opreg.ir.syntax import FormulaError


def compare_word(name: str, word: str, choices: Sequence[str], op: ast.cmpop, other: ast.expr) -> bool:
    usage = f'`{name}` is a word; compare it, as in `{name} == "{choices[0]}"`'
    items = _alternatives(op, other, usage)
    words = [item.value for item in items if isinstance(item, ast.Constant)]
    if len(words) < len(items):
        raise FormulaError(usage)
    for each in words:
        if each not in choices:
            raise FormulaError(f"`{name}` is never {each!r}{suggest(str(each), choices)}")
    return (word in words) == isinstance(op, ast.Eq | ast.In)


def compare_dtype(name: str, dtype_named: Callable[[str], DType], op: ast.cmpop, other: ast.expr) -> bool:
    usage = f"`{name}` is a dtype; compare it, as in `{name} == float32` or `{name} in (int32, int64)`"
    dtypes = [dtype_named(ast.unparse(item)) for item in _alternatives(op, other, usage)]
    return (dtype_named(name) in dtypes) == isinstance(op, ast.Eq | ast.In)


def _alternatives(op: ast.cmpop, other: ast.expr, usage: str) -> list[ast.expr]:
    if isinstance(op, ast.Eq | ast.NotEq):
        return [other]
    if isinstance(op, ast.In | ast.NotIn) and isinstance(other, ast.Tuple | ast.List | ast.Set):
        return other.elts
    raise FormulaError(usage)
