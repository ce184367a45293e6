"""What Ascend's compiler makes of exported kernels."""

import runpy
from types import SimpleNamespace
from unittest import mock

import pytest

import opreg
from opreg.board import chip
from opreg.op import loads
from opreg_triton import backend
from opreg_triton.ascend.answers import Question
from opreg_triton.ascend.compiler import Target, triton_ir
from opreg_triton.ascend.compilers import release

pytest.importorskip("triton.backends.ascend")

QUANTISED = """
name: quantised
dtypes: {T: [float16, bfloat16, float32]}
inputs: {x: "T[..., H]", residual: "T[..., H]", weight: "T[H]", bias: "T[H]"}
attrs: {eps: {type: float, default: 1e-5}}
outputs: {q: "int8[..., H]", scale: "float32[...]", total: "T[..., H]"}
semantics: |
  total = x + residual
  y = layer_norm(total, weight, bias, eps)
  scale = maximum(amax(abs(y), H), 1e-12) / 127
  q = cast(clamp(round(y / scale), -128, 127), int8)
"""


def launch_of(op, folder, constexprs, types, soc="910B", kernel="kernel"):
    """Other pointers than those in `types` are to float16, and numbers are int32."""
    path = folder / "exported.py"
    with mock.patch("opreg.testing.standalone.pytest_file", return_value=""):
        path.write_text(backend.export(op, op.variants, chip(soc))[f"{op.name}.py"])
    kernel = runpy.run_path(str(path))[f"{op.name}_{kernel}"]
    usual = {name: "*fp16" if name.endswith("_ptr") else "i32" for name in kernel.arg_names}
    signature = {name: types.get(name, kind) for name, kind in usual.items() if name not in constexprs}
    return SimpleNamespace(kernel=kernel, signature=signature, constexprs=constexprs)


def test_a_row_of_one_trip_is_read_once_in_vector_code(tmp_path):
    op, target = opreg.load("gated_layer_norm"), Target(chip())
    constexprs = {"trips": 1, "norm_before_gate": 0, "BLOCK_N": 1024, "NORM": "layer"}
    launch = launch_of(op, tmp_path, constexprs, {"eps": "fp32"})
    assert triton_ir(launch, target).count("tt.load") == len(op.signature.inputs)
    answer = Question(launch, target).put_to(release("1.2.0"))
    assert answer.fits(chip()) and not answer.scalar_causes


def test_so_is_one_whose_passes_share_their_loads(tmp_path):
    op, target = loads(QUANTISED), Target(chip())
    types = {"q_ptr": "*i8", "scale_ptr": "*fp32", "eps": "fp32"}
    launch = launch_of(op, tmp_path, {"trips": 1, "BLOCK_N": 512}, types)
    assert "_read(" in launch.kernel.src
    assert triton_ir(launch, target).count("tt.load") == len(op.signature.inputs)
    answer = Question(launch, target).put_to(release("1.2.0"))
    assert answer.fits(chip()) and not answer.scalar_causes


@pytest.mark.parametrize(
    ("name", "constexprs", "types"),
    [
        ("rope_interleaved", {}, {}),
        ("split_qkv_rms_norm_rope", {"trips": 1}, {"positions_ptr": "*i32", "eps": "fp32"}),
    ],
)
def test_alternating_parts_and_a_shared_kernel_compile(name, constexprs, types, tmp_path):
    launch = launch_of(opreg.load(name), tmp_path, {"BLOCK_M": 4, "BLOCK_N": 64, **constexprs}, types)
    assert Question(launch, Target(chip())).put_to(release("1.2.0")).fits(chip())


@pytest.mark.parametrize("soc", ["910B", "950"])
def test_attention_with_a_mask_fits_at_a_width_of_64(soc, tmp_path):
    op, types = opreg.load("scaled_dot_product_attention"), {"scale": "fp32"}
    launch = launch_of(op, tmp_path, {"BLOCK_D": 64}, types, soc, "2_kernel")
    assert Question(launch, Target(chip(soc))).put_to(release("1.2.0")).fits(chip(soc))


@pytest.mark.parametrize(
    ("name", "soc", "extent"),
    [("int4_weight_matmul_backward_x", "950", "N"), ("grouped_matmul_backward_weight", "910B", "G")],
)
def test_an_extent_that_a_compiler_takes_wrongly_as_1_is_never_a_constant(name, soc, extent, tmp_path):
    launch = launch_of(opreg.load(name), tmp_path, {}, {}, soc)
    assert [each.name for each in launch.kernel.params if each.do_not_specialize] == [extent, "n_tiles"]


def test_on_the_950_a_long_topk_gets_single_buffers_and_keeps_them(tmp_path):
    from triton.compiler.errors import MLIRCompilationError

    blocks, types = {"BLOCK_M": 1, "BLOCK_N": 1024}, {"indices_ptr": "*i64"}
    types |= dict.fromkeys(["input_ptr", "values_ptr"], "*fp32")
    launch, tried = launch_of(opreg.load("topk"), tmp_path, blocks, types, "950", "float_streamed"), []

    def compile_only(multibuffer, **_):
        tried.append(multibuffer)
        answer = Question(launch, Target(chip("950"), double_buffered=multibuffer)).put_to(release("1.2.0"))
        if not answer.ok:
            raise MLIRCompilationError("compile", answer.error)

    with mock.patch.object(launch.kernel, "run", lambda grid, warmup, **options: compile_only(**options)):
        for _ in range(2):
            launch.kernel.__globals__["_launch"](launch.kernel, 1, multibuffer=True)
    assert tried == [True, True, False, False]
