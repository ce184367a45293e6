"""`opreg export --backend triton`. The exported files run in processes of their own, in the interpreter."""

import ast
import re
import subprocess
import sys
from unittest import mock

import pytest

import opreg
from opreg.backend import CUDA
from opreg.board import chip
from opreg.emit.generate import finish_export
from opreg.emit.infix import indented
from opreg.op import loads
from opreg.settings import Settings
from opreg.testing import tier
from opreg_triton import backend
from opreg_triton.export.helpers import Helpers
from opreg_triton.export.passes import with_shared_loads
from opreg_triton.export.sharing import without_repeats
from opreg_triton.walker import Kernel

# One op for each way in which the catalogue lays out its tensors, and those with the most operands.
LAYOUTS = """
    add_rms_norm_quant argmax cast gelu group_quant nan_to_num partial_add prelu rope rope_interleaved
    scaled_masked_softmax softmax swiglu_quant tril
""".split()  # noqa: SIM905
NORMS = """
    add_rms_norm add_rms_norm_quant gated_layer_norm gated_layer_norm_layer_forward group_norm instance_norm
    instance_norm_forward layer_norm rms_norm split_qkv_rms_norm_rope
""".split()  # noqa: SIM905
# Of each kind of attention, a gradient that has the most to pass.
CROWDED = """
    causal_attention_backward_query paged_attention_backward_key_cache varlen_attention_backward_key
    scaled_dot_product_attention_2_backward_attn_mask scaled_dot_product_attention_backward_query
    window_attention_backward_query
""".split()  # noqa: SIM905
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
VARIANCE = """
name: variance
inputs: {x: "float32[N, H]"}
outputs: {y: "float32[N]"}
semantics: y = var(x, H, 0)
"""
# Norms as users fuse them, each with a cause of length of its own.
FUSED = {
    "quantised": """
inputs: {x: "T[..., H]", residual: "T[..., H]", weight: "T[H]", bias: "T[H]"}
outputs: {q: "int8[..., H]", scale: "float32[...]", total: "T[..., H]"}
semantics: |
  total = x + residual
  y = layer_norm(total, weight, bias, eps)
  scale = maximum(amax(abs(y), H), 1e-12) / 127
  q = cast(clamp(round(y / scale), -128, 127), int8)
""",
    "twice": """
inputs: {q: "T[N, Hq, D]", k: "T[N, Hk, D]", q_weight: "T[D]", k_weight: "T[D]", bias: "T[D]"}
outputs: {q_out: "T[N, Hq, D]", k_out: "T[N, Hk, D]"}
semantics: |
  q_out = layer_norm(q, q_weight, bias, eps, H=D)
  k_out = layer_norm(k, k_weight, bias, eps, H=D)
""",
    "packed": """
inputs: {x: "T[N, Q + K + Rest]", q_weight: "T[Q]", k_weight: "T[K]", q_bias: "T[Q]", k_bias: "T[K]"}
outputs: {q: "T[N, Q]", k: "T[N, K]", rest: "T[N, 1, Rest]"}
semantics: |
  raw_q, raw_k, rest = split(x)
  q = rms_norm(raw_q, q_weight, eps, H=Q) + q_bias
  k = rms_norm(raw_k, k_weight, eps, H=K) + k_bias
""",
    "rounding": """
inputs: {x: "T[..., H]", residual: "T[..., H]", weight: "T[H]"}
outputs: {y: "T[..., H]", total: "T[..., H]"}
semantics: |
  total = cast(x + residual, T)
  y = cast(total * rsqrt(mean(total * total, H) + eps), T) * weight
""",
    "modulated": """
inputs: {x: "T[..., H]", scale: "T[...|1, H]", shift: "T[...|1, H]", weight: "T[H]", bias: "T[H]"}
outputs: {y: "T[..., H]"}
semantics: y = layer_norm(x, weight, bias, eps) * (1 + scale) + shift
""",
}
OF_A_ROW = """
name: of_a_row
inputs: {{x: "float32[N, H]"}}
outputs: {{y: "{dtype}[N, H]"}}
semantics: y = {formula}
"""
QUANTISED_CALLS = """
import torch
from of_a_row import of_a_row

def test_ties_go_to_even_and_large_values_to_the_bounds():
    x = torch.tensor([[0.5, 1.5, 2.5, -0.5, -1.5, 126.5, 127.5, -128.5, 2.0**22 + 1, -2.0**23 - 1, 1e30]])
    assert torch.equal(of_a_row(x), x.round().clamp(-128, 127).to(torch.int8))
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


def exported(name, folder, dtypes=(), target=None, exporter=backend):
    op = loads(name) if "\n" in name else opreg.load(name)
    variants = [op.variant(dtype) for dtype in dtypes] or op.variants
    files = finish_export(op, exporter.export(op, variants, target or chip()), "", folder)
    return {str(file.path): file.text for file in files}


def kernel_file(name, folder):
    """Without its test, whose bounds take most of an export's time."""
    with mock.patch("opreg.testing.standalone.pytest_file", return_value=""):
        files = exported(name, folder)
    return next(text for path, text in files.items() if not path.startswith("test_"))


def fused(name):
    dtypes = "dtypes: {T: [float16, bfloat16, float32]}"
    return f"name: {name}\n{dtypes}\nattrs: {{eps: {{type: float, default: 1e-6, min: 0}}}}{FUSED[name]}"


def most_parameters(text):
    return max(len(node.args.args) for node in ast.parse(text).body if getattr(node, "decorator_list", ()))


def run_tests(folder, files, plugins=("-p", "opreg_triton.on_cpu")):
    """Returns the names of the test files in which something failed."""
    for name, text in files.items():
        (folder / name).write_text(text)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-p", "no:cacheprovider"]
    run = subprocess.run([*command, *plugins], cwd=folder, capture_output=True, text=True)
    assert run.returncode in (0, 1) and " passed" in run.stdout, run.stdout + run.stderr
    return {
        line.split()[1].partition(".")[0] for line in run.stdout.splitlines() if line.startswith("FAILED")
    }


def imports_of(text):
    nodes = list(ast.walk(ast.parse(text)))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names


@pytest.mark.parametrize("name", LAYOUTS)
def test_an_export_stands_alone_and_its_kernels_have_few_parameters(name, tmp_path):
    files = exported(name, tmp_path, [opreg.load(name).variants[-1].label])
    assert imports_of(files[f"{name}.py"]) == {"torch", "triton"}
    assert imports_of(files[f"test_{name}.py"]) == {"numpy", "pytest", "torch", "torch_npu", "triton", name}
    assert most_parameters(files[f"{name}.py"]) <= 16


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_is_short(name, tmp_path):
    assert kernel_file(name, tmp_path).count("\n") <= 160


@pytest.mark.parametrize("name", FUSED)
def test_a_fused_norm_is_short_and_has_one_kernel(name, tmp_path):
    text = kernel_file(fused(name), tmp_path)
    assert text.count("\n") <= 160 and most_parameters(text) <= 16
    assert len(re.findall(rf"^def {name}_(kernel|held)\(", text, re.MULTILINE)) == 1


def test_short_fused_norms_pass_their_tests(tmp_path):
    """With all their dtypes, since fewer would make a shorter file, which gives up less."""
    formula = "cast(clamp(round(x / minimum(amax(abs(x), H), 1)), -128, 127), int8)"
    source = kernel_file(OF_A_ROW.format(dtype="int8", formula=formula), tmp_path)
    assert "_round_small(" in source and "_with_nan" not in source
    files = {"of_a_row.py": source, "test_calls.py": QUANTISED_CALLS}
    for name in FUSED:
        files |= exported(fused(name), tmp_path)
    assert run_tests(tmp_path, files | exported("cummax", tmp_path, ["int32", "int64"])) == set()


@pytest.mark.parametrize(
    ("dtype", "formula", "helper"),
    [
        ("float32", "clamp(round(x / sum(x, H)), -128, 127)", "_copysign"),  # it may give -0
        ("int32", "cast(maximum(round(x / sum(x, H)), 0), int32)", "_copysign"),
        ("int32", "cast(clamp(round(x / sum(x, H)), -1e8, 1e8), int32)", "_copysign"),
        ("float32", "x / maximum(amax(x, H), sum(x, H))", "_with_nan"),
        ("float32", "x / maximum(sum(x, H), 0)", "_with_nan"),
    ],
)
def test_a_guard_that_may_act_stays(dtype, formula, helper, tmp_path):
    assert f"def {helper}(" in kernel_file(OF_A_ROW.format(dtype=dtype, formula=formula), tmp_path)


def test_steps_that_differ_in_more_than_names_keep_their_kernels(tmp_path):
    for old, new in (("k_weight, bias, eps", "k_weight, bias, 2 * eps"), ("k_weight, bias", "bias, bias")):
        text = kernel_file(fused("twice").replace(old, new), tmp_path)
        assert "def twice_1_" in text and "def twice_2_" in text


def test_a_launch_works_out_again_only_what_may_have_changed():
    first, second, rows = "block_n = size(Q)", "block_n = size(K)", "block_m = 512 // block_n"
    blocks = ("block_m", "block_n")
    assert without_repeats([first, rows, "run()", first, rows], blocks) == [first, rows, "run()"]
    for lines in ([first, rows, second, rows], [first, "if long:", f"    {second}", first]):
        assert without_repeats(lines, blocks) == lines


def test_passes_share_no_load_that_follows_a_store_and_no_running_value():
    loads = [f"{name} = tl.load({name}_ptr + trip)" for name in "abcdef"]
    rest = ["total += a * b * c * d * e * f", "tl.store(y_ptr + trip, total)", "y = tl.load(y_ptr + trip)"]
    loop = ["for trip in range(trips):", *indented([*loads, *rest])]
    parameters = [*(f"{name}_ptr" for name in "abcdefy"), "trips"]
    kernel = Kernel("kernel", "", parameters, [], ["total = 0.0", *loop * 4])
    function, shorter = with_shared_loads([kernel], Helpers(for_cuda=False))
    assert function.body == [*loads, "return a, b, c, d, e, f"]
    assert shorter.body[3:6] == indented(rest)


@pytest.mark.parametrize("kind", ["paged", "scaled_dot_product", "varlen", "window"])
def test_attention_has_few_parameters(kind, tmp_path):
    assert most_parameters(kernel_file(f"{kind}_attention", tmp_path)) <= 16


@pytest.mark.parametrize("name", CROWDED)
def test_a_gradient_of_attention_has_few_parameters(name, tmp_path):
    assert most_parameters(kernel_file(name, tmp_path)) <= 16


@pytest.mark.parametrize(("gradient", "operand"), [("key", "query"), ("query", "key")])
def test_a_gradient_of_attention_loads_a_tile_once_for_both_its_products(gradient, operand, tmp_path):
    text = kernel_file(f"causal_attention_backward_{gradient}", tmp_path)
    assert text.count(f"{operand}_ptr + ") == 1
    assert "d_inner" not in text.lower()


def test_exports_give_right_values_and_their_tests_catch_the_usual_faults(tmp_path):
    files = {"test_calls.py": CALLS}
    attention = "scaled_dot_product_attention"
    for name in ("gated_layer_norm", "group_norm", attention, f"{attention}_backward_query", "topk"):
        files[f"{name}.py"] = kernel_file(name, tmp_path)
    for name, spec in {"add_to": ADD_TO, "running_to": RUNNING_TO, "scaled": SCALED}.items():
        files[f"{name}.py"] = kernel_file(spec, tmp_path)
    for name in ("add", "prelu", "rms_norm", "softmax", "layer_norm", "rope_interleaved", "tril"):
        files |= exported(name, tmp_path, ["float32"])
    for name in ("group_quant", "grouped_matmul", "paged_attention"):
        files |= exported(name, tmp_path, ["bfloat16"])
    for fault, (right, wrong) in FAULTS.items():
        assert right in files["rms_norm.py"]
        files[f"{fault}.py"] = files["rms_norm.py"].replace(right, wrong)
        files[f"test_{fault}.py"] = files["test_rms_norm.py"].replace(
            "from rms_norm import", f"from {fault} import"
        )
    assert run_tests(tmp_path, files) == {f"test_{fault}" for fault in FAULTS}


def test_a_quantisers_test_catches_faults_that_ordinary_values_or_a_step_of_slack_would_hide(tmp_path):
    spec = """
        name: quantise
        inputs: {x: "float32[..., H]"}
        outputs: {q: "int8[..., H]", scale: "float32[...]"}
        semantics: |
          y = x * rsqrt(mean(x * x, H) + 1e-6)
          scale = maximum(amax(abs(y), H), 1e-12) / 127
          q = cast(clamp(round(y / scale), -128, 127), int8)
    """
    files = exported(spec, tmp_path)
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
    assert run_tests(tmp_path, files) == {f"test_{fault}" for fault in faults}


@pytest.mark.skipif(tier() != "full", reason="its process takes seconds")
def test_exported_tests_pass_in_the_stock_interpreter(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.delenv("TEST_DEVICE", raising=False)
    files = exported("rms_norm", tmp_path, ["float32"]) | exported("linear", tmp_path, ["float16"])
    files |= exported("logical_not", tmp_path, ["bool"], chip("950")) | exported(SCALARS, tmp_path)
    assert run_tests(tmp_path, files, plugins=()) == set()


def test_a_kernel_makes_tensors_of_floats_that_helpers_get(tmp_path):
    """The stock interpreter passes Python's own."""
    converted = re.findall(r"(\w+) = tl.cast\(\1, tl.float32\)", kernel_file(SCALARS, tmp_path))
    assert set(converted) == {"a", "b", "count_H"}


def test_sizes_cost_no_helper_and_no_second_parameter(tmp_path):
    source = kernel_file(SCALED, tmp_path)
    assert "_pow(" not in source and "count_E = tl.cast(E, tl.float32)" in source
    assert "_maximum(" not in kernel_file(VARIANCE, tmp_path)


def test_the_target_and_the_projects_settings_show(tmp_path):
    assert '"compile_on_910_95": True' in exported("gelu", tmp_path, ["float16"], chip("950"))["gelu.py"]
    own = backend.configured(Settings(triton_import="vllm.triton_utils"))
    source = exported("softmax", tmp_path, ["float16"], CUDA, own)["softmax.py"]
    assert "from vllm.triton_utils import tl, triton" in source
    assert "libdevice.exp(" in source and "VECTOR_CORES" not in source
    assert "get_npu_format" not in source


def test_on_ascend_each_input_is_taken_out_of_a_private_format(tmp_path):
    assert "input, other = [_in_base_format(each) for each in (input, other)]" in kernel_file("add", tmp_path)
    source = kernel_file(
        "rms_norm", tmp_path
    )  # where nothing looks at an input's strides before `_view` does
    assert source.index("def _view(") < source.index("npu_format_cast") < source.index(".reshape(")
    assert "x = _view(x," in source and "_view(weight," in source
