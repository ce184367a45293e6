"""Find where each fault fits, and draw a seeded sample of the places."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from benchmarks.mutants.faults import FAULTS, OWN_FILE, Fault
from benchmarks.mutants.rule import DRAWN, OPS
from opreg.backend import get_backend
from opreg.cache import digest

_OWN_FILES = {"triton": "{}.py", "pypto": "{}.py", "cpp": "ops/{}.h"}
_KERNELS = {
    "triton": r"\n\):\n.*?\n\n\n|\ndef [^\n]*out=None\).*",
    "pypto": r"\n +valid_\w+ = .*?\n\n\n",
    "cpp": r"\n    ForEach.*\n}\n|\n    if constexpr.*\n}\n",
}
_COMMENT = re.compile(r'\s*(#|//|""")')
# Numbers and operators on these lines place tiles. They are no part of a formula.
_BOOKKEEPING = re.compile(
    r"tile|offsets|_ptr|_stride|BLOCK_|mask = |range\(|keep_?dim|AXIS|share_length|out=None"
    r"|lanes\.(along|stretch)|_lanes\b|trip|matrix"
    r"|valid|view_|pypto\.(view|loop|expand_clone)"
)


class Mutant(NamedTuple):
    name: str  # stays the same as long as the line does
    backend: str
    op: str
    fault: Fault
    path: str  # within the backend's folder
    function: str  # in which the edit lies; empty in C++
    span: tuple[int, int]
    replacement: str

    @property
    def kind(self) -> str:
        return "gradient" if "_backward" in self.op else self.fault.kind

    @property
    def is_shared(self) -> bool:
        return self.fault.file != OWN_FILE

    def applied(self, text: str) -> str:
        return text[: self.span[0]] + self.replacement + text[self.span[1] :]


def sample(generated: Path, backend: str, seed: int) -> list[Mutant]:
    """Within a kind, the faults take turns, and so do the ops of each fault: rare ones are drawn too."""
    found = {mutant.name: mutant for mutant in _every_mutant(generated, backend, FAULTS[backend])}
    shuffled = [found[name] for name in sorted(found, key=lambda name: digest(str(seed), name))]
    keys: list[Callable[[Mutant], object]] = [lambda m: m.fault.kind, lambda m: m.fault, lambda m: m.op]
    chosen = []
    for kind, count in DRAWN[backend].items():
        chosen += _in_turns([mutant for mutant in shuffled if mutant.kind == kind], keys)[:count]
    return chosen


def stale_faults(generated: Path, backend: str) -> list[Fault]:
    """Those that fit nowhere, since the code that they were written for has changed."""
    own = [fault for fault in FAULTS[backend] if fault.kind != "operator"]
    fitting = {mutant.fault for mutant in _every_mutant(generated, backend, own)}
    return [fault for fault in own if fault not in fitting]


def _in_turns(mutants: list[Mutant], keys: Sequence[Callable[[Mutant], object]]) -> list[Mutant]:
    if not keys:
        return mutants
    groups: dict[object, list[Mutant]] = {}
    for mutant in mutants:
        groups.setdefault(keys[0](mutant), []).append(mutant)
    turns = zip_longest(*(_in_turns(group, keys[1:]) for group in groups.values()))
    return [mutant for mutant in chain.from_iterable(turns) if mutant]


def _every_mutant(generated: Path, backend: str, faults: Sequence[Fault]) -> Iterator[Mutant]:
    folder = generated / get_backend(backend).folder
    for op in OPS[backend]:
        own_file = _OWN_FILES[backend].format(op)
        own_text = (folder / own_file).read_text(encoding="utf-8")
        code = "".join(line for line in own_text.splitlines(keepends=True) if not _COMMENT.match(line))
        kernels = [range(*match.span()) for match in re.finditer(_KERNELS[backend], own_text, re.DOTALL)]
        for fault in (fault for fault in faults if re.search(fault.needs, code)):
            if fault.file == OWN_FILE:
                yield from _mutants(backend, op, fault, own_file, own_text, kernels)
            elif "_backward" not in op:
                text = (folder / fault.file).read_text(encoding="utf-8")
                yield from _mutants(backend, op, fault, fault.file, text, [range(len(text))])


def _mutants(
    backend: str, op: str, fault: Fault, path: str, text: str, within: Sequence[range]
) -> Iterator[Mutant]:
    """Each is named by its line, with the edit marked."""
    seen = Counter[str]()
    for match in re.finditer(fault.pattern, text):
        start, end = match.span()
        before, after = text[text.rfind("\n", 0, start) + 1 : start], text[end : text.find("\n", end)]
        if _COMMENT.match(before) or not any(start in body for body in within):
            continue
        if fault.kind in ("operator", "constant") and _BOOKKEEPING.search(before + after):
            continue
        new = fault.replacement(match) if callable(fault.replacement) else match.expand(fault.replacement)
        heading = re.compile(r"\ndef (\w+)").match(text, max(text.rfind("\ndef ", 0, start), 0))
        function = heading[1] if heading and fault.file == OWN_FILE else ""
        edit = " ".join(f"{before.lstrip()[-24:]}[{match[0][:40]} => {new[:50]}]{after[:12]}".split())
        name = f"{backend} {op}: in {function or path}, {edit}"
        seen[name] += 1
        if seen[name] > 1:
            name += f" ({seen[name]})"
        yield Mutant(name, backend, op, fault, path, function, (start, end), new)
