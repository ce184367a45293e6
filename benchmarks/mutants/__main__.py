"""python -m benchmarks.mutants [--backend NAME] [WORDS...]: all, or those whose name has a word."""

import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.mutants import report
from benchmarks.mutants.faults import FAULTS
from benchmarks.mutants.sampling import Mutant, sample, stale_faults
from benchmarks.mutants.trial import Result, try_mutant

GENERATED = Path(__file__).parents[2] / "generated"


def main(backend: str, words: Sequence[str], jobs: int | None) -> int:
    mutants = [m for m in sample(GENERATED, backend) if not words or any(word in m.name for word in words)]
    results: dict[Mutant, Result] = {}
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        tried = pool.map(partial(try_mutant, GENERATED, Path(scratch)), mutants)
        for mutant, result in zip(mutants, tried, strict=True):
            results[mutant] = result
            print(f"{len(results)} {' '.join(o.name.lower() for o in result)} {mutant.name}", flush=True)
    complaints = [f"no place for the fault {fault.pattern}" for fault in stale_faults(GENERATED, backend)]
    complaints += report.complaints(results, is_whole=not words)
    print("", *report.summary(results), "", *report.missed(results), *complaints, sep="\n")
    return bool(complaints)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--backend", choices=FAULTS, default="triton")
    parser.add_argument("--jobs", type=int)
    sys.exit(main(**vars(parser.parse_args())))
