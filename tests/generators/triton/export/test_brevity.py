"""An exported kernel file stands alone, is short, and has few parameters."""

import ast
import re
import sys

import pytest

import opreg
from opreg.backend import CUDA
from opreg.board import chip
from opreg.emit.infix import indented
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


def fused(name):
    dtypes = "dtypes: {T: [float16, bfloat16, float32]}"
    return f"name: {name}\n{dtypes}\nattrs: {{eps: {{type: float, default: 1e-6, min: 0}}}}{FUSED[name]}"


def most_parameters(text):
    return max(len(node.args.args) for node in ast.parse(text).body if getattr(node, "decorator_list", ()))


def imports_of(text):
    nodes = list(ast.walk(ast.parse(text)))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names


@pytest.mark.parametrize("name", LAYOUTS)
def test_an_export_stands_alone_and_its_kernels_have_few_parameters(name, exported):
    files = exported(name, [opreg.load(name).variants[-1].label])
    assert imports_of(files[f"{name}.py"]) == {"torch", "triton"}
    assert imports_of(files[f"test_{name}.py"]) == {"numpy", "pytest", "torch", "torch_npu", "triton", name}
    assert most_parameters(files[f"{name}.py"]) <= 16


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_is_short(name, kernel_file):
    assert kernel_file(name).count("\n") <= 160


@pytest.mark.parametrize("name", FUSED)
def test_a_fused_norm_is_short_and_has_one_kernel(name, kernel_file):
    text = kernel_file(fused(name))
    assert text.count("\n") <= 160 and most_parameters(text) <= 16
    assert len(re.findall(rf"^def {name}_(kernel|held)\(", text, re.MULTILINE)) == 1


def test_short_fused_norms_pass_their_tests(exported, kernel_file, run_tests):
    """With all their dtypes, since fewer would make a shorter file, which gives up less."""
    formula = "cast(clamp(round(x / minimum(amax(abs(x), H), 1)), -128, 127), int8)"
    source = kernel_file(OF_A_ROW.format(dtype="int8", formula=formula))
    assert "_round_small(" in source and "_with_nan" not in source
    files = {"of_a_row.py": source, "test_calls.py": QUANTISED_CALLS}
    for name in FUSED:
        files |= exported(fused(name))
    assert run_tests(files | exported("cummax", ["int32", "int64"])) == set()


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
def test_a_guard_that_may_act_stays(dtype, formula, helper, kernel_file):
    assert f"def {helper}(" in kernel_file(OF_A_ROW.format(dtype=dtype, formula=formula))


def test_steps_that_differ_in_more_than_names_keep_their_kernels(kernel_file):
    for old, new in (("k_weight, bias, eps", "k_weight, bias, 2 * eps"), ("k_weight, bias", "bias, bias")):
        text = kernel_file(fused("twice").replace(old, new))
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
def test_attention_has_few_parameters(kind, kernel_file):
    assert most_parameters(kernel_file(f"{kind}_attention")) <= 16


@pytest.mark.parametrize("name", CROWDED)
def test_a_gradient_of_attention_has_few_parameters(name, kernel_file):
    assert most_parameters(kernel_file(name)) <= 16


@pytest.mark.parametrize(("gradient", "operand"), [("key", "query"), ("query", "key")])
def test_a_gradient_of_attention_loads_a_tile_once_for_both_its_products(gradient, operand, kernel_file):
    text = kernel_file(f"causal_attention_backward_{gradient}")
    assert text.count(f"{operand}_ptr + ") == 1
    assert "d_inner" not in text.lower()


@pytest.mark.parametrize("target", [CUDA, chip(), chip("950")], ids=["cuda", "910B", "950"])
@pytest.mark.parametrize("most", [2048, 4096, 8192])
def test_a_bounded_row_is_streamed_only_if_some_call_needs_that(target, most, exported):
    spec = f"""
        name: gated
        axes: {{H: {{max: {most}}}}}
        inputs: {{x: "float16[..., H]", w: "float16[H]", b: "float16[H]", gate: "float16[..., H]"}}
        outputs: {{y: "float16[..., H]"}}
        semantics: y = ((x - mean(x, H)) * rsqrt(var(x, H, 0) + 1e-5) * w + b) * gate
    """
    longest_held = re.findall(r"if H <= (\d+) else", exported(spec, target=target)["gated.py"])
    assert all(int(length) < most for length in longest_held)
    assert target is not CUDA or not longest_held
