"""Take a hand-written kernel out of a checkout, to run it without its engine or a board."""

import ast
import functools
from pathlib import Path
from types import SimpleNamespace


def _surroundings(path, cores):
    """What the file would import. None of its imports runs."""
    import torch
    import triton
    import triton.language as tl

    scope = {
        "__name__": path.stem,
        "torch": torch,
        "triton": triton,
        "tl": tl,
        "lru_cache": functools.lru_cache,
    }
    scope |= {name: getattr(tl, name) for name in ("extract_slice", "insert_slice", "get_element")}
    scope |= {
        "next_power_of_2": triton.next_power_of_2,
        # What a launcher asks of the device, and of the engine's settings.
        "get_vectorcore_num": lambda: cores,
        "get_device_properties": lambda: (cores // 2, cores),
        "init_device_properties_triton": lambda: None,
        "get_ascend_config": lambda: SimpleNamespace(enable_reduce_sample=False),
    }
    return scope


def function(path, name, cores=4):
    """`cores` is the number of vector cores that its launcher is told of."""
    scope = _surroundings(path, cores)
    for statement in needed_for(path, name):
        if isinstance(statement, ast.FunctionDef) and not statement.decorator_list:
            statement.returns = None  # a launcher's annotations name classes that are not imported
            for parameter in statement.args.args:
                parameter.annotation = None
        exec(compile(ast.Module([statement], []), str(path), "exec"), scope)
    return scope[name]


def lines_of_code(path, name):
    """Of a function and all that it uses in its file, without blank lines, comments and docstrings."""
    lines, numbers = Path(path).read_text(encoding="utf-8").splitlines(), set()
    for statement in needed_for(path, name):
        numbers.update(range(statement.lineno, statement.end_lineno + 1))
        if isinstance(statement, ast.FunctionDef) and ast.get_docstring(statement):
            numbers.difference_update(range(statement.body[0].lineno, statement.body[0].end_lineno + 1))
    return sum(lines[number - 1].strip()[:1] not in ("", "#") for number in numbers)


def needed_for(path, name):
    """The top-level statements that define a name and those that it uses, in the file's order."""
    defined = {}
    for statement in ast.parse(Path(path).read_text(encoding="utf-8")).body:
        if isinstance(statement, ast.FunctionDef):
            defined[statement.name] = statement
        elif isinstance(statement, ast.Assign):
            defined[ast.unparse(statement.targets[0])] = statement
    if name not in defined:
        raise LookupError(f"{path} has no {name}")
    found, pending = set(), [name]
    while pending:
        found.add(used := pending.pop())
        pending += {n.id for n in ast.walk(defined[used]) if isinstance(n, ast.Name)} & defined.keys() - found
    return sorted((defined[each] for each in found), key=lambda statement: statement.lineno)
