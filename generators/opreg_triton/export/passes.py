"""What a kernel's passes over a row all load and compute becomes one function, which each of them calls."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, takewhile
from typing import NamedTuple

from opreg.emit import Names
from opreg.emit.formatting import LINE_LENGTH
from opreg_triton.export.function import MOST_PARAMETERS
from opreg_triton.export.helpers import Helpers
from opreg_triton.lines import words_in
from opreg_triton.walker import Kernel

_PASS = re.compile(r"( *)for (trip\w*|first_column\w*) in range\(.*\):")
_ASSIGNMENT = re.compile(r"(\w+) \+?= (.+)")
_SUMMARY = "One tile of the rows, for each pass over them."
_FRAME = 6  # the lines of a function, besides its statements
_LEAST_SAVING = 3  # lines, for which a reader would rather look a function up


class Pass(NamedTuple):
    lines: range  # of its body, in the kernel's
    indent: str
    body: Sequence[str]  # without that indent


class _Shared(NamedTuple):
    """Statements, and the passes that have them all."""

    statements: Sequence[str]
    passes: Sequence[Pass]
    parameters: Sequence[str]
    results: Sequence[str]

    def call(self, name: str) -> str:
        return f"{', '.join(self.results)} = {name}({', '.join(self.parameters)})"

    def saving(self, name: str) -> int:
        """A formatter gives three lines to a call that is too long for one."""
        width = len(self.call(name)) + 4
        calls = sum(1 if width + len(each.indent) <= LINE_LENGTH else 3 for each in self.passes)
        return len(self.statements) * (len(self.passes) - 1) - calls - _FRAME


def with_shared_loads(kernels: Sequence[Kernel], helpers: Helpers) -> list[Kernel]:
    """Each kernel comes after its function, if one saves lines."""
    found, names = [], Names(helpers.names)
    for kernel in kernels:
        name = names.of(kernel.name, "read")
        options = [each for each in _options(kernel) if len(each.parameters) <= MOST_PARAMETERS]
        best = max(options, key=lambda each: each.saving(f"_{name}"), default=None)
        if best is None or best.saving(f"_{name}") < _LEAST_SAVING:
            found.append(kernel)
        else:
            found += _split(kernel, best, f"_{name}")
    return found


def _split(kernel: Kernel, shared: _Shared, name: str) -> list[Kernel]:
    body = list(kernel.body)
    for each in reversed(shared.passes):
        first = each.body.index(shared.statements[0])
        rest = [line for line in each.body[first:] if line not in shared.statements]
        lines = [*each.body[:first], shared.call(name), *rest]
        body[each.lines.start : each.lines.stop] = [each.indent + line for line in lines]
    constants = re.findall(r"(\w+): tl.constexpr", "\n".join([*kernel.parameters, *kernel.body]))
    parameters = [f"{each}: tl.constexpr" if each in constants else each for each in shared.parameters]
    statements = [*shared.statements, f"return {', '.join(shared.results)}"]
    return [Kernel(name, _SUMMARY, parameters, [], statements), kernel._replace(body=body)]


def _options(kernel: Kernel) -> Iterator[_Shared]:
    """For any passes, with and without the first statements, which find the tile."""
    passes = passes_of(kernel.body)
    bound = re.findall(r"^ *(?:for )?(\w+)(?: in |: | = )", "\n".join(kernel.body), re.MULTILINE)
    variables = list(dict.fromkeys([*(each.partition(":")[0] for each in kernel.parameters), *bound]))
    variables.sort(key=str.isupper)
    for count in range(len(passes), 1, -1):
        for chosen in combinations(passes, count):
            for start in range(len(chosen[0].body)):
                statements = _common(chosen, start)
                own = [_target(line) for line in statements]
                others = words_in([line for each in chosen for line in each.body if line not in statements])
                parameters = [name for name in variables if name in words_in(statements) and name not in own]
                results = [name for name in dict.fromkeys(own) if name in others]
                if results and any("tl.load(" in line for line in statements):
                    yield _Shared(statements, chosen, parameters, results)


def passes_of(body: Sequence[str]) -> list[Pass]:
    """The innermost loops along a row."""
    found = []
    for k, line in enumerate(body):
        if head := _PASS.fullmatch(line):
            indent = f"{head[1]}    "
            end = next((j for j in range(k + 1, len(body)) if not body[j].startswith(indent)), len(body))
            own = [each.removeprefix(indent) for each in body[k + 1 : end]]
            if not any(each.lstrip().startswith("for ") for each in own):
                found.append(Pass(range(k + 1, end), indent, own))
    return found


def _common(passes: Sequence[Pass], start: int) -> list[str]:
    """The first pass's statement at `start`, and those after it that every pass can run along with it."""
    first, *later = passes[0].body[start:]
    if not all(first in each.body for each in passes):
        return []
    found: list[str] = []
    for line in (first, *later):
        if _ASSIGNMENT.fullmatch(line) and all(_can_move(line, found, each.body) for each in passes):
            found.append(line)
    return found if found[:1] == [first] else []


def _can_move(line: str, moved: Sequence[str], body: Sequence[str]) -> bool:
    """Whether a statement does the same if it runs right after those that have moved to the first's place."""
    reading = list(takewhile(lambda each: not re.search(r"tl\.(store|atomic)|_atomic", each), body))
    if reading.count(line) != 1:
        return False
    target, place = _target(line), body.index(line)
    start = body.index(moved[0]) if moved else place
    passed = [each for each in body[start:place] if each not in moved]
    # A running value is read before it is set, and must outlive the call.
    is_running = " += " in line or target in words_in([line.partition("= ")[2]])
    if place < start or (is_running and target not in map(_target, moved)):
        return False
    if target in words_in([*passed, *(each for each in moved if _target(each) != target)]):
        return False
    return set(words_in([line])).isdisjoint(map(_target, passed))


def _target(line: str) -> str:
    """The variable that a line sets, at any depth."""
    assignment = _ASSIGNMENT.fullmatch(line.lstrip())
    return assignment[1] if assignment else ""
