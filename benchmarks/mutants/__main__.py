"""python -m benchmarks.mutants [WORDS...]: all mutants, or those whose names contain one of the words."""

import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.mutants import report
from benchmarks.mutants.faults import FAULTS
from benchmarks.mutants.sampling import Mutant, sample
from benchmarks.mutants.trial import Result, try_mutant

GENERATED = Path(__file__).parents[2] / "generated"


def main(words: Sequence[str]) -> int:
    results: dict[Mutant, Result] = {}
    for backend in FAULTS:
        mutants = [m for m in sample(GENERATED, backend) if not words or any(w in m.name for w in words)]
        tries_full = [report.verdicts().get(mutant.name) != report.HARMLESS for mutant in mutants]
        with (
            tempfile.TemporaryDirectory() as scratch,
            ProcessPoolExecutor(None, get_context("spawn")) as pool,
        ):
            tried = pool.map(partial(try_mutant, GENERATED, Path(scratch)), mutants, tries_full)
            for mutant, result in zip(mutants, tried, strict=True):
                results[mutant] = result
                print(f"{len(results)} {' '.join(o.name.lower() for o in result)} {mutant.name}", flush=True)
    complaints = list(report.complaints(results, is_whole=not words))
    print("", *report.summary(results), "", *complaints, sep="\n")
    return bool(complaints)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
