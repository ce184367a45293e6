"""Find the smallest shape on which a kernel fails in the same way."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from opreg.errors import Unsupported
from opreg.testing.sketch import Sketch
from opreg.verify.cases import Trial, fit
from opreg.verify.claims import Claims
from opreg.verify.verdict import OracleError, Verdict

# A fault comes and goes with the extent, so bisecting alone would miss the first tile's edge.
LADDER = sorted({1, 2, 3, 4, 5, 6, *(2**k + step for k in range(3, 25) for step in (-1, 0, 1))})


def shrink(failure: Verdict, claims: Claims, judge: Callable[[Trial], Verdict], seconds: float) -> Verdict:
    """Axis by axis, innermost first, until none gets shorter or the time is up."""
    deadline, variant, tried = time.monotonic() + seconds, failure.trial.variant, {failure.trial.name}
    smallest = failure

    def size(trial: Trial) -> int:
        return sum(trial.plan.extents.values())

    def fails_with(axis: int, extent: int) -> bool:
        nonlocal smallest
        sketch: Sketch = smallest.trial.sketch or Sketch(())
        trial = fit(
            replace(sketch, extents=(*sketch.extents[:axis], extent, *sketch.extents[axis + 1 :])),
            variant,
            claims,
        )
        if (
            not trial
            or trial.name in tried
            or size(trial) >= size(smallest.trial)
            or time.monotonic() > deadline
        ):
            return False
        tried.add(trial.name)
        with suppress(OracleError, Unsupported):
            if (verdict := judge(trial)).faults and verdict.kind == failure.kind:
                smallest = verdict
        return smallest.trial is trial

    before = None
    while smallest is not before and smallest.trial.sketch:
        before = smallest
        for axis, extent in reversed(list(enumerate(smallest.trial.sketch.extents))):
            passes = 0
            for rung in LADDER:
                if rung >= extent:
                    continue
                if fails_with(axis, rung):
                    extent = rung
                    break
                passes = rung
            while extent - passes > 1:
                middle = (passes + extent) // 2
                passes, extent = (passes, middle) if fails_with(axis, middle) else (middle, extent)
    return smallest
