"""Exported functions give right values, and their tests catch faults."""

import re

import pytest

from opreg.backend import CUDA
from opreg.board import chip
from opreg.settings import Settings
from opreg.testing import tier
from opreg_triton import backend

FAULTS = {
    "tail": ("mask = (row < n_rows) & (h < H)", "mask = (row < n_rows) & (h < H - 1)"),
    "stride": ("row * x_stride + h", "row * (H - 1) + h"),
    "dense": ("row * x_stride + h", "row * H + h"),
    "turns": ("n_rows, tl.num_programs(0) * BLOCK_M", "n_rows, (tl.num_programs(0) + 1) * BLOCK_M"),
    "widest": ("32), 4096)", "32), 2048)"),
    "half": ("tl.sum(x * x,", "tl.sum((x * x).to(tl.float16),"),
    "unwritten": (
        "tl.store(y_ptr + row * H + h, y, mask)",
        "tl.store(y_ptr + row * H + h, y, mask & (row > 0))",
    ),
}

ADD_TO = """
name: add_to
inputs: {x: "float32[..., H]", total: "float32[..., H]"}
outputs: {new_total: {updates: total}}
semantics: new_total = total + x
"""

RUNNING_TO = """
name: running_to
attrs: {dim: {type: axis, default: 0}}
inputs: {x: "float32[..., H@dim]", total: "float32[..., H@dim]"}
outputs: {new_total: {updates: total}}
semantics: new_total = total + cumsum(x, H)
"""

SCALARS = """
name: scalars
attrs: {a: {type: float}, b: {type: float}}
inputs: {x: "float32[..., H]"}
outputs: {y: "float32[..., H]"}
semantics: y = x * size(H) ** -0.5 + size(H) ** 0.5 + where(a < b, a ** b, tanh(b)) + minimum(x, a)
"""

SCALED = """
name: scaled
axes: {D: {max: 32}, E: {max: 32}}
inputs: {q: "float32[Q, D]", k: "float32[K, D]", v: "float32[K, E]"}
outputs: {y: "float32[Q, E]"}
semantics: y = dot(softmax(dot(q, k, D) * size(D) ** -0.5, K), v, K) * size(E)
"""

THREE_BY_AXIS = """
name: three
broadcast: axis
inputs: {a: float32, b: float32, c: float32}
outputs: {y: float32}
semantics: y = a * b + c
"""
SHIFTED = """
name: shifted
dtypes:
  - {S: [float16], T: [float16]}
  - {S: [float32], T: [float32, bfloat16]}
inputs: {x: "T[N]", shift: {type: "S[N]", default: 1}}
outputs: {y: "S[N]"}
semantics: y = x + shift
"""
VARIANCE = """
name: variance
inputs: {x: "float32[N, H]"}
outputs: {y: "float32[N]"}
semantics: y = var(x, H, 0)
"""

CALLS = """
import pytest, torch
from add import add
from add_to import add_to
from gated_layer_norm import gated_layer_norm
from group_norm import group_norm
from prelu import prelu
from rms_norm import rms_norm
from running_to import running_to
from scaled import scaled
from scaled_dot_product_attention import scaled_dot_product_attention
from scaled_dot_product_attention_backward_query import scaled_dot_product_attention_backward_query
from softmax import softmax
from shifted import shifted
from three import three
from topk import topk

def test_views_and_odd_shapes():
    x = torch.randn(4, 3, 5, 6)
    for view in (x[:, 1], x.permute(3, 1, 0, 2), x[:0], x[..., :0], x[0, 0, 0], x[:1].expand(4, 3, 5, 6)):
        weight = torch.randn(2 * view.shape[-1])[::2]
        expected = torch.nn.functional.rms_norm(view, view.shape[-1:], weight, 1e-6)
        torch.testing.assert_close(rms_norm(view, weight, 1e-6), expected)
        torch.testing.assert_close(softmax(view, 0), view.softmax(0))
        assert torch.equal(add(view, weight), view + weight) and torch.equal(add(2.5, view), 2.5 + view)
    slopes = torch.randn(3)
    assert torch.equal(prelu(x[:, :, 0, 0], slopes), torch.prelu(x[:, :, 0, 0], slopes))
    assert torch.equal(add(x, slopes, axis=1), x + slopes[:, None, None])

def test_each_word_and_flag_of_one_kernel():
    F = torch.nn.functional
    for width in (5, 2100):
        x, z, weight = torch.randn(2, width) + 1, torch.randn(2, width), torch.randn(width)
        for word, norm in (("layer", F.layer_norm), ("rms", F.rms_norm)):
            before = gated_layer_norm(x, z, weight, norm=word)
            after = gated_layer_norm(x, z, weight, norm=word, norm_before_gate=False)
            torch.testing.assert_close(before, norm(x, [width], weight, eps=1e-5) * F.silu(z))
            torch.testing.assert_close(after, norm(x * F.silu(z), [width], weight, eps=1e-5))

def test_three_inputs_line_up_at_an_axis():
    a, b, c = torch.arange(3.0), torch.arange(24.0).view(2, 3, 4), torch.arange(12.0).view(3, 4)
    assert torch.equal(three(a, b, c, axis=1), a[:, None] * b + c)
    assert torch.equal(three(b, a.new_ones(4), c), b + c)

def test_an_input_that_is_left_out_has_the_first_dtype_that_suits_the_others():
    for given, result in ((torch.float16, torch.float16), (torch.bfloat16, torch.float32)):
        y = shifted(torch.ones(3, dtype=given))
        assert y.dtype == result and y.tolist() == [2, 2, 2]

def test_steps():
    x, weight = torch.randn(2, 6, 3, 5), torch.randn(6)
    torch.testing.assert_close(group_norm(x, 2, weight), torch.nn.functional.group_norm(x, 2, weight))
    assert torch.equal(topk(x, 2, sorted=False)[0], x.topk(2).values)

def test_keys_of_width_0_give_equal_scores():
    query, key, value = torch.zeros(1, 3, 0), torch.zeros(1, 4, 0), torch.randn(1, 4, 5)
    expected = value.mean(1, keepdim=True).expand(1, 3, 5)
    torch.testing.assert_close(scaled_dot_product_attention(query, key, value), expected)

def test_a_gradient_with_widened_and_stacked_operands():
    query, key, value = torch.randn(2, 3, 5, requires_grad=True), torch.randn(2, 4, 5), torch.randn(2, 4, 7)
    scores = query @ key.mT * 5**-0.5
    peak = scores.amax(-1)
    total = (scores - peak[..., None]).exp().sum(-1)
    y, grad_y = scores.softmax(-1) @ value, torch.randn(2, 3, 7)
    saved = {"peak": peak[:, None], "weights_total": total[:, None], "y": y, "grad_y": grad_y}
    grad = scaled_dot_product_attention_backward_query(query, key, value, **saved, dtype=torch.float32)
    torch.testing.assert_close(grad, torch.autograd.grad(y, query, grad_y)[0])

def test_an_update_reads_old_values_and_reaches_any_view():
    for function, width, added in ((add_to, 1024, torch.clone), (running_to, 8, lambda x: x.cumsum(0))):
        for columns in (slice(None), slice(5)):
            memory = torch.randn(4, width)
            expected, x, total = memory.clone(), memory[:-1, columns], memory[1:, columns]
            expected[1:, columns] += added(x)
            assert function(x, total) is total
            torch.testing.assert_close(memory, expected)

def test_sizes_as_factors():
    q, k, v = torch.randn(3, 5), torch.randn(4, 5), torch.randn(4, 7)
    torch.testing.assert_close(scaled(q, k, v), (q @ k.T * 5**-0.5).softmax(-1) @ v * 7)

def test_bad_arguments():
    x = torch.randn(4, 6)
    for error, call in [
        (TypeError, lambda: rms_norm(x.double())),
        (TypeError, lambda: rms_norm(x, x[0].half())),
        (TypeError, lambda: rms_norm(x, 2.0)),
        (TypeError, lambda: rms_norm(x.half(), x[0].bfloat16())),
        (ValueError, lambda: rms_norm(x, x[0, :5])),
        (ValueError, lambda: softmax(x, 2)),
        (TypeError, lambda: gated_layer_norm(x.numpy(), x, x[0])),
        (TypeError, lambda: scaled(x, None, x)),
        (TypeError, lambda: scaled(x, x, [[0]])),
        (TypeError, lambda: gated_layer_norm(x, x, x[0].half())),
    ]:
        with pytest.raises(error):
            call()
"""


def test_exports_give_right_values_and_their_tests_catch_the_usual_faults(exported, kernel_file, run_tests):
    files = {"test_calls.py": CALLS}
    attention = "scaled_dot_product_attention"
    for name in ("gated_layer_norm", "group_norm", attention, f"{attention}_backward_query", "topk"):
        files[f"{name}.py"] = kernel_file(name)
    specs = {
        "add_to": ADD_TO,
        "running_to": RUNNING_TO,
        "scaled": SCALED,
        "shifted": SHIFTED,
        "three": THREE_BY_AXIS,
    }
    for name, spec in specs.items():
        files[f"{name}.py"] = kernel_file(spec)
    for name in ("add", "prelu", "rms_norm", "softmax", "layer_norm", "rope_interleaved", "tril"):
        files |= exported(name, ["float32"])
    for name in ("group_quant", "grouped_matmul", "paged_attention"):
        files |= exported(name, ["bfloat16"])
    for fault, (right, wrong) in FAULTS.items():
        assert right in files["rms_norm.py"]
        files[f"{fault}.py"] = files["rms_norm.py"].replace(right, wrong)
        files[f"test_{fault}.py"] = files["test_rms_norm.py"].replace(
            "from rms_norm import", f"from {fault} import"
        )
    assert run_tests(files) == {f"test_{fault}" for fault in FAULTS}


def test_a_quantisers_test_catches_faults_that_ordinary_values_or_a_step_of_slack_would_hide(
    exported, run_tests
):
    spec = """
        name: quantise
        inputs: {x: "float32[..., H]"}
        outputs: {q: "int8[..., H]", scale: "float32[...]"}
        semantics: |
          y = x * rsqrt(mean(x * x, H) + 1e-6)
          scale = maximum(amax(abs(y), H), 1e-12) / 127
          q = cast(clamp(round(y / scale), -128, 127), int8)
    """
    files = exported(spec)
    source = files["quantise.py"]
    faults = {
        "long_rows_truncate": "(y / scale)".join(source.rsplit("_round_small(y / scale)", 1)),
        "no_epsilon": source.replace("1e-06", "0.0"),
        "no_floor": source.replace("1e-12", "0.0"),
        "drops_nan": source.replace(", propagate_nan=tl.PropagateNan.ALL", ""),
    }
    for fault, wrong in faults.items():
        assert wrong != source
        files[f"{fault}.py"] = wrong
        files[f"test_{fault}.py"] = files["test_quantise.py"].replace("from quantise ", f"from {fault} ")
    assert run_tests(files) == {f"test_{fault}" for fault in faults}


@pytest.mark.skipif(tier() != "full", reason="its process takes seconds")
def test_exported_tests_pass_in_the_stock_interpreter(exported, run_tests, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.delenv("TEST_DEVICE", raising=False)
    files = exported("rms_norm", ["float32"]) | exported("linear", ["float16"])
    files |= exported("logical_not", ["bool"], chip("950")) | exported(SCALARS)
    assert run_tests(files, plugins=()) == set()


def test_a_kernel_makes_tensors_of_floats_that_helpers_get(kernel_file):
    """The stock interpreter passes Python's own."""
    converted = re.findall(r"(\w+) = tl.cast\(\1, tl.float32\)", kernel_file(SCALARS))
    assert set(converted) == {"a", "b", "count_H"}


def test_sizes_cost_no_helper_and_no_second_parameter(kernel_file):
    source = kernel_file(SCALED)
    assert "_pow(" not in source and "count_E = tl.cast(E, tl.float32)" in source
    assert "_maximum(" not in kernel_file(VARIANCE)


def test_the_target_and_the_projects_settings_show(exported):
    assert '"compile_on_910_95": True' in exported("gelu", ["float16"], chip("950"))["gelu.py"]
    own = backend.configured(Settings(triton_import="vllm.triton_utils"))
    source = exported("softmax", ["float16"], CUDA, own)["softmax.py"]
    assert "from vllm.triton_utils import tl, triton" in source
    assert "libdevice.exp(" in source and "VECTOR_CORES" not in source
    assert "get_npu_format" not in source


def test_on_ascend_each_input_is_taken_out_of_a_private_format(kernel_file):
    assert "input, other = [_in_base_format(each) for each in (input, other)]" in kernel_file("add")
    source = kernel_file("rms_norm")  # where nothing looks at an input's strides before `_view` does
    assert source.index("def _view(") < source.index("npu_format_cast") < source.index(".reshape(")
    assert "x = _view(x," in source and "_view(weight," in source


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("gather", "float32-int32"), ("int4_weight_matmul", "float16")],
)
def test_an_export_for_cuda_masks_the_right_lanes(name, dtype, exported, run_tests):
    """There a comparison is an operator, and no call. The interpreter has no libdevice; these need none."""
    files = exported(name, [dtype], CUDA)
    files[f"{name}.py"] = re.sub(
        r"\b(num_warps|num_stages|enable_reflect_ftz)=\w+,?", "", files[f"{name}.py"]
    )
    assert run_tests(files) == set()
