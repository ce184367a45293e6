"""Read a reduction's axis and `keepdim` from its arguments."""

import ast
from collections.abc import Collection, Sequence
from typing import NamedTuple

from opreg.functions import Function
from opreg.ir.syntax import FormulaError


class ReductionCall(NamedTuple):
    axis: ast.expr | None
    keepdim: str | None  # a bool attribute
    args: list[ast.expr]  # the function's own
    keywords: dict[str, ast.expr]


def read_call(
    function: Function, args: Sequence[ast.expr], keywords: dict[str, ast.expr], flags: Collection[str]
) -> ReductionCall:
    """`flags` is the op's bool attributes. One that follows the axis is `keepdim`."""
    keywords = dict(keywords)
    axes = [*args[1:2], *([keywords.pop("dim")] if "dim" in keywords else [])]
    if len(axes) > 1:
        raise FormulaError(f"`{function.name}` gets its axis twice")
    own, keepdims = list(args[:1]), []
    for arg in args[2:]:
        name = ast.unparse(arg)
        if name not in flags:
            own.append(arg)
            continue
        skipped = list(function.parameters)[len(own) :]
        if skipped and skipped[0] not in keywords and name != "keepdim":
            raise FormulaError(
                f"PyTorch would read `{name}` here as `unbiased`; write `{skipped[0]}=where({name}, 1, 0)` "
                f"for that, or else `keepdim={name}`"
            )
        keepdims.append(name)
    if "keepdim" in keywords:
        keepdims.append(ast.unparse(keywords.pop("keepdim")))
        if keepdims[-1] not in flags:
            raise FormulaError("`keepdim` must be a bool attribute; a reduction lines up without it")
    if len(keepdims) > 1:
        raise FormulaError(f"`{function.name}` gets `keepdim` twice, as `{keepdims[0]}` and `{keepdims[1]}`")
    return ReductionCall(axes[0] if axes else None, keepdims[0] if keepdims else None, own, keywords)
