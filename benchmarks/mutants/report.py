"""Set the results beside survivors.yaml, which accounts for each mutant that the tests pass."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks.mutants.sampling import Mutant
from benchmarks.mutants.trial import Outcome, Result

HARMLESS, ALLOWED, MISSED = "change no result", "stay within the bounds", "missed"
FEWEST_MUTANTS, LEAST_SHARE_CAUGHT = 500, 0.98

Results = Mapping[Mutant, Result]


@cache
def verdicts() -> dict[str, str]:
    """By the name of each listed survivor."""
    listed = YAML(typ="safe").load(Path(__file__).with_name("survivors.yaml"))
    return {name: verdict for verdict in listed for names in listed[verdict].values() for name in names}


def summary(results: Results) -> Iterator[str]:
    built, counted = _built(results), _without(HARMLESS, _built(results))
    yield (
        f"{len(results)} mutants: {len(results) - len(built)} did not build, "
        f"{len(built) - len(counted)} can change no result, and {len(counted)} count.\n"
    )
    yield "| Mutants | Count | Quick tier | Full tier | Hand-written style |"
    yield "| --- | ---: | ---: | ---: | ---: |"
    keys: list[Callable[[Mutant], str]] = [lambda m: m.backend, lambda m: m.kind, lambda m: m.family]
    groups: dict[str, Results] = {
        group: {mutant: result for mutant, result in counted.items() if key(mutant) == group}
        for key in keys
        for group in sorted(set(map(key, counted)))
    }
    groups |= {"all": counted, "all that can leave the bounds": _without(ALLOWED, counted)}
    for group, own in groups.items():
        caught = [
            sum(outcome == Outcome.CAUGHT for outcome in column) for column in zip(*own.values(), strict=True)
        ]
        yield f"| {group} | {len(own)} | {' | '.join(f'{n} ({n / len(own):.1%})' for n in caught)} |"


def complaints(results: Results, is_whole: bool) -> Iterator[str]:
    for mutant, result in _built(results).items():
        if (result.full == Outcome.PASSED) != (mutant.name in verdicts()):
            listing = "not in" if result.full == Outcome.PASSED else "caught, but still in"
            yield f"{listing} survivors.yaml: {mutant.name}"
    wrong = _without(ALLOWED, _without(HARMLESS, _built(results)))  # no sound test can fail the others
    caught = [result.full == Outcome.CAUGHT for result in wrong.values()]
    if is_whole and (len(caught) < FEWEST_MUTANTS or sum(caught) < LEAST_SHARE_CAUGHT * len(caught)):
        yield f"the tests must catch {LEAST_SHARE_CAUGHT:.0%} of at least {FEWEST_MUTANTS} mutants"


def _built(results: Results) -> Results:
    return {mutant: result for mutant, result in results.items() if result.full != Outcome.REJECTED}


def _without(verdict: str, results: Results) -> Results:
    return {mutant: result for mutant, result in results.items() if verdicts().get(mutant.name) != verdict}
