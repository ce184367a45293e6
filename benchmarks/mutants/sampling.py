"""Find where each fault fits, and draw a fixed sample of the places."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from benchmarks.mutants.faults import FAULTS, OWN_FILE, Fault
from opreg.backend import get_backend
from opreg.cache import digest
from opreg.spec.catalogue import CATALOGUE, spec_files

# How many to draw in the ops' own files, and in shared ones. A shared C++ header takes a whole new build.
SAMPLE = {"triton": (254, 80), "pypto": (130, 40), "cpp": (90, 20)}

# The sample stays put as the catalogue grows, so that survivors.yaml does. A new kind of kernel adds an op.
OPS = """
    add atan2 bitwise_left_shift clamp floor_divide gelu lt mish partial_min pow prelu relu round sin triu
    where amax any argmax logsumexp mean sum var layer_norm log_softmax rms_norm scaled_masked_softmax
    softmax add_rms_norm_quant dynamic_quant group_quant rope swiglu_packed swiglu_quant
    causal_conv1d cummax cumsum embedding gather group_norm index_add softmax_router store_kv_cache topk
""".split()  # noqa: SIM905

_OWN_FILES = {"triton": "{}.py", "pypto": "{}.py", "cpp": "ops/{}.h"}
_KERNELS = {
    "triton": r"\n\):\n.*?\n\n\n|\ndef [^\n]*out=None\).*",
    "pypto": r"\n +valid_\w+ = .*?\n\n\n",
    "cpp": r"\n    ForEach.*\n}\n|\n    if constexpr.*\n}\n",
}
_COMMENT = re.compile(r'\s*(#|//|""")')
# Numbers and operators on these lines place tiles. They are no part of a formula.
_BOOKKEEPING = re.compile(
    r"tile|offsets|_ptr|mask = |range\(|keep_?dim|AXIS|share_length|out=None"
    r"|lanes\.(along|stretch)|_lanes\b|trip"
    r"|valid|pypto\.(view|loop|expand_clone)"
)


@dataclass(frozen=True)
class Mutant:
    name: str  # stays the same as long as the line does
    backend: str
    op: str
    family: str
    kind: str
    path: str  # within the generated folder
    text: str  # of the whole file, with the fault

    @property
    def is_shared(self) -> bool:
        return not self.path.endswith(f"/{_OWN_FILES[self.backend].format(self.op)}")


def sample(generated: Path, backend: str) -> list[Mutant]:
    """Kinds of fault and families of ops take turns, so that rare ones are drawn too. So do shared faults."""
    found = sorted(_every_mutant(generated, backend, FAULTS[backend]), key=lambda mutant: digest(mutant.name))
    chosen: list[Mutant] = []
    for is_shared, count in zip((False, True), SAMPLE[backend], strict=True):
        strata: dict[tuple[str, str], list[Mutant]] = {}
        for mutant in (m for m in found if m.is_shared == is_shared):
            edit = mutant.name.partition(": ")[2]
            strata.setdefault((mutant.kind, edit if is_shared else mutant.family), []).append(mutant)
        chosen += [*filter(None, chain.from_iterable(zip_longest(*strata.values())))][:count]
    return chosen


def stale_faults(generated: Path, backend: str) -> list[Fault]:
    """Those that fit nowhere, since the code that they were written for has changed."""
    own = [fault for fault in FAULTS[backend] if fault.kind != "operator"]
    return [fault for fault in own if not any(_every_mutant(generated, backend, [fault]))]


def _every_mutant(generated: Path, backend: str, faults: Sequence[Fault]) -> Iterator[Mutant]:
    folder = get_backend(backend).folder
    for spec in (spec for spec in spec_files(CATALOGUE) if spec.stem in OPS):
        own_file = _OWN_FILES[backend].format(spec.stem)
        own_text = (generated / folder / own_file).read_text(encoding="utf-8")
        code = "".join(line for line in own_text.splitlines(keepends=True) if not _COMMENT.match(line))
        for fault in (fault for fault in faults if re.search(fault.needs, code)):
            path = f"{folder}/{fault.file or own_file}"
            text = (generated / path).read_text(encoding="utf-8")
            for place, mutated in _applied(fault, text, _KERNELS[backend]):
                name = f"{backend} {spec.stem}: {place}"
                yield Mutant(name, backend, spec.stem, spec.parent.name, fault.kind, path, mutated)


def _applied(fault: Fault, text: str, kernels: str) -> Iterator[tuple[str, str]]:
    """For each place: its line with the edit marked, and the edited text."""
    bodies = [range(*match.span()) for match in re.finditer(kernels, text, re.DOTALL)]
    seen: list[str] = []
    for match in re.finditer(fault.pattern, text):
        start, end = match.span()
        before, after = text[:start].rpartition("\n")[2], text[end:].partition("\n")[0]
        if _COMMENT.match(before) or (fault.file == OWN_FILE and not any(start in body for body in bodies)):
            continue
        if fault.kind in ("operator", "constant") and _BOOKKEEPING.search(before + after):
            continue
        new = (
            match.expand(fault.replacement)
            if isinstance(fault.replacement, str)
            else fault.replacement(match)
        )
        function = "".join(f"in {name}, " for name in re.findall(r"^def (\w+)", text[:start], re.M)[-1:])
        edit = f"{before.lstrip()[-24:]}[{match[0][:40]} => {new[:50]}]{after[:12]}"
        seen.append(place := function + edit.strip())
        if seen.count(place) > 1:
            place += f" ({seen.count(place)})"
        yield place, text[:start] + new + text[end:]
