"""Plant single faults in generated kernels, and count how many their generated tests catch."""

import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.mutants import report, results
from benchmarks.mutants.faults import FAULTS
from benchmarks.mutants.rule import SEED
from benchmarks.mutants.sampling import Mutant, sample, stale_faults
from benchmarks.mutants.trial import try_mutants

GENERATED = Path(__file__).parents[2] / "generated"


def main(words: Sequence[str], backend: str | None, seed: int, jobs: int | None, saved: Path | None) -> int:
    backends = [backend] if backend else list(FAULTS)
    drawn = [mutant for name in backends for mutant in sample(GENERATED, name, seed)]
    mutants = [mutant for mutant in drawn if not words or any(word in mutant.name for word in words)]
    with tempfile.TemporaryDirectory() as scratch:
        saved = saved.absolute() if saved else Path(scratch, "results.jsonl")
        done = results.load(saved)
        for name in backends:
            _try([m for m in mutants if m.backend == name and m.name not in done], Path(scratch), saved, jobs)
        done = results.load(saved)
    found = {mutant: done[mutant.name] for mutant in mutants}

    complaints = [f"no place for {f.pattern}" for name in backends for f in stale_faults(GENERATED, name)]
    complaints += report.wrong_verdicts(found)
    if not found:
        complaints.append("no mutant has one of these words in its name")
    if not words and not backend:
        complaints += report.shortfalls(found)
        complaints += report.stale_verdicts(drawn) if seed == SEED else []
    print("", *report.summary(found), *complaints, sep="\n")
    return bool(complaints)


def _try(mutants: Sequence[Mutant], scratch: Path, saved: Path, jobs: int | None) -> None:
    by_op: dict[str, list[Mutant]] = {}
    for mutant in mutants:
        by_op.setdefault(mutant.op, []).append(mutant)
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        list(pool.map(partial(try_mutants, GENERATED, scratch, saved), by_op.values()))


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="try only the mutants whose name has one of these")
    parser.add_argument("--backend", choices=FAULTS)
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--saved", type=Path, help="keep results in this file, and skip the mutants in it")
    sys.exit(main(**vars(parser.parse_args())))
