import numpy as np
import pytest

import opreg
from opreg.testing import check_case
from opreg.testing.sketch import Sketch


def failure(name, shape, fault, dtype="float32", broadcast="full"):
    """The explanation for the golden's output, once `fault(y, untouched, *inputs)` has spoilt it."""
    op = opreg.load(name)

    def kernel(inputs, attrs, outputs):
        (y,) = outputs.values()
        untouched = y.copy()
        with np.errstate(all="ignore"):
            y[...] = op.run(**inputs, **attrs)
            fault(y, untouched, *inputs.values())

    with pytest.raises(AssertionError) as raised:
        check_case(Sketch(shape, broadcast).fit(op, op.variant(dtype)), kernel, "the command")
    return str(raised.value)


def patterns(*args, **options):
    return failure(*args, **options).splitlines()[1].partition("wrong")[2].removeprefix(": ")


def test_the_worst_element_comes_with_its_inputs_and_interval():
    seen = {}

    def fault(y, untouched, a, b):
        seen.update(a=a[2, 3], b=b[3], y=y[2, 3])
        y[1, 1] = np.nextafter(y[1, 1], np.float32(0))
        y[2, 3] = -12345

    text = failure("add", (9, 20), fault, "int32", "row")
    assert f"worst at [2, 3]: got -12345, allowed {seen['y']}" in text
    assert f"from input={seen['a']}, other={seen['b']}" in text
    assert text.endswith("repeat: the command")


@pytest.mark.parametrize(
    ("place", "said"),
    [
        (np.s_[:, 128:], "only the last partial tile of axis 1 (from index 128)"),
        (np.s_[32:], "only the last partial tile of axis 0 (from index 32)"),
        (np.s_[:, 64:128], "only at index 64 to 127 of axis 1"),
        (np.s_[7], "only at index 7 of axis 0"),
        (np.s_[:, 31::32], "only at index 31, 63, 95... of axis 1"),
        (np.s_[:], None),
    ],
)
def test_unwritten_places_are_named(place, said):
    def fault(y, untouched, x):
        y[place] = untouched[place]

    assert patterns("neg", (37, 150), fault) == "; ".join(filter(None, ["never written", said]))


@pytest.mark.parametrize(
    ("name", "wrong", "said"),
    [
        (
            "maximum",
            lambda a, b: np.where(np.isnan(a) & (b == b), b, np.maximum(a, b)),
            "only where input is NaN",
        ),
        ("neg", lambda x: 0 - x, "only the sign of zero; only where input is zero"),
        ("abs", lambda x: np.where(x < 0, x, abs(x)), "only where input is negative"),
        ("le", np.less, "all zero; only where input equals other"),
        ("neg", lambda x: np.where(np.isinf(x), np.nan, -x), "all NaN; only where input is infinite"),
    ],
)
def test_a_condition_on_the_inputs_is_named(name, wrong, said):
    assert patterns(name, (2000,), lambda y, _, *inputs: np.copyto(y, wrong(*inputs))) == said


def test_a_wrong_rounding_is_named():
    def truncate(y, untouched, x):
        exact = x.astype(np.float32) ** 2
        y[...] = np.where(y > exact, np.nextafter(y, np.float16(0)), y)

    assert patterns("square", (2000,), truncate, "float16") == "each by one rounding step"


def test_a_reduction_shows_the_row_behind_the_worst_element():
    text = failure("amax", (42, 50), lambda y, _, x: np.copyto(y, np.nanmax(x, -1).reshape(y.shape)))
    assert "only in rows where some input is NaN" in text
    assert "from a row of input (50 values, " in text
    assert " NaN)" in text


@pytest.mark.parametrize(
    ("name", "share"), [("neg", 0.002), ("neg", 0.3), ("softmax", 0.002), ("softmax", 0.3)]
)
def test_scattered_faults_get_no_pattern(name, share):
    rng = np.random.default_rng(0)

    def fault(y, untouched, *inputs):
        hit = rng.random(y.shape) < share
        y[hit] = rng.uniform(7, 8, hit.sum())

    assert patterns(name, (42, 150), fault) == ""
