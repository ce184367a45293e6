"""Several reduced axes, outputs with axes of their own, segments, words and calls of other specs."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import opreg
from opreg.op import loads


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def assert_close(got, expected, rtol=1e-5):
    expected = np.asarray(expected)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=rtol, atol=rtol)


def test_a_reduction_takes_several_axes(run):
    op = loads("""
name: grouped
inputs: {x: "float32[N, (G, C), ...]", weight: "float32[(G, C)]"}
attrs: {G: int}
outputs: {y: float32}
semantics: |
  centred = x - mean(x, (C, ...))
  y = centred * rsqrt(mean(centred * centred, (C, ...)) + 1e-5) * weight
""")
    x, weight = normal(2, 6, 5, 7), normal(6)
    assert_close(run(op, x, weight, 2), F.group_norm(torch.tensor(x), 2, torch.tensor(weight)))
    assert not run(op, np.full((1, 6, 77), 54321.7, np.float32), weight, 3).any()


def test_reductions_take_different_axes(run):
    op = loads("""
name: centre
inputs: {x: "float32[R, C]"}
outputs: {y: float32, rows: float32, columns: float32, best: int64}
semantics: |
  rows = mean(x, C)
  columns = mean(x, R)
  y = x - rows - columns + mean(x, (R, C))
  best = argmax(x, (C, R))
""")
    x = normal(5, 37)
    y, rows, columns, best = run(op, x)
    assert_close(y, x - x.mean(1, keepdims=True) - x.mean(0) + x.mean())
    assert_close(rows, x.mean(1))
    assert_close(columns, x.mean(0))
    assert best == x.T.argmax()


@pytest.mark.parametrize(("rotary", "rest"), [(4, 3), (0, 5), (3, 0)])
def test_segments_are_split_and_filled(run, rotary, rest):
    op = loads("""
name: turn
inputs: {x: "float32[N, (2, R) + Rest]", angle: "float32[R]"}
outputs: {y: "float32[N, Rest + (R, 2)]", doubled: "float32[N, (2, R) + Rest]"}
semantics: |
  turning, rest = split(x)
  low, high = unbind(turning)
  y = cat(rest, stack(high * angle, low))
  doubled = 2 * x
""")
    x, angle = normal(3, 2 * rotary + rest), normal(rotary)
    y, doubled = run(op, x, angle)
    pairs = np.stack([x[:, rotary : 2 * rotary] * angle, x[:, :rotary]], -1).reshape(3, 2 * rotary)
    assert_close(y, np.concatenate([x[:, 2 * rotary :], pairs], 1))
    assert_close(doubled, 2 * x)


QK_NORM = """
name: qk_norm
inputs: {qkv: "float16[N, (Hq, D) + (Hk, D) + (Hk, D)]", weight: "float16[D]"}
attrs: {Hk: int}
outputs: {q: float16, k: "float16[N, Hk, D]", v: "float16[N, (Hk, D)]"}
semantics: |
  raw_q, raw_k, v = split(qkv)
  q = rms_norm(raw_q, weight, 1e-6, H=D)
  k = layer_norm(raw_k, H=D)
"""


def test_a_spec_calls_others_along_its_own_axes(run):
    qkv, weight = normal(3, 8 * 16, dtype=np.float16), normal(16, dtype=np.float16)
    q, k, v = run(loads(QK_NORM.replace("q: float16,", 'q: "float16[N, Hq, D]",')), qkv, weight, 2)
    heads = torch.tensor(qkv).float().view(3, 8, 16)
    assert_close(q, F.rms_norm(heads[:, :4], (16,), torch.tensor(weight).float(), 1e-6), 1e-3)
    assert_close(k, F.layer_norm(heads[:, 4:6], (16,)), 1e-3)
    assert (v == qkv[:, 96:]).all()


def test_a_called_spec_may_gather_from_an_input_that_is_left_out():
    op = loads("""
name: example
inputs: {logits: "float32[N, V]", target: "int64[N]"}
outputs: {loss: float32}
semantics: loss = cross_entropy(logits, target, label_smoothing=0.25, C=V)
""")
    logits, target = normal(3, 7), np.int64([6, -100, 0])
    expected = F.cross_entropy(torch.tensor(logits), torch.tensor(target), label_smoothing=0.25)
    assert_close(op.run(logits, target), expected, 1e-6)


def test_a_bare_output_has_the_axes_of_its_segment():
    op = loads("""
name: example
inputs: {x: "float32[N, A + B]"}
attrs: {B: int}
outputs: {first: float32, total: float32, both: float32}
semantics: first, second = split(x); total = sum(second, B); both = -x
""")
    results = op.run(np.float32([[1, 2, 3]]), 2)
    assert [each.tolist() for each in results] == [[[1]], [5], [[-1, -2, -3]]]


def test_segments_that_do_not_add_up_are_refused():
    op = loads(QK_NORM.replace("q: float16,", 'q: "float16[N, Hq, D]",'))
    for width in (3 * 16, 5 * 16 + 1):
        with pytest.raises(ValueError, match="the shape of qkv does not fit"):
            op.run(normal(3, width, dtype=np.float16), normal(16, dtype=np.float16), 2)


def test_a_word_chooses_a_formula_and_a_shape(run):
    op = loads("""
name: squared_error
inputs: {x: float32, target: float32}
attrs: {reduction: {choices: [mean, sum, none], default: mean}}
outputs: {loss: float32}
semantics: |
  each = (x - target) ** 2
  loss = each if reduction == "none" else sum(each) if reduction in ("sum",) else mean(each)
""")
    x, target = normal(4, 9), normal(9)
    assert_close(run(op, x, target), ((x - target) ** 2).mean())
    assert_close(run(op, x, target, "sum"), ((x - target) ** 2).sum())
    assert_close(run(op, x, target, reduction="none"), (x - target) ** 2)
    with pytest.raises(ValueError, match=r"reduction is 'max', but must be one of \['mean', 'sum', 'none'\]"):
        run(op, x, target, "max")


def test_a_call_finds_the_spec_beside_it_and_refuses_a_cycle(tmp_path):
    def write(name, formula):
        text = f"name: {name}\ninputs: {{x: float16}}\noutputs: {{y: float16}}\nsemantics: y = {formula}\n"
        (tmp_path / f"{name}.yaml").write_text(text)
        return tmp_path / f"{name}.yaml"

    write("huge", "x * 60000")
    op = opreg.load(write("outer", "huge(huge(x)) / 60000 / 60000"))
    assert op.run(np.float16([3])).tolist() == [3]  # nothing is rounded to float16 on the way
    assert [spec.name for spec in op.called] == ["huge"]
    write("huge", "outer(x)")
    with pytest.raises(opreg.SpecError, match="in a cycle: outer -> huge -> outer"):
        opreg.load(tmp_path / "outer.yaml")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("rms_norm(x)", r"say which axis its `H` is, as in `rms_norm\(..., H=D\)`"),
        ("rms_norm(x, epsilon=1, H=C)", "it has no parameter or axis `epsilon`"),
        ("rms_nrom(x)", "did you mean `rms_norm`"),
        ("x[:, 1:]", "there are no slices"),
        ("cummax(x, C)", r"name each, as in `values, indices = cummax\(x, axis\)`"),
        ("topk(x, C, 2) + 1", "this call has 2 results"),
        ("x; y, _ = topk(x, C, 4)", "make k an int attribute"),
        ("cumsum(x)", r"do not fit `cumsum\(x, axis\)`"),
        ("gather(x, C, x)", r"the index of `gather` is a float; write `cast\(..., int32\)`"),
        ("gather(x, C, x > 0)", "takes positions, not a mask"),
        ("scatter(x, (R, C), 0, 1)", r"declare `\(R, C\)` as one"),
        ("scatter(x, R, 0, x > 0)", "differ in dtype; cast the value"),
        ("rms_norm(sum(x, C), H=C)", "does not vary along `C`"),
        ("sum(x, (C, C))", "each once"),
        ("x * mode", 'compare it, as in `mode == "a"`'),
        ('x if mode == "c" else 0', "`mode` is never 'c'"),
        ("cat(x, x)", "declared with 1 segments, but gets 2"),
    ],
)
def test_an_error_says_what_to_write(formula, message):
    with pytest.raises(opreg.SpecError, match=message):
        loads(f"""
name: example
inputs: {{x: "float32[R, C]"}}
attrs: {{mode: {{choices: [a, b]}}}}
outputs: {{y: "float32[R, C]"}}
semantics: |
  y = {formula}
""")
