"""Run a kernel's cases, then shrink, explain and save a failure of each kind."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from opreg.dtypes import Array
from opreg.errors import Unsupported
from opreg.runtime.tensor_files import write_tensors
from opreg.testing.judge import failure_text
from opreg.verify.cases import Trial
from opreg.verify.claims import Claims, Layout
from opreg.verify.isolation import IsolatedKernel
from opreg.verify.shrink import shrink
from opreg.verify.verdict import Standard, Verdict, judge

KINDS_EXPLAINED = 4
SECONDS_TO_SHRINK = 20
READABLE_SIZE = 4096  # elements: enough to show a pattern, and few enough to see each in a picture


@dataclass
class Session:
    claims: Claims
    kernel: IsolatedKernel
    standard: Standard
    ran: Counter[tuple[str, Layout]] = field(default_factory=Counter)  # by variant and layout
    failed: Counter[tuple[str, Layout]] = field(default_factory=Counter)
    not_run: Counter[str] = field(default_factory=Counter)  # by reason
    examples: dict[str, Verdict] = field(default_factory=dict)  # by kind of fault
    widths: dict[int, bool] = field(default_factory=dict)  # last extents of contiguous cases: did all pass?
    near_misses: int = 0

    @property
    def saw_values(self) -> bool:
        """Empty cases pass almost any kernel."""
        return any(layout != Layout.EMPTY for _, layout in self.ran)

    def judge(self, trial: Trial) -> Verdict:
        verdict = judge(trial, self.kernel, self.standard)
        if any("outside the tensor" in fault for fault in verdict.faults):
            self.kernel.stop()  # the stray write may have gone past the guard bytes
        return verdict

    def run(self, trials: Iterable[Trial]) -> Iterator[Verdict]:
        """Yields the failures as they come. Raises `OracleError`."""
        for trial in trials:
            try:
                verdict = self.judge(trial)
            except Unsupported as gap:
                self.not_run[str(gap).partition("\n")[0]] += 1
                continue
            self.ran[trial.variant.label, trial.layout] += 1
            if trial.layout == Layout.CONTIGUOUS and trial.axes:
                width = trial.plan.extents[trial.axes[-1]]
                self.widths[width] = self.widths.get(width, True) and not verdict.faults
            if verdict.faults:
                self.failed[trial.variant.label, trial.layout] += 1
                self.near_misses += "one rounding step" in verdict.summary
                rival = self.examples.get(verdict.kind, verdict)
                self.examples[verdict.kind] = min(rival, verdict, key=_awkwardness)
                yield verdict

    def explanations(self, command: str, folder: Path, shrinks: bool, plots: bool) -> Iterator[str]:
        """`command` is the one that started this session, without `--case`."""
        for failure in sorted(self.examples.values(), key=_awkwardness)[:KINDS_EXPLAINED]:
            folder.mkdir(parents=True, exist_ok=True)
            lines = [failure_text(failure.trial, failure.faults, f"{command} --case {failure.trial.name}")]
            if plots and failure.mismatches:
                from opreg.verify.plot import plot

                plot(failure, picture := _path(folder, failure.trial, ".png"))
                lines.append(f"error map: {picture}")
            smallest = shrink(failure, self.claims, self.judge, SECONDS_TO_SHRINK if shrinks else 0)
            if smallest is not failure:
                text = failure_text(
                    smallest.trial, smallest.faults, f"{command} --case {smallest.trial.name}"
                )
                lines.append(f"smallest failing shape: {text}")
            yield "\n".join([*lines, *_save(smallest, folder)])

    def hints(self) -> Iterator[str]:
        """What only the cases together can tell."""
        if self.standard == Standard.INTERVALS and self.near_misses >= 5:
            yield "Some cases miss by one rounding step. If intermediates are rounded, try --standard cann."
        good, bad = (
            [width for width, passed in self.widths.items() if passed == side] for side in (True, False)
        )
        if len(good) < 5 or len(bad) < 3:
            return
        if sum(width < min(bad) for width in good) >= 5:
            yield f"Contiguous cases fail only where the last axis has {min(bad):,} elements or more."
        good_powers = sum(map(_is_power, good))
        if good_powers >= 3 and not any(map(_is_power, bad)) and len(bad) > len(good) - good_powers:
            yield "Contiguous cases fail only where the last axis is not a power of two."

    def table(self) -> list[str]:
        """Passed cases over all cases, by dtype and layout."""
        layouts = [layout for layout in Layout if any(layout == key[1] for key in self.ran)]
        rows = [["passed", *layouts]]
        for label in dict.fromkeys(label for label, _ in self.ran):
            counts = ((self.ran[label, layout], self.failed[label, layout]) for layout in layouts)
            rows.append([label, *(f"{ran - failed}/{ran}" for ran, failed in counts)])
        width = max(len(row[0]) for row in rows)
        return [row[0].ljust(width) + "".join(f"{cell:>12}" for cell in row[1:]) for row in rows]


def _is_power(extent: int) -> bool:
    return extent.bit_count() == 1


def _awkwardness(verdict: Verdict) -> tuple[bool, bool, bool, float]:
    """The best example is dense, can be shrunk, and has rows and columns to show a pattern in."""
    trial = verdict.trial
    size = max(math.prod(view.shape) for view in trial.plan.tensors.values())
    return (
        trial.layout != Layout.CONTIGUOUS,
        trial.from_spec,
        len(trial.axes) < 2,
        abs(math.log2(max(size, 1) / READABLE_SIZE)),
    )


def _path(folder: Path, trial: Trial, suffix: str) -> Path:
    return folder / f"{trial.op.name}-{trial.name}{suffix}"


def _save(verdict: Verdict, folder: Path) -> Iterator[str]:
    trial = verdict.trial
    drawn = trial.draw()
    inputs = {name: drawn[name] for name, shape in trial.shapes.items() if shape is not None}
    write_tensors(path := _path(folder, trial, ".safetensors"), inputs, {**trial.numbers, **trial.arguments})
    yield f"inputs, for `opreg run`: {path}"
    outputs: dict[str, Array] = {}
    for name, (got, bounds, wrong) in verdict.mismatches.items():
        outputs |= {
            name: got,
            f"{name}.lower": bounds.lower,
            f"{name}.upper": bounds.upper,
            f"{name}.wrong": wrong,
        }
    if outputs and trial.backward:
        outputs |= {f"{name}.grad": array for name, array in trial.draw_incoming().items()}
    if outputs:
        write_tensors(path := _path(folder, trial, ".outputs.safetensors"), outputs)
        yield f"the kernel's outputs, and what was allowed: {path}"
