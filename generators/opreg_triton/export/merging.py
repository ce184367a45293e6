"""Write two kernels that differ in a word, such as a kind of norm, as one that branches on a constant."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from opreg.emit.infix import indented
from opreg_triton.lines import words_in

_ASSIGNMENT = re.compile(r" *(?P<name>\w+) = (?P<value>.+)")


class _Statement(NamedTuple):
    comments: Sequence[str]  # above it
    head: str
    block: Sequence[str]

    @property
    def lines(self) -> list[str]:
        return [*self.comments, self.head, *indented(self.block)]


def with_common_names(first: Sequence[str], second: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """Where each body has a variable of its own for the same expression, both take the shorter name."""
    for k in range(len(second)):
        theirs = _ASSIGNMENT.fullmatch(second[k])
        if not theirs or theirs["name"] in words_in(first):
            continue
        for ours in filter(None, map(_ASSIGNMENT.fullmatch, reversed(first))):
            if ours["value"] == theirs["value"] and ours["name"] not in words_in(second):
                short, long = sorted((ours["name"], theirs["name"]), key=len)
                first, second = renamed(first, {long: short}), renamed(second, {long: short})
                break
    return first, second


def renamed(lines: Sequence[str], names: Mapping[str, str]) -> list[str]:
    return [re.sub(r"(?<![\w.])\w+", lambda word: names.get(word[0], word[0]), line) for line in lines]


def merged(condition: str, first: Sequence[str], second: Sequence[str]) -> list[str]:
    """A body that does as `first` does where a condition holds, and elsewhere as `second`."""
    ours, theirs = _statements(first), _statements(second)
    our_heads, their_heads = ([each.head for each in reversed(statements)] for statements in (ours, theirs))
    lines = []
    # Matched from the end, so that the loops that store are paired.
    matcher = SequenceMatcher(None, our_heads, their_heads, autojunk=False)
    for tag, a, a_end, b, b_end in reversed(matcher.get_opcodes()):
        own, other = ours[::-1][a:a_end][::-1], theirs[::-1][b:b_end][::-1]
        if tag != "equal":
            lines += _either(condition, own, other)
            continue
        for statement, twin in zip(own, other, strict=True):
            lines += statement._replace(block=merged(condition, statement.block, twin.block)).lines
    return lines


def _either(condition: str, first: Sequence[_Statement], second: Sequence[_Statement]) -> list[str]:
    shared = first[0].comments if first and second and first[0].comments == second[0].comments else []
    ours, theirs = ([line for each in side for line in each.lines][len(shared) :] for side in (first, second))
    if not ours:
        return [f"if not ({condition}):", *indented(theirs)]
    return [*shared, f"if {condition}:", *indented(ours), *(["else:", *indented(theirs)] if theirs else [])]


def _statements(lines: Sequence[str]) -> list[_Statement]:
    """No kernel has an `else`, so each line that is not indented starts one."""
    found: list[_Statement] = []
    comments: list[str] = []
    for line in lines:
        if line.startswith("    "):
            found[-1] = found[-1]._replace(block=[*found[-1].block, line.removeprefix("    ")])
        elif line.startswith("#"):
            comments.append(line)
        else:
            found.append(_Statement(comments, line, []))
            comments = []
    return found
