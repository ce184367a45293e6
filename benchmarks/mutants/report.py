"""Set the results beside survivors.yaml, which lists the mutants that no sound test can catch."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks.mutants.sampling import SAMPLE, Mutant
from benchmarks.mutants.trial import Outcome, Result

HARMLESS, ALLOWED = "change no result", "stay within the bounds"
LEAST_SHARE_CAUGHT = 0.98

Results = Mapping[Mutant, Result]


@cache
def verdicts() -> dict[str, str]:
    """By the name of each listed survivor."""
    listed = YAML(typ="safe").load(Path(__file__).with_name("survivors.yaml"))
    return {name: verdict for verdict in listed for names in listed[verdict].values() for name in names}


def summary(results: Results) -> Iterator[str]:
    built, counted = _built(results), _counted(results)
    yield (
        f"{len(results)} mutants: {len(results) - len(built)} only raised an error, "
        f"{len(built) - len(counted)} give no wrong result, and {len(counted)} count.\n"
    )
    yield "| Fault | Mutants | Quick tier | Hand-written style |"
    yield "| --- | ---: | ---: | ---: |"
    groups: dict[str, Results] = {
        kind: {mutant: result for mutant, result in counted.items() if mutant.kind == kind}
        for kind in sorted({mutant.kind for mutant in counted})
    }
    for group, own in {**groups, "all that count": counted, "all that ran": built}.items():
        caught = [column.count(Outcome.CAUGHT) for column in zip(*own.values(), strict=True)]
        yield f"| {group} | {len(own)} | {' | '.join(f'{n} ({n / len(own):.1%})' for n in caught)} |"


def missed(results: Results) -> list[str]:
    return [f"missed: {m.name}" for m, result in _counted(results).items() if result.quick == Outcome.PASSED]


def complaints(results: Results, is_whole: bool) -> Iterator[str]:
    for mutant, result in results.items():
        if result.quick == Outcome.CAUGHT and verdicts().get(mutant.name) in (HARMLESS, ALLOWED):
            yield f"caught, though survivors.yaml says that it cannot be: {mutant.name}"
    counted = len(_counted(results))
    fewest = sum(SAMPLE[next(iter(results)).backend]) * 3 // 4 if results else 1
    if is_whole and (counted < fewest or counted - len(missed(results)) < LEAST_SHARE_CAUGHT * counted):
        yield f"the tests must catch {LEAST_SHARE_CAUGHT:.0%} of at least {fewest} mutants"


def _built(results: Results) -> Results:
    return {mutant: result for mutant, result in results.items() if result.quick != Outcome.REJECTED}


def _counted(results: Results) -> Results:
    """A survivor that is not listed counts, as a miss."""
    listed = {name for name, verdict in verdicts().items() if verdict in (HARMLESS, ALLOWED)}
    return {mutant: result for mutant, result in _built(results).items() if mutant.name not in listed}
