"""Calls whose meaning is PyTorch's: broadcasting, reductions' shapes, and Python numbers."""

import ml_dtypes
import numpy as np
import pytest
import torch

import opreg
from opreg.op import loads

BACKENDS = ["numpy", "cpp", "triton", "pypto", "pto-isa"]
X = np.arange(1, 7, dtype=np.float32).reshape(2, 3)


def op_of(semantics, inputs="{x: float32, w: float32}", outputs="{y: float32}"):
    return loads(f"""
name: example
inputs: {inputs}
attrs:
  dim: {{type: axis, default: -1}}
  first: {{type: bool, default: false}}
  second: {{type: bool, default: false}}
outputs: {outputs}
semantics: {semantics}
""")


@pytest.mark.parametrize("backend", ["numpy", "cpp"])
@pytest.mark.parametrize("shape", [(3, 1, 1), (5,), (4, 1), (3, 4, 5), (3, 1, 1, 1), ()])
def test_a_bare_input_lines_up_from_the_right_beside_named_axes(shape, backend):
    op = loads("""
name: shifted
inputs: {x: "float32[N, C, ...]", shift: float32}
outputs: {y: float32}
semantics: y = x + shift
""")
    x = np.zeros((3, 3, 4, 5), np.float32)
    shift = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    assert (op.run(x, shift, backend=backend) == x + shift).all()


@pytest.mark.parametrize("reduction", ["sum(w)", "sum(w * 2, dim)", "logsumexp(w, dim)", "var(w, dim)"])
def test_a_reduction_never_counts_broadcast_copies(reduction):
    op = op_of(f"y = x / {reduction}")
    assert op.run(X, X).shape == X.shape
    for w in (X[:, :1], 2.0):
        with pytest.raises(ValueError, match="would count the broadcast copies of w; pass w expanded"):
            op.run(X, w)


def test_nor_along_a_named_axis():
    op = loads("""
name: example
inputs: {x: "float32[N, H]", w: "float32[H|1]"}
outputs: {y: "float32[N, H]"}
semantics: y = x / sum(w, H)
""")
    assert (op.run(X, X[0]) == X / 6).all()
    with pytest.raises(ValueError, match="broadcast copies"):
        op.run(X, X[0, :1])


def test_broadcasting_is_allowed_where_it_changes_nothing():
    assert (op_of("y = x / amax(w)").run(X, X[0]) == X / 3).all()
    assert (op_of("y = x / sum(w, dim)").run(X, X[0]) == X / 6).all()
    assert op_of("y = sum(x * w, dim)").run(X, X[:, :1]).tolist() == [6, 60]


def test_an_axis_number_is_not_taken_from_another_tensor():
    with pytest.raises(ValueError, match="count from the end with a negative dim"):
        op_of("y = x / amax(w, dim)").run(X, X[0], dim=0)


@pytest.mark.parametrize("backend", ["numpy", "cpp"])
def test_each_output_has_its_own_keepdim(backend):
    op = op_of(
        "a = sum(x, dim, first); b = sum(x, dim, keepdim=second) * 2; c = amax(x - a, dim)",
        "{x: float32}",
        "{a: float32, b: float32, c: float32}",
    )
    a, b, c = op.run(X, first=True, backend=backend)
    assert (a.tolist(), b.tolist(), c.tolist()) == ([[6], [15]], [12, 30], [-3, -9])
    assert [y.shape for y in op.run(X, second=True, backend=backend)] == [(2,), (2, 1), (2,)]


@pytest.mark.parametrize(
    ("semantics", "message"),
    [
        ("y = sum(x, dim, first) + amax(x, dim, second)", "follows both `first` and `second`"),
        ("y = sum(x, dim, first, second)", "gets `keepdim` twice"),
        (
            "y = var(x, dim, first)",
            r"write `correction=where\(first, 1, 0\)` for that, or else `keepdim=first`",
        ),
    ],
)
def test_an_ambiguous_flag_is_an_error(semantics, message):
    with pytest.raises(opreg.SpecError, match=message):
        op_of(semantics, "{x: float32}")


def test_the_advised_spelling_of_unbiased_works():
    op = op_of("y = var(x, dim, correction=where(first, 1, 0), keepdim=second)", "{x: float32}")
    assert op.run(X, first=True).tolist() == [1, 1]
    np.testing.assert_allclose(op.run(X, second=True), [[2 / 3], [2 / 3]], rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "div", "floor_divide", "fmod", "remainder", "eq", "le", "copysign"]
)
def test_a_number_is_rounded_where_pytorch_rounds_it(name, dtype):
    op, numbers = opreg.load(name), [2.3, 0.1, 65536.0, 1e-8, 70000.3, 1e39]
    with np.errstate(over="ignore"):
        x = np.float32([*numbers[:2], *np.linspace(-4, 4, 97)]).astype(dtype)
    tensor = torch.from_numpy(x.astype(np.float32)).to(getattr(torch, x.dtype.name))
    for number in numbers:
        expected = getattr(torch, name)(tensor, number).float().numpy()
        np.testing.assert_array_equal(op.run(x, number).astype(np.float32), expected, str(number))


def test_so_is_a_weight_of_lerp():
    x, end = np.float16([0, 0]), np.float16([60000, 3])
    expected = torch.lerp(torch.from_numpy(x), torch.from_numpy(end), 1e-8)
    assert opreg.load("lerp").run(x, end, 1e-8).tolist() == expected.tolist() != [0, 0]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_loss_scale_stays_finite(backend):
    x = np.float16([0.001, -0.25, 0.0, 0.5])
    for arguments in ((x, 65536.0), (65536.0, x)):
        assert opreg.load("mul").run(*arguments, backend=backend).tolist() == [65.5625, -16384, 0, 32768]


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("inputs: {x: T, w: {type: T, default: 300}}", "int8 cannot hold 300"),
        ("inputs: {x: T, w: {type: float16, default: 1e5}}", "float16 cannot hold 100000"),
        ("inputs: {x: T, w: {type: bool, default: 2}}", "bool cannot hold 2"),
        ("inputs: {x: T, w: {type: T, default: .nan}}", "int8 cannot hold nan"),
        ("inputs: {x: T}\nattrs: {a: {type: T, default: 0.5}}", "int8 cannot hold 0.5"),
        ("inputs: {x: T}\nattrs: {a: {type: int, default: 2147483648}}", "int32 cannot hold"),
        ("inputs: {x: T}\nattrs: {a: {type: float, default: 1e39}}", "float32 cannot hold"),
    ],
)
def test_a_default_must_fit_its_dtype(declaration, message):
    with pytest.raises(opreg.SpecError, match=message):
        loads(f"name: op\ndtypes: {{T: [float32, int8]}}\n{declaration}\noutputs: {{y: T}}\nsemantics: y = x")
