"""Cases and intervals for gathers, scatters, scans, top-k, segments, words and updates."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import opreg
from opreg.op import loads
from opreg.runtime.dispatch import step_plans
from opreg.testing import (
    Budget,
    Tiler,
    Tiling,
    acceptance,
    check_case,
    check_oracle,
    check_tightness,
    derive_cases,
    sharing,
)

SPECS = Path(__file__).with_name("forms")
NAN = np.nan


@cache
def load(name):
    return opreg.load(SPECS / f"{name}.yaml")


def kernel_of(function):
    def kernel(inputs, attrs, outputs):
        with np.errstate(all="ignore"):
            results = function(**inputs, **attrs)
        for output, result in zip(outputs.values(), results if len(outputs) > 1 else [results], strict=True):
            output[...] = result

    return kernel


@pytest.mark.parametrize("name", sorted(path.stem for path in SPECS.glob("*.yaml")))
def test_the_golden_and_the_oracle_lie_in_tight_intervals(name):
    cases = derive_cases(op := load(name))
    for case in cases:
        check_case(case, kernel_of(op.run))
        check_oracle(case)
    check_tightness(cases)


def store_without_its_condition(cache, slots, key):
    load("store").run(cache.copy(), slots, key)
    if len(cache):
        cache[slots] = key
    return cache


def store_that_loses_the_sign_of_zero(cache, slots, key):
    return load("store").run(cache, slots, key) + cache.dtype.type(0)


def lookup_that_wraps(ids, table):
    return table[ids]


def add_of_the_last_only(x, index, source, dim=-1):
    taken, added = load("placed").run(x, index, source, dim)[0], x.copy()
    np.put_along_axis(added, index, taken + source, dim)
    return taken, added


def scan_with_the_first_of_a_tie(x):
    sums, peaks, _ = load("scans").run(x)
    is_new = np.diff(peaks, prepend=peaks[:, :1]) != 0
    return sums, peaks, np.maximum.accumulate(np.where(is_new, np.arange(x.shape[1]), 0), 1)


def scan_in_its_own_dtype(x):
    return np.cumsum(x, 1, x.dtype), *load("scans").run(x)[1:]


def topk_with_the_last_of_a_tie(x, G, k):
    values, indices = load("choose").run(x[:, ::-1], G, k)
    return values, x.shape[1] - 1 - indices


def topk_with_nan_last(x, G, k):
    indices = np.argsort(-x, 1, kind="stable")[:, :k]
    return np.take_along_axis(x, indices, 1), indices


def loss_with_another_default(x, target, reduction="sum"):
    return load("words").run(x, target, reduction)


@pytest.mark.parametrize(
    ("name", "wrong", "said"),
    [
        ("store", store_without_its_condition, "elements are wrong"),
        ("store", store_that_loses_the_sign_of_zero, "only the sign of zero"),
        ("lookup", lookup_that_wraps, "no IndexError was raised"),
        ("placed", add_of_the_last_only, "added: "),
        ("scans", scan_with_the_first_of_a_tie, "places: "),
        ("scans", scan_in_its_own_dtype, "sums: "),
        ("choose", topk_with_the_last_of_a_tie, "indices: "),
        ("choose", topk_with_nan_last, "values: "),
        ("words", loss_with_another_default, "defaults"),
    ],
)
def test_the_usual_faults_are_caught(name, wrong, said):
    with pytest.raises(AssertionError, match=said):
        for case in derive_cases(load(name)):
            check_case(case, kernel_of(wrong))


def test_on_a_device_an_index_out_of_range_reads_nan_and_writes_nothing():
    table, ids = np.float32([[1], [2]]), np.int64([-1, 1, 2])
    read = acceptance(load("lookup"), {"ids": ids, "table": table}, {})["y"]
    assert read.accepts(np.float32([[NAN], [2], [NAN]])).all()
    assert not read.accepts(np.float32([[2], [1], [0]])).any()
    lowest = acceptance(load("lookup"), {"ids": ids, "table": table.astype(np.int32)}, {})["y"].upper
    assert lowest.ravel().tolist() == [-(2**31), 2, -(2**31)]
    inputs = {"cache": table, "slots": np.int32([2, 0]), "key": np.float32([[7], [8]])}
    written = acceptance(load("store"), inputs, {})["new"]
    assert written.lower.tolist() == written.upper.tolist() == [[8], [2]]


def test_of_equal_indices_any_may_win():
    inputs = {"cache": np.float32([[1], [2]]), "slots": np.int32([0, 0]), "key": np.float32([[8], [7]])}
    bounds = acceptance(load("store"), inputs, {})["new"]
    assert (bounds.lower.tolist(), bounds.upper.tolist()) == ([[7], [2]], [[8], [2]])


def test_topk_may_swap_only_values_that_error_could():
    op = loads(
        'name: f\ninputs: {x: "float32[E]"}\noutputs: {values: float32, indices: int64}\n'
        "semantics: values, indices = topk(exp(x), E, k)\nattrs: {k: int}"
    )
    bounds = acceptance(op, {"x": np.float32([0, 5, 1, 1 + 2**-23, NAN])}, {"k": 4})["indices"]
    assert (bounds.lower.tolist(), bounds.upper.tolist()) == ([4, 1, 2, 2], [4, 1, 3, 3])


def test_indices_meet_both_ends_and_keep_to_unique_and_sorted():
    for case in derive_cases(load("store")):
        slots, size = case.draw()["slots"], case.plan.extents["S"]
        used = slots[slots >= 0].tolist()
        if not case.flaw:
            assert len(used) == len(set(used)) and all(slot < size for slot in used)
            assert len(slots) < 4 or not size or {-1, 0, size - 1} <= set(slots.tolist())
    drawn = [case.draw()["ids"] for case in derive_cases(load("histogram")) if not case.flaw]
    assert all((np.diff(ids) >= 0).all() for ids in drawn)


def test_one_crowded_place_costs_the_others_no_memory_and_no_error():
    n = 200_000  # a row of terms for each place would take hundreds of gigabytes
    index = np.concatenate([np.zeros(n, np.int64), np.arange(1, n)])
    inputs = {"x": np.ones(n, np.float32), "index": index, "source": np.ones(len(index), np.float32)}
    added = acceptance(load("placed"), inputs, {"dim": -1})["added"]
    right = np.array([n + 1, *[2] * (n - 1)], np.float32)
    assert added.contains(right).all()
    assert not added.contains(right + np.float32(2**-20))[1:].any()


def test_each_segment_is_empty_in_turn():
    extents = [case.plan.extents for case in derive_cases(load("segments"))]
    assert {(False, True), (True, False)} <= {(bool(each["R"]), bool(each["Rest"])) for each in extents}


def test_each_program_of_each_step_is_reached():
    op = load("segments")

    def choose(variant, plan):
        tilings = []
        for number, step in step_plans(op.signature, plan):
            extents = [step.extent_of(group) for group in step.groups]
            program = "long" if extents[-1] > 1000 else "short"
            tilings.append(Tiling(f"{number} {program}", [(extent, 64) for extent in extents]))
        return tilings

    programs = [f"{step.number} {program}" for step in op.steps for program in ("short", "long")]
    cases = derive_cases(op, tiler=Tiler(choose, lambda variant: programs))
    assert {name for case in cases if case.program for name in case.program.split(" + ")} == set(programs)
    with pytest.raises(ValueError, match="takes its spare program"):
        derive_cases(op, tiler=Tiler(choose, lambda variant: [*programs, "spare"]))


def test_a_program_that_lies_between_two_powers_of_two_is_reached():
    def choose(variant, plan):
        length = max(plan.extents.values())
        program = "short" if length <= 600 else "middle" if length <= 700 else "long"
        return Tiling(program, [(length, 64)])

    programs = ["short", "middle", "long"]
    cases = derive_cases(load("segments"), tiler=Tiler(choose, lambda variant: programs))
    assert {case.program for case in cases} >= set(programs)


def test_a_thin_run_keeps_to_the_budget_and_spends_it_on_each_program_first(monkeypatch):
    op = load("segments")

    def choose(variant, plan):
        extents = list(plan.extents.values())
        return [Tiling("long" if max(extents) > 1000 else "short", [(extent, 64) for extent in extents])]

    def cases_within(nodes):
        return derive_cases(
            op, tiler=Tiler(choose, lambda _: ["short", "long"], budget=Budget(nodes)), full=False
        )

    alone = cases_within(0)
    monkeypatch.setenv(sharing.VARIABLE, '{"thin": true}')
    assert len(cases_within(0)) == 1
    assert {case.program for case in cases_within(3000)} >= {"long", "short"}
    assert 2 < len(cases_within(3000)) < len(cases_within(10**9)) <= len(alone)


@pytest.mark.parametrize(("test", "counts"), [(">", [1, 2]), (">=", [2, 3]), ("==", [1, 1])])
def test_no_error_tips_the_comparison_of_an_element_with_itself(test, counts):
    op = loads(f"""
name: rank
inputs: {{x: "float32[N, V]", ids: {{type: "int64[N]", range: [0, V]}}}}
outputs: {{rank: "int32[N]"}}
semantics: |
  z = exp(x)
  rank = sum(cast(z {test} gather(z, V, ids), int32), V)
""")
    bounds = acceptance(op, {"x": np.float32([[1, 2, 3], [1, 2, 3]]), "ids": np.int64([1, 0])}, {})["rank"]
    assert bounds.lower.tolist() == bounds.upper.tolist() == counts
