"""Parse formula text with `ast`. Nothing in it is ever executed."""

import ast
import textwrap
import warnings
from functools import lru_cache

LONGEST_FORMULA = 20_000
DEEPEST_EXPRESSION = 100


class FormulaError(Exception):
    """A fault in formula text. `line` counts from 1 within that text, and is 0 until it is known."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


@lru_cache(maxsize=1024)
def parse(text: str) -> tuple[ast.stmt, ...]:
    if len(text) > LONGEST_FORMULA:
        raise FormulaError(f"this has {len(text):,} characters, and the limit is {LONGEST_FORMULA:,}", 1)
    too_deep = f"an expression nests more than {DEEPEST_EXPRESSION} deep; name some of its parts"
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(textwrap.dedent(text)).body
    except SyntaxError as error:
        raise FormulaError(error.msg, error.lineno or 1) from None
    except ValueError as error:
        raise FormulaError(str(error), 1) from None
    except (RecursionError, MemoryError):
        raise FormulaError(too_deep, 1) from None
    for statement in statements:
        level: list[ast.AST] = [statement]
        for _ in range(DEEPEST_EXPRESSION):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
            if not level:
                break
        if level:
            raise FormulaError(too_deep, statement.lineno)
    return tuple(statements)


@lru_cache(maxsize=1024)
def comment_above(text: str, number: int) -> str:
    """The comment lines just before this line, which counts from 1, without their marks."""
    above = [line.strip() for line in text.split("\n")[: number - 1]]
    comments: list[str] = []
    while above and above[-1].startswith("# "):
        comments.insert(0, above.pop().removeprefix("# "))
    return "\n".join(comments)
