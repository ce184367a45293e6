"""Copy the functions that an exported file needs out of a module."""

import ast
import re
from collections.abc import Sequence


def functions_for(lines: Sequence[str], module: str) -> list[str]:
    """The source, without annotations, of a module's functions that these lines call, directly or not."""
    definitions = {node.name: node for node in ast.parse(module).body if isinstance(node, ast.FunctionDef)}
    sources: dict[str, str] = {}
    pending = list(lines)
    while pending:
        for name in re.findall(r"(?<![\w.])(\w+)\(", pending.pop()):
            if name in definitions and name not in sources:
                sources[name] = _without_annotations(definitions[name], module)
                pending.append(sources[name])
    return [sources[name] for name in definitions if name in sources]


def _without_annotations(function: ast.FunctionDef, module: str) -> str:
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    lines = module.splitlines()
    start = function.body[0].lineno - 1
    while lines[start - 1].lstrip().startswith("#"):
        start -= 1
    return "\n".join(
        [f"def {function.name}({ast.unparse(function.args)}):", *lines[start : function.end_lineno]]
    )
