"""The generated tests fail when the generated code is wrong."""

import pytest

FAULTS = {
    "wrong operator": ("mul", "float", ("mul.py", "input * other", "input + other")),
    "dropped tail": ("prelu", "72x71", ("prelu.py", "loop(0, C, view_c", "loop(0, C - view_c, view_c")),
    "short tail": ("prelu", "72x71", ("prelu.py", "min(C - c, view_c)", "min(C - c - 1, view_c)")),
    "wrong offset": ("prelu", "72x71", ("prelu.py", "offsets, y_tensor", "[0, 0], y_tensor")),
    "wrong half": ("swiglu_packed", "float32", ("swiglu_packed.py", "H + h", "h")),
    "wrong rounding": ("cast", "float32-int32", ("cast.py", "CAST_TRUNC", "CAST_RINT")),
    "one share only": ("mean", "split", ("mean.py", "dim // view_dim", "0")),
    "never split": ("mean", "split", ("_launch.py", "can_split=bool(chosen.split)", "can_split=False")),
    "unsigned as signed": ("lt", "uint8", ("_tiles.py", "bitwise_and(wide, 255)", "bitwise_and(wide, -1)")),
}


@pytest.mark.parametrize("planted", [False, True], ids=["right", "wrong"])
@pytest.mark.parametrize(("op", "case", "fault"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_fails_the_generated_test(generate, request, op, case, fault, planted):
    tests = generate(op, "tests.test_{}", fault if planted else None)
    test = getattr(tests, f"test_{op}")
    (trials,) = (mark.args[1] for mark in test.pytestmark)
    fitting = (each.values[0] for each in trials if case in f"{each.id} {each.values[0].case.program}")
    trial = next(fitting)._replace(codegen=False)
    if planted:
        with pytest.raises(AssertionError, match=r"repeat: pytest|program was to run"):
            test(trial, request)
    else:
        test(trial, request)
