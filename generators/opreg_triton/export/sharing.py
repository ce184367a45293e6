"""Steps that do the same to different tensors, such as norms of queries and of keys, share their kernels."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from opreg.emit import Names
from opreg_triton.export.merging import renamed
from opreg_triton.lines import words_in
from opreg_triton.walker import RESERVED, Kernel

_WORD = re.compile(r"(?<![\w.])[A-Za-z_]\w*")


def counterparts(first: Sequence[Kernel], second: Sequence[Kernel]) -> dict[str, str] | None:
    """For each variable of the first kernels, that of the second, if nothing else tells them apart."""
    ours, theirs = _code(first), _code(second)
    if _WORD.sub("_", ours) != _WORD.sub("_", theirs):
        return None
    pairs = set(zip(_WORD.findall(ours), _WORD.findall(theirs), strict=True))
    found = dict(sorted(pairs))
    if not len(pairs) == len(found) == len(set(found.values())):
        return None
    for kernel, other in zip(first, second, strict=True):
        if sorted(renamed(kernel.parameters, found)) != sorted(other.parameters):
            return None
    variables = _variables(first)
    return found if all(own == other or own in variables for own, other in pairs) else None


def neutral_names(
    kernels: Sequence[Kernel], others: Sequence[Mapping[str, str]], spare: Mapping[str, str]
) -> dict[str, str]:
    """For the variables that `others` call otherwise. `spare` has names for some that have nothing in common.

    `q_weight` and `k_weight` become `x_weight`, and `Hq` and `Hk` become `H`.
    """
    differing = [name for name in others[0] if any(each[name] != name for each in others)]
    names = Names([*RESERVED, *(name for name in others[0] if name not in differing)])
    found = {}
    for name in sorted(differing, key=words_in([_code(kernels)]).index):
        common = _in_common([name, *(each[name] for each in others)], spare.get(name))
        found[name] = names.fresh(common)
    return found


def with_names(kernels: Sequence[Kernel], names: Mapping[str, str]) -> Kernel:
    """The first of some counterparts, in names and quotes that suit them all."""
    kernel, body = kernels[0], []
    for statements in zip(*map(_with_comments, kernels), strict=True):
        body += _quotes([each[:-1] for each in statements], names) + renamed(statements[0][-1:], names)
    return kernel._replace(
        parameters=renamed(kernel.parameters, names),
        unspecialised=renamed(kernel.unspecialised, names),
        body=body,
    )


def without_repeats(launches: Sequence[str], variables: Sequence[str]) -> list[str]:
    """A launch does not work out again those of these variables that the one before has left as it needs."""
    found: list[str] = []
    current: dict[str, str] = {}  # by variable, the line that set it, while all that it read stays the same
    for line in launches:
        name = line.partition(" = ")[0].strip()
        if name in variables and current.get(name) == line:
            continue
        found.append(line)
        current = {own: each for own, each in current.items() if name not in words_in([each])}
        if name in variables and not line.startswith(" "):
            current[name] = line
    return found


def _with_comments(kernel: Kernel) -> list[list[str]]:
    """Each line of code, after the comments that stand above it."""
    found: list[list[str]] = [[]]
    for line in kernel.body:
        found[-1].append(line)
        if not _is_comment(line):
            found.append([])
    return found[:-1]


def _quotes(by_step: Sequence[Sequence[str]], names: Mapping[str, str]) -> list[str]:
    """Lines of the formula that differ only in names are quoted as one."""
    by_form: dict[str, list[str]] = {}
    for line in dict.fromkeys(line for lines in by_step for line in lines):
        by_form.setdefault(_WORD.sub("_", line), []).append(line)
    found = []
    for form, lines in by_form.items():
        if len(lines) != len(by_step) or any(set(lines) <= set(own) for own in by_step):
            found += lines
            continue
        words = [
            names[own[0]] if own[0] in names and own[0][0].isupper() else _in_common(own, None)
            for own in zip(*map(_WORD.findall, lines), strict=True)
        ]
        found.append(_WORD.sub("{}", form).format(*words))
    return found


def _in_common(names: Sequence[str], spare: str | None) -> str:
    split = [name.split("_") for name in names]
    if len(set(map(len, split))) > 1:
        return spare or "_".join(["x", *_common_start([each[::-1] for each in split])[::-1]])
    parts = []
    for own in zip(*split, strict=True):
        if len(set(own)) == 1 or own[0].isdigit():
            parts.append(own[0])
        else:
            parts.append("".join(_common_start(own)) or "x")
    if spare and "x" in parts:
        return spare
    return re.sub(r"^x(_x)+", "result", "_".join(parts))  # as for `q_lora` and `k_nope`


def _common_start(sequences: Sequence[Sequence[str]]) -> list[str]:
    columns = zip(*sequences, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def _code(kernels: Sequence[Kernel]) -> str:
    return "\n\n".join("\n".join(line for line in each.body if not _is_comment(line)) for each in kernels)


def _variables(kernels: Sequence[Kernel]) -> set[str]:
    parameters = {each.partition(":")[0] for kernel in kernels for each in kernel.parameters}
    return parameters.union(re.findall(r"^ *(?:for )?(\w+)(?: in | = )", _code(kernels), re.MULTILINE))


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")
