from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

from opreg.testing.gtest import BuildError, CaseData, Expected, configured, write_suite

PROJECT = Path(__file__).with_name("project")
GRID = np.arange(40, dtype=np.float32).reshape(4, 10)
FLOATS = [np.float16, bfloat16, np.float32]


def copy(name, x, lower=None, upper=None, nan=False, fault="none", overwrites=None):
    lower = x if lower is None else np.asarray(lower, x.dtype)
    upper = lower if upper is None else np.asarray(upper, x.dtype)
    expected = Expected(lower, lower, upper, np.full(x.shape, nan), overwrites)
    return CaseData(name, {"x": x}, {"y": expected}, {"fault": fault})


def overflowed(name, value):
    """The formula gives infinity, and the true result is 0."""
    case, true = copy(name, np.float32([value]), [np.inf]), copy(name, np.float32([0])).outputs["y"]
    return replace(case, outputs={"y": replace(case.outputs["y"], true=true)})


def judge(*cases):
    with configured(PROJECT) as build:
        write_suite(build.folder, "COPY_Test", [copy("case_float_4x10", GRID), *cases], "copy")
        build.compile()
        named, *derived = build.test(["copy"])
        written = np.fromfile(build.folder / "COPY_Test.case_float_4x10" / "output.bin", np.float32)
    assert (named.case, named.status) == ("COPY_Test.case_float_4x10", "passed")
    assert written.tolist() == GRID.ravel().tolist()
    assert [outcome.case for outcome in derived] == [f"COPY_Test.{case.name}" for case in cases]
    return derived


def test_right_outputs_pass():
    views = [GRID.T, GRID[::-1, ::-3], np.broadcast_to(GRID[0], (3, 10)), GRID[:0], GRID[1, 2, ...]]
    others = [GRID.astype(dtype)[:, ::2] for dtype in (bool, np.uint8, np.int8, np.int64, *FLOATS)]
    cases = [copy(f"case_{number}", x) for number, x in enumerate(views + others)]
    cases += [
        copy("case_inside", GRID - 20, GRID - 21, GRID - 19),
        copy("case_nan", np.float32([np.nan, -np.nan]), [np.inf] * 2, [-np.inf] * 2, nan=True),
        copy("case_either_zero", np.float32([0.0, -0.0]), [-0.0] * 2, [0.0] * 2),
        copy("case_in_place", GRID.T, overwrites="x"),
        overflowed("case_as_written", np.inf),
        overflowed("case_true", 0),
    ]
    assert [outcome for outcome in judge(*cases) if outcome.status != "passed"] == []


def test_failures_explain_themselves():
    poison = np.full((4, 10), 0xA5, np.uint8)
    explained = [
        (
            copy("case_tail", GRID, fault="tail"),
            "8 of 40 elements are wrong, never written, only the last 2 of axis 1",
        ),
        (copy("case_poison", poison, fault="tail"), "never written"),
        (copy("case_overrun", GRID, fault="overrun"), "y: written past its end"),
        (copy("case_underrun", GRID, fault="underrun"), "y: written before its start"),
        (copy("case_input", GRID, fault="input"), "x: changed at byte 1"),
        (overflowed("case_between", 5), "y[0] = 5, allowed [inf, inf]"),
        (copy("case_zero", np.float32([0.0]), [-0.0]), "y[0] = 0, allowed [-0, -0]"),
        (copy("case_nan", np.float32([1, np.nan]), [1, -np.inf], [1, np.inf]), "only where x is NaN"),
        (copy("case_no_nan", np.float32([np.inf]), [np.inf], [-np.inf], nan=True), "y[0] = inf, allowed nan"),
        (
            copy("case_int64", np.int64([2**62 + 1]), [2**62]),
            f"y[0] = {2**62 + 1}, allowed [{2**62}, {2**62}]",
        ),
    ]
    for dtype in FLOATS:
        x = np.array([[1, -2.5, 2**-20]], dtype)
        case = copy(f"case_{x.dtype}", x, [[0.5, -2, 0]], [[0.9375, -1.5, 1]])
        explained.append((case, "worst: y[0, 1] = -2.5, allowed [-2, -1.5]; x = -2.5"))
    for outcome, (case, explanation) in zip(judge(*(case for case, _ in explained)), explained, strict=True):
        assert outcome.status == "failed"
        assert explanation in outcome.output
        assert f"./copy --gtest_filter=COPY_Test.{case.name}" in outcome.output


def test_a_skip_keeps_its_reason_and_a_crash_fails():
    skipped, crashed = judge(copy("case_skip", GRID, fault="skip"), copy("case_crash", GRID, fault="crash"))
    assert (skipped.status, crashed.status) == ("skipped", "failed")
    assert "no such type here" in skipped.output


def test_an_unknown_test_is_an_error():
    with configured(PROJECT) as build, pytest.raises(BuildError, match="no test called paste"):
        build.test(["paste"])
