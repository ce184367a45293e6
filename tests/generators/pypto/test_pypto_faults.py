"""The generated tests fail when the generated code is wrong."""

import pytest

FAULTS = {
    "wrong operator": ("mul", "float32", ("mul.py", "input * other", "input + other")),
    "dropped tail": ("prelu", "72x71", ("_tiles.py", "loop(0, extent, step", "loop(0, extent - step, step")),
    "short tail": (
        "prelu",
        "72x71",
        ("_tiles.py", "min(extent - start, step)", "min(extent - start - 1, step)"),
    ),
    "wrong offset": (
        "prelu",
        "72x71",
        ("_tiles.py", "assemble(value, self._origin(name)", "assemble(value, [0, 0]"),
    ),
    "wrong half": (
        "swiglu_packed",
        "9x23",
        ("_tiles.py", "window.parts * window.part", "window.parts * 0"),
    ),
    "wrong rounding": ("cast", "float32-int32", ("_tiles.py", "CAST_TRUNC", "CAST_RINT")),
    "forgotten sweep": ("mean", "517x", ("mean.py", "row.carried(row_sum) + ", "")),
    "unsigned as signed": ("lt", "uint8", ("_tiles.py", "bitwise_and(wide, 255)", "bitwise_and(wide, -1)")),
}


@pytest.mark.parametrize("planted", [False, True], ids=["right", "wrong"])
@pytest.mark.parametrize(("op", "case", "fault"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_fails_the_generated_test(generate, request, op, case, fault, planted):
    tests = generate(op, "tests.test_{}", fault if planted else None)
    test = getattr(tests, f"test_{op}")
    (trials,) = (mark.args[1] for mark in test.pytestmark)
    trial = next(trial.values[0] for trial in trials if case in trial.id)._replace(codegen=False)
    if planted:
        with pytest.raises(AssertionError, match="repeat: pytest"):
            test(trial, request)
    else:
        test(trial, request)
