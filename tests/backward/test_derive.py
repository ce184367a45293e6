"""Which ops a `backward` gives, what they save and skip, and what is said when there is no gradient."""

import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from typer.testing import CliRunner

import opreg
from opreg.backend import get_backend
from opreg.backward.tables import with_tables
from opreg.cli import app
from opreg.emit.generate import render
from opreg.errors import SpecError, Unsupported
from opreg.op import loads
from opreg.vjp import gradients_by

LOSS = """
name: loss
dtypes: {T: [bfloat16, float32]}
inputs:
  logits: T[N, V]
  target: {type: "int64[N]", range: [-1, V]}
outputs: {y: "float32[]"}
semantics: |
  counts = target >= 0
  each = logsumexp(logits, V) - gather(logits, V, target, where=counts)
  y = sum(where(counts, each, 0), N) / sum(cast(counts, float32), N)
backward: [logits]
"""
QUANTISER = """
name: fake_quant
inputs: {x: float32}
attrs: {step: {type: float, default: 0.25}}
outputs: {y: float32}
semantics: y = clamp(round(x / step), -4, 3) * step
backward: fake_quant_backward
"""
STRAIGHT_THROUGH = """
name: fake_quant_backward
inputs: {x: float32, y: float32, grad_y: float32}
attrs: {step: {type: float}}
outputs: {grad_x: float32}
semantics: grad_x = where(abs(x - y) <= step / 2, grad_y, 0)
"""


def spec(semantics, backward, inputs="{x: float32, w: float32}", outputs="{y: float32}"):
    return f"name: op\ninputs: {inputs}\noutputs: {outputs}\nsemantics: {semantics}\nbackward: {backward}\n"


def floats(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(np.float32)


def temporaries(op):
    return [temporary for step in op.signature.steps for temporary in step.temporaries]


def test_explain_prints_the_formula_as_one_would_write_it():
    text = CliRunner().invoke(app, "explain swiglu --backend numpy").output
    assert "grad_gate = grad_y * up * sigmoid * (1 + gate * (1 - sigmoid))" in text
    assert "grad_up = grad_y * silu(gate)" in text
    assert "sum(grad_y, ...)" in CliRunner().invoke(app, "explain layer_norm_backward_bias").output


@pytest.mark.parametrize(
    ("formula", "gradient"),
    [
        ("x ** 3", "grad_y * (x * x) * 3"),
        ("0.5 * x * x", "grad_y * x"),
        ("30 * sin(x / 30)", "grad_y * cos(x / 30)"),
        ("sqrt(x * x + 1)", "grad_y / y * x"),
        ("2 ** x", "grad_y * (y * 0.6931471805599453)"),
    ],
)
def test_numbers_and_like_terms_are_collected(formula, gradient):
    (backward,) = loads(spec(f"y = {formula}", "[x]")).derived
    assert backward.spec.semantics.splitlines()[-1] == f"grad_x = {gradient}"


def test_the_gradient_of_a_root_overflows_no_sooner_than_its_true_value():
    x, grad = np.array([0.25], np.float32), np.array([3e38], np.float32)
    assert opreg.load("sqrt").vjp((x,), (grad,))[0] == grad
    assert opreg.load("rsqrt").vjp((x,), (grad / 4,))[0] == -grad


def test_the_sums_of_a_norms_gradient_do_not_wait_for_each_other():
    graph = opreg.load("layer_norm_backward_x").variant("float32").graph
    sums = graph.leaves("sum")
    assert len(sums) == 2
    assert all(sum(node.reduces for node in graph.needed_for([total])) == 1 for total in sums)


def test_sums_along_axes_that_overlap_share_one_pass():
    op = opreg.load("group_norm")
    graphs = [step.graphs[op.derived[-1].variants[0]] for step in op.derived[-1].steps]
    assert [len(graph.leaves("sum")) for graph in graphs if any("..." in n.along for n in graph.nodes)] == [
        2,
        0,
    ]
    empty = floats(2, 4, 0)
    assert op.vjp((empty, floats(4), floats(4)), (empty,), num_groups=2)[1].tolist() == [0] * 4


def test_a_loss_keeps_nothing_as_large_as_its_logits():
    op = loads(LOSS)
    forward, backward = op.derived
    assert [output.axes for output in forward.signature.outputs] == [(), (), ("N",), ("N",)]
    assert all("V" not in temporary.axes for each in op.derived for temporary in temporaries(each))
    assert len(backward.steps) == 1
    assert not any(node.reduces or node.at for node in backward.variant("float32").graph.nodes)


def test_an_ignored_row_and_a_logit_of_minus_infinity_get_zero():
    logits = np.array([[1e4, 1e4, -np.inf], [5, 6, 7], [-np.inf] * 3], np.float32)
    (grad,) = loads(LOSS).vjp((logits, np.array([0, -1, -1])), (np.array(2, np.float32),))
    assert grad.tolist() == [[-1, 1, 0], [0, 0, 0], [0, 0, 0]]


def test_a_formulas_own_test_of_an_index_may_pick_nothing():
    formula = "z = sum(where(index(V) == i, w, 0), V); y = z + gather(x, V, i, where=i >= 0)"
    inputs = '{x: "float32[N, V]", w: "float32[N]", i: "int64[N]"}'
    op, ones = loads(spec(formula, "[x, w]", inputs, '{y: "float32[N]"}')), np.ones(2, np.float32)
    assert op.vjp((floats(2, 3), ones, np.array([2, -1])), (ones,))[1].tolist() == [1, 0]


@pytest.mark.parametrize("formula", ["sqrt(var(x, H))", "sqrt(sum(x * x, H))", "sqrt(mean(square(x), H))"])
def test_a_length_of_zero_has_the_gradient_zero(formula):
    op = loads(spec(f"y = {formula}", "[x]", '{x: "float32[N, H]"}', '{y: "float32[N]"}'))
    assert op.vjp((np.zeros((1, 2), np.float32),), (floats(1),))[0].tolist() == [[0, 0]]


def test_a_peak_gets_its_gradient_however_the_forward_rounded():
    def call(op, arguments):
        results = op.run(**arguments)
        is_forward = op.name.endswith("forward")
        return tuple(np.nextafter(result, np.inf) for result in results) if is_forward else results

    inputs = '{x: "float32[N, D]", w: "float32[M, D]"}'
    op = loads(spec("y = amax(dot(x, w, D), M)", "[x]", inputs, '{y: "float32[N]"}'))
    x, w = np.array([[1, 2]], np.float32), np.array([[3, 4], [5, 6]], np.float32)
    found = gradients_by(call, op, op.backward.tables[0], {"x": x, "w": w}, {"y": x[:, 0]}, {})
    assert found["x"].tolist() == [[5, 6]]


@pytest.mark.parametrize("name", ["causal_attention", "window_attention"])
def test_attention_keeps_no_scores_and_takes_no_gradient_through_its_peak(name):
    op = opreg.load(name)
    for each in op.derived:
        kept = [*temporaries(each), *each.signature.outputs]
        assert not any({"Q", "K"} <= set(tensor.axes) for tensor in kept), each.name
    assert "y" in op.backward.tables[0].reads
    assert not any(
        node.over == {"K"} for each in op.derived[1:] for node in each.variants[0].graph.leaves("sum")
    )


@pytest.mark.parametrize(
    ("wanted", "launched"),
    [
        (["x"], "rms_norm_backward_x"),
        (["weight"], "rms_norm_backward_weight"),
        (["x", "weight"], "rms_norm_backward"),
    ],
)
def test_a_gradient_that_is_not_wanted_is_not_computed(wanted, launched, rms_norm):
    names = []

    def call(op, arguments):
        names.append(op.name)
        return op.run(**arguments)

    inputs, (table,) = {"x": floats(3, 8), "weight": floats(8)}, rms_norm.backward.tables
    assert list(gradients_by(call, rms_norm, table, inputs, {"y": floats(3, 8)}, {}, wanted)) == wanted
    assert names == ["rms_norm_forward", launched]


@pytest.fixture(scope="module")
def rms_norm():
    return opreg.load("rms_norm")


def test_a_sum_needs_no_kernel_and_returns_no_alias():
    op, grad = loads(spec("y = x + w + floor(x)", "[w, x]")), floats(2, 3)
    assert op.derived == ()
    grad_w, grad_x = op.vjp((floats(2, 3), floats(3)), (grad,))
    assert np.array_equal(grad_x, grad) and not np.shares_memory(grad_x, grad)
    assert np.array_equal(grad_w, grad[0] + grad[1])


def test_the_terms_of_a_broadcast_gradient_are_not_rounded():
    # Each product is 1 + 2**-6 + 2**-14, whose last part bfloat16 would lose before the others cancel it.
    op = loads(spec("y = x * w", "[x, w]").replace("float32", "bfloat16"))
    x, grad = np.array([[1 + 2**-7, 1 + 2**-6], [1 + 2**-7, -1]], ml_dtypes.bfloat16)
    assert op.vjp((x, np.ones(1, x.dtype)), (grad,))[1].tolist() == [2**-14]


def test_an_input_that_is_no_array_gets_none(rms_norm):
    assert rms_norm.vjp((floats(3, 8),), (floats(3, 8),))[1] is None
    assert rms_norm.vjp((floats(3, 8), 2.0), (floats(3, 8),), eps=0.5)[1] is None


def test_an_output_that_is_not_used_needs_no_gradient():
    op = loads(spec("y = x * w; z = x * x", "[x]", outputs="{y: float32, z: float32}"))
    x = floats(4)
    assert np.array_equal(op.vjp((x, x), (None, np.ones_like(x)))[0], 2 * x)


@pytest.mark.parametrize(
    ("grads", "error", "message"),
    [
        (floats(3, 8), TypeError, r"a tuple with a gradient for each of \(y\)"),
        ((floats(8),), ValueError, r"the gradient of y has shape \[8\], not \[3, 8\]"),
        ((np.ones((3, 8)),), TypeError, "the gradient of y must be a float32 array"),
        ((None,), TypeError, "the gradient of y must be a float32 array"),
    ],
)
def test_vjp_says_what_is_wrong_with_its_gradients(grads, error, message, rms_norm):
    with pytest.raises(error, match=message):
        rms_norm.vjp((floats(3, 8), floats(8)), grads)


def test_without_backward_vjp_names_the_line_to_add():
    with pytest.raises(Unsupported, match=r"add `backward: \[x, w\]`"):
        loads(spec("y = x * w", "null")).vjp((floats(3), floats(3)), (floats(3),))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (spec("y = x * w", "[v]"), "`v` is not an input"),
        (spec("y = x * w", "[x, x]"), "`x` is listed twice"),
        (spec("y = x * w", "x"), r"as in `backward: \[x\]`"),
        (spec("y = x * w", "nowhere"), "no spec of that name"),
        (spec("y = x * w", "relu"), "has no `input` to pass to `relu`"),
        (spec("y = x < w", "[x]", outputs="{y: bool}"), "needs an output that is a float"),
        (spec("y = x", "[w]", "{x: float32, w: int32}"), "`w`, which is never a float"),
        (
            spec("y = x + 1", "[x]", '{x: "float32[N]"}', "{y: {updates: x}}"),
            "overwrites `x` has no gradient",
        ),
    ],
)
def test_a_fault_is_reported_at_the_line(text, message):
    with pytest.raises(SpecError, match=f"<spec>:5: .*{message}"):
        _ = loads(text).backward


def test_a_spec_may_give_its_own_backward(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("specs").mkdir()
    Path("specs/fake_quant.yaml").write_text(QUANTISER)
    Path("specs/fake_quant_backward.yaml").write_text(STRAIGHT_THROUGH)
    x = np.array([-2, -0.3, 0.6, 5], np.float32)
    assert opreg.load("fake_quant").vjp((x,), (x,), step=0.25)[0].tolist() == [0, x[1], x[2], 0]

    assert CliRunner().invoke(app, "gen --all --backend numpy").exit_code == 0
    copy = opreg.load(Path("generated/_specs/fake_quant.yaml"), Path("elsewhere"))
    assert [op.name for op in copy.derived] == ["fake_quant_own_backward"]
    assert Path("generated/numpy_ops/fake_quant_own_backward.py").exists()

    Path("specs/fake_quant.yaml").write_text(QUANTISER.replace("backward: fake_quant_backward", ""))
    assert CliRunner().invoke(app, "gen fake_quant --backend numpy").exit_code == 0
    assert not Path("generated/numpy_ops/fake_quant_own_backward.py").exists()


def test_what_an_own_backward_gives_must_fit_the_input(tmp_path):
    def vjp(gradient_type):
        inputs = '{x: "float16[N, K]", grad_y: "float16[N, K]"}'
        own = spec("grad_x = 2 * grad_y", "null", inputs, f'{{grad_x: "{gradient_type}"}}')
        (tmp_path / "twice.yaml").write_text(own.replace("name: op", "name: twice"))
        (tmp_path / "op.yaml").write_text(spec("y = x", "twice", '{x: "float16[N, K]"}', "{y: float16}"))
        x = np.arange(6, dtype=np.float16).reshape(2, 3)
        return opreg.load(tmp_path / "op.yaml").vjp((x,), (x,))[0]

    gradient = vjp("float32[N, K]")
    assert (gradient.dtype, gradient.tolist()) == (np.float16, [[0, 2, 4], [6, 8, 10]])
    with pytest.raises(ValueError, match=r"gives grad_x the shape \[3, 2\], but x has \[2, 3\]"):
        vjp("float16[K, N]")


def test_a_backend_that_refuses_one_gradient_gives_the_forward_and_the_others(monkeypatch):
    backend = get_backend("numpy")
    monkeypatch.setattr(backend, "forms", backend.forms - {"scatter"})
    inputs = '{x: "float32[N, D]", w: "float32[V, D]", i: "int32[N]"}'
    op = loads(spec("y = x * w[i]", "[x, w]", inputs, '{y: "float32[N, D]"}'))
    rendered = render([op], [backend])
    paths = {file.path for file in rendered.files}
    assert {"numpy_ops/op.py", "numpy_ops/op_backward_x.py"} <= paths
    assert [refusal.op for refusal in rendered.refusals] == ["op_backward_w"]
    assert with_tables(op, backend).signature.backward[0].ops == ("op_backward_x",)
    with pytest.raises(Unsupported, match=r"op_backward_w was not generated.*does not have `scatter`"):
        op.vjp((floats(2, 3), floats(4, 3), np.zeros(2, np.int32)), (floats(2, 3),))


def test_an_op_with_its_backward_goes_to_another_process(rms_norm):
    twin = pickle.loads(pickle.dumps(rms_norm.derived[-1]))
    assert [op.spec for op in twin.forward.derived] == [op.spec for op in rms_norm.derived]
