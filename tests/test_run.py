"""`Op.run`, on the backend that needs no toolchain."""

import numpy as np
import pytest

import opreg

X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)


def test_arguments_go_by_position_or_keyword_and_may_be_numbers():
    np.testing.assert_array_equal(opreg.load("clamp").run(X, max=2), np.minimum(X, 2))
    np.testing.assert_array_equal(opreg.load("sum").run(X, 1, True), [[2], [-5]])


def test_reversed_and_big_endian_arrays_give_the_same():
    for x in (X[::-1].copy()[::-1], X.astype(">f4")):
        np.testing.assert_array_equal(opreg.load("neg").run(x), -X)


def test_out_may_be_the_input():
    x = X.copy()
    assert opreg.load("add").run(x, x[0], out=x) is x
    np.testing.assert_array_equal(x, X + X[0])


def test_several_outputs_come_as_a_tuple():
    q, scale = opreg.load("dynamic_quant").run(X.astype(np.float16))
    assert (q.dtype, q.shape, scale.dtype, scale.shape) == (np.int8, (2, 3), np.float32, (2,))


def test_a_refused_dtype_raises():
    with pytest.raises(opreg.Unsupported, match="int64"):
        opreg.load("mul").run(np.arange(3), np.arange(3), backend="pypto")


def test_a_list_is_not_an_array():
    with pytest.raises(TypeError, match="must be a NumPy array"):
        opreg.load("neg").run([1.0])


def test_none_in_out_allocates_that_output():
    op, scale = opreg.load("dynamic_quant"), np.zeros(2, np.float32)
    q, returned = op.run(X, out=(None, scale))
    assert returned is scale
    for got, expected in zip((q, scale), op.run(X), strict=True):
        np.testing.assert_array_equal(got, expected)


def test_outputs_may_be_disjoint_slices_but_not_overlap():
    op, buffer = opreg.load("add_rms_norm"), np.zeros((2, 6), np.float32)
    op.run(X, X, X[0], out=(buffer[:, :3], None, buffer[:, 3:]))
    np.testing.assert_array_equal(buffer[:, 3:], X + X)
    with pytest.raises(ValueError, match="overlaps"):
        op.run(X, X, X[0], out=(buffer[:, :3], None, buffer[:, 2:5]))
