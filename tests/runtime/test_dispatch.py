import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

import opreg
from opreg.runtime.arrays import bind_arrays, view_of
from opreg.runtime.dispatch import View, bind, check_overlap, kept_and_reduced

ADD, PRELU, SUM = (opreg.load(name).signature for name in ("add", "prelu", "sum"))


def view(*shape, dtype="float32"):
    return view_of(np.empty(shape, dtype))


def transposed(*shape):
    return view_of(np.empty(shape[::-1], "float32").T)


@pytest.mark.parametrize(
    ("signature", "inputs", "attrs", "expected"),
    [
        (ADD, [view(4, 5, 6), view(4, 5, 6)], {}, ((120,), ())),
        (ADD, [view(4, 5, 6), 2.0], {}, ((120,), ())),
        (ADD, [view(), view()], {}, ((1,), ())),
        (ADD, [view(4, 5, 6), view(6)], {}, ((20, 6), ())),
        (ADD, [view(4, 5, 6), view(5)], {"axis": 1}, ((4, 5, 6), ())),
        (ADD, [transposed(4, 5), transposed(4, 5)], {}, ((20,), ())),
        (ADD, [view(4, 5, 6), transposed(4, 5, 6)], {}, ((4, 5, 6), ())),
        (ADD, [View("float32", (9,), (2,)), view(9)], {}, ((9,), ())),
        (PRELU, [view(2, 3, 4, 5), view(3)], {}, ((2, 3, 20), ())),
        (PRELU, [view(2, 3, 4, 5), view(1)], {}, ((120,), ())),
        (SUM, [view(4, 5, 6)], {"dim": -1}, ((20,), (6,))),
        (SUM, [view(4, 5, 6)], {"dim": None}, ((1,), (120,))),
        (SUM, [view(4, 5, 6)], {"dim": (0, 1)}, ((6,), (20,))),
        (SUM, [view(4, 5, 6)], {"dim": (0, 2)}, ((5,), (4, 6))),
    ],
)
def test_axes_collapse_as_far_as_every_port_allows(signature, inputs, attrs, expected):
    plan = bind(signature, inputs, attrs)
    assert tuple(tuple(run.extent for run in runs) for runs in kept_and_reduced(signature, plan)) == expected


def cinn_shape(a, b, axis):
    gap = abs(len(a) - len(b))
    if axis != -1 and not 0 <= axis <= gap:
        raise ValueError
    before = gap if axis == -1 else axis
    long, short = (a, b) if len(a) >= len(b) else (b, a)
    return np.broadcast_shapes(long, (1,) * before + short + (1,) * (gap - before))


def test_axis_follows_cinn_s_rule():
    shapes = [shape for rank in range(4) for shape in itertools.product((1, 2, 3), repeat=rank)]
    for a, b, axis in itertools.product(shapes, shapes, range(-2, 3)):
        try:
            expected = cinn_shape(a, b, axis)
        except ValueError:
            with pytest.raises(ValueError, match="add: "):
                bind(ADD, [view(*a), view(*b)], {"axis": axis})
        else:
            assert bind(ADD, [view(*a), view(*b)], {"axis": axis}).tensors["y"].shape == expected


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(1, 3), max_size=4), st.randoms(use_true_random=True))
def test_ports_meet_the_elements_that_numpy_pairs(shape, random):
    def operand():
        own = [random.choice([1, n]) for n in shape][random.randint(0, len(shape)) :]
        order, steps = random.sample(range(len(own)), len(own)), [random.randint(1, 2) for _ in own]
        stored = [own[axis] * steps[axis] for axis in order]
        array = np.arange(np.prod(stored), dtype="int32").reshape(stored).transpose(np.argsort(order))
        return array[(*(slice(None, None, step) for step in steps), ...)]

    tensors = {"input": operand(), "other": operand()}
    plan = bind_arrays(ADD, tensors, {})
    tensors["y"] = np.full(plan.tensors["y"].shape, -1, "int32")
    runs, _ = kept_and_reduced(ADD, plan)

    def walk(port):
        return as_strided(
            tensors[port], [run.extent for run in runs], [4 * run.strides[port] for run in runs]
        )

    walk("y")[...] = 10_000 * walk("input") + walk("other")
    np.testing.assert_array_equal(tensors["y"], 10_000 * tensors["input"] + tensors["other"])


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "error", "cause"),
    [
        ("add", [view(2), view(2, dtype="float16")], {}, TypeError, "nothing is promoted"),
        ("add", [view(2, dtype="float64"), view(2)], {}, TypeError, "input is float64.*the spec has only"),
        ("add", [view(2, dtype="float64")] * 2, {}, TypeError, "the spec has only"),
        ("add", [view(2, dtype="int8"), 0.5], {}, ValueError, "int8 cannot hold"),
        ("add", [1.0, 2.0], {}, TypeError, "must be a tensor"),
        ("add", [view(2), None], {}, TypeError, "other is required"),
        ("add", [view(2), view(2)], {"alpah": 1}, TypeError, "no attribute alpah"),
        ("add", [view(*[1] * 9), view(1)], {}, ValueError, "the limit is 8"),
        ("prelu", [view(3), view(3)], {}, ValueError, "not \\[N, C, ...\\]"),
        ("prelu", [view(2, 1), view(3)], {}, ValueError, "does not fit"),
        ("swiglu_packed", [view(2, 7)], {}, ValueError, "does not fit"),
        ("sum", [view(2, 3)], {"dim": 2}, ValueError, "from -2 to 1"),
        ("sum", [view(2, 3)], {"dim": (1, -1)}, ValueError, "twice"),
        ("sum", [view(2, 3)], {"dim": 1.0}, TypeError, "must be an integer"),
        ("amax", [view(2, 0)], {"dim": 1}, ValueError, "empty"),
        ("partial_add", [view(4, 4)] * 2, {"valid_rows": 5, "valid_cols": 1}, ValueError, "at most 4"),
        ("partial_add", [view(4, 4)] * 2, {"valid_rows": 1}, TypeError, "valid_cols is required"),
    ],
)
def test_a_wrong_call_is_refused(name, inputs, attrs, error, cause):
    with pytest.raises(error, match=cause):
        bind(opreg.load(name).signature, inputs, attrs)


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        (view(3, 2), "must have"),
        (view(2, 3, dtype="int8"), "must be"),
        (View("float32", (2, 3), (0, 1)), "share"),
    ],
)
def test_a_wrong_output_is_refused(out, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        bind(ADD, [view(2, 3)] * 2, {}, [out])


def test_an_output_may_be_an_input_but_not_overlap_one():
    plan = bind(ADD, [view(4, 4), view(4)], {}, [view(4, 4)])
    check_overlap(ADD, plan, {"input": 1000, "other": 2000, "y": 1000})
    for addresses in ({"input": 1004, "other": 2000, "y": 1000}, {"input": 2000, "other": 1000, "y": 1000}):
        with pytest.raises(ValueError, match="overlaps"):
            check_overlap(ADD, plan, addresses)
