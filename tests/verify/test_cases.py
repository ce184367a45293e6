import numpy as np
import pytest

import opreg
from opreg.verify.cases import named, trials
from opreg.verify.claims import Claims, Layout, Parameters, Values, parse_axes


def claims(name, **options):
    op = opreg.load(name)
    return Claims(op, op.variants[:1], **options)


def test_rows_straddle_each_power_of_two():
    widths = {trial.shapes["x"][-1] for trial in trials(claims("rms_norm"))}
    assert {2**k + step for k in range(3, 16) for step in (-1, 0, 1)} <= widths


@pytest.mark.parametrize("name", ["add", "sum", "group_quant"])
def test_a_name_gives_the_same_case_back(name):
    for trial in trials(claimed := claims(name)):
        again = named(trial.name, claimed)
        assert (again.plan, again.attrs) == (trial.plan, trial.attrs)


def test_cases_are_bent_to_the_claims():
    extents = parse_axes(opreg.load("rms_norm"), ["H=16..4096:16"])
    found = trials(
        claims("rms_norm", extents=extents, rank=3, layouts=[Layout.CONTIGUOUS], attrs={"eps": 0.5})
    )
    assert {len(trial.shapes["x"]) for trial in found} == {3}
    assert {trial.shapes["x"][-1] % 16 for trial in found} == {0}
    assert max(trial.shapes["x"][-1] for trial in found) == 4096
    assert {trial.attrs["eps"] for trial in found} == {0.5}
    assert all(trial.draw()["x"].flags.c_contiguous for trial in found)


def test_contiguous_leaves_out_broadcasting():
    found = trials(claims("add", layouts=[Layout.CONTIGUOUS]))
    assert all(len(set(trial.shapes.values())) == 1 for trial in found)


@pytest.mark.parametrize(
    ("inputs", "required", "absent"), [(1, 1, {True}), (2, 1, {True, False}), (2, 2, {False})]
)
def test_an_optional_input_follows_the_functions_parameters(inputs, required, absent):
    narrowed, _ = claims("rms_norm").narrowed_by(Parameters(inputs, required, frozenset(), False))
    assert {trial.shapes["weight"] is None for trial in trials(narrowed)} == absent


def test_values_can_be_narrowed():
    drawn = {v: named("float16-27x64", claims("softmax", values=v)).draw()["x"].astype(float) for v in Values}
    assert np.isnan(drawn[Values.ALL]).any()
    assert 2**12 < abs(drawn[Values.FINITE]).max() < np.inf
    assert abs(drawn[Values.MODERATE]).max() < 2**12
