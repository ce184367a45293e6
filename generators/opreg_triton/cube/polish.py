"""Passes over a kernel's finished lines, which make them read better and change nothing that it does."""

import re
from collections.abc import Iterable, Sequence


def words_in(lines: Iterable[str]) -> list[str]:
    """The names that they use, outside comments."""
    code = [line for line in lines if not line.lstrip().startswith("#")]
    return re.findall(r"(?<![\w.])\w+", "\n".join(code))


def without_unused(lines: Sequence[str], names: Iterable[str]) -> list[str]:
    """Drop the assignments to those of these names that nothing reads."""
    words = words_in(lines)
    assigned = [line.partition(" = ")[0].strip() for line in lines]
    unused = {name for name in names if words.count(name) == assigned.count(name)}
    return [line for line, name in zip(lines, assigned, strict=True) if name not in unused]


def with_ifs_merged(lines: Sequence[str], head: str) -> list[str]:
    """Blocks that follow each other and start with this `if` become one."""
    merged: list[str] = []
    is_open, indent = False, ""
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if is_open and line.lstrip().startswith("#") and following.strip() == head:
            merged.append(f"    {line}")
            continue
        if line.strip() == head and is_open:
            continue
        if line.strip() == head:
            is_open, indent = True, line.removesuffix(head) + " "
        elif not line.startswith(indent):
            is_open = False
        merged.append(line)
    return merged
