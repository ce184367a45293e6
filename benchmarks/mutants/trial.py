"""Run mutants on their op's cases, each in a fork of a warm process and up to the first case that fails."""

import gc
import multiprocessing
import os
import shutil
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import opreg
from benchmarks.mutants import handwritten, results
from benchmarks.mutants.results import Outcome, Result
from benchmarks.mutants.routes import ROUTES, Route
from benchmarks.mutants.rule import SECONDS_TO_HANG
from benchmarks.mutants.sampling import Mutant
from opreg.backend import get_backend
from opreg.op import Op, Variant
from opreg.spec.catalogue import CATALOGUE, spec_files
from opreg.testing import Case, sharing, spec_of

_WRONG_RESULT = (
    "elements are wrong",
    "were written",
    "was changed",
    "outside the kernel's tensors",
    "no IndexError was raised",
)
_FORK = multiprocessing.get_context("fork")


def try_mutants(generated: Path, scratch: Path, saved: Path, mutants: Sequence[Mutant]) -> None:
    """They are all of one backend and op."""
    route = _route(generated, scratch, mutants[0].backend)
    op = spec_of(generated / "spec", mutants[0].op)
    for mutant in mutants:
        result = _try(route, op, mutant)
        results.save(saved, mutant.name, result)
        print(f"{result.alone.name.lower():6} {mutant.name}", flush=True)


def _try(route: Route, op: Op, mutant: Mutant) -> Result:
    thin = _reaching(route, mutant, _cases(route, op, is_thin=True))
    in_thin = {case.name for case in thin}
    # Those of both runs come first, so that one failure mostly answers for both.
    alone = _reaching(route, mutant, _cases(route, op, is_thin=False))
    alone.sort(key=lambda case: case.name not in in_thin)
    outcome, count = _run(route, mutant, alone, route.check)
    failed = "" if outcome == Outcome.PASSED else alone[count].name
    if failed:
        _check_without_fault(route, alone[count])
    if outcome == Outcome.RAISED:
        return Result(outcome, outcome, outcome, failed)

    thin_outcome: Outcome = outcome
    if failed not in in_thin:
        passed = {case.name for case in alone[:count]}
        thin_outcome, _ = _run(route, mutant, [c for c in thin if c.name not in passed], route.check)
    for other in sharing.stand_ins(op, _catalogue(route.name)) if mutant.is_shared else ():
        if thin_outcome == Outcome.PASSED and other.name != op.name:
            thin_outcome, _ = _run(route, mutant, _cases(route, other, is_thin=True), route.check)

    usual = _reaching(route, mutant, handwritten.cases(op, get_backend(route.name).variants(op)))
    usual_outcome, _ = _run(route, mutant, usual, partial(handwritten.check, route))
    return Result(outcome, thin_outcome, usual_outcome, failed)


@cache
def _route(generated: Path, scratch: Path, backend: str) -> Route:
    """Each worker plants faults in a copy of its own."""
    sys.dont_write_bytecode = True  # a fault may leave a file's size and time as they were
    os.environ.update(OPREG_TIER="quick", OMP_NUM_THREADS="1")
    name = get_backend(backend).folder
    ignored = shutil.ignore_patterns("__pycache__", "tests")
    copy = shutil.copytree(generated / name, scratch / str(os.getpid()) / name, ignore=ignored)
    return ROUTES[backend](Path(copy))


@cache
def _catalogue(backend: str) -> dict[Op, list[Variant]]:
    variants = {op: get_backend(backend).variants(op) for op in map(opreg.load, spec_files(CATALOGUE))}
    return {op: own for op, own in variants.items() if own}


@cache
def _cases(route: Route, op: Op, is_thin: bool) -> list[Case]:
    if not is_thin:
        return route.cases(op)
    with sharing.shared_addressing(_catalogue(route.name), thin=True):
        return route.cases(op)


@cache
def _check_without_fault(route: Route, case: Case) -> None:
    """A case that fails anyway ends the run."""
    route.check(case)


def _reaching(route: Route, mutant: Mutant, cases: Sequence[Case]) -> list[Case]:
    """Without those that never run the mutant's kernel."""
    if mutant.function in ("", mutant.op):
        return list(cases)
    return [case for case in cases if mutant.function in (_kernels(route, case) or [mutant.function])]


@cache
def _kernels(route: Route, case: Case) -> set[str] | None:
    return route.kernels(case)


def _run(
    route: Route, mutant: Mutant, cases: Sequence[Case], check: Callable[[Case], None]
) -> tuple[Outcome, int]:
    """The outcome, and how many cases passed. A crash or a hang counts as caught."""
    if not cases:
        return Outcome.PASSED, 0
    passed = _FORK.RawValue("i", 0)

    def run() -> None:
        route.forget(mutant)
        try:
            for case in cases:
                signal.setitimer(signal.ITIMER_PROF, SECONDS_TO_HANG)
                check(case)
                passed.value += 1
        except Exception as error:
            message = "".join(traceback.format_exception_only(error))
            os._exit(Outcome.CAUGHT if any(words in message for words in _WRONG_RESULT) else Outcome.RAISED)
        os._exit(Outcome.PASSED)

    path = route.folder / mutant.path
    text = path.read_text(encoding="utf-8")
    path.write_text(mutant.applied(text), encoding="utf-8")
    try:
        gc.freeze()  # or the child's collector would copy every page
        child = _FORK.Process(target=run)
        child.start()
        child.join()
    finally:
        path.write_text(text, encoding="utf-8")
    assert child.exitcode is not None
    return Outcome.CAUGHT if child.exitcode < 0 else Outcome(child.exitcode), passed.value
