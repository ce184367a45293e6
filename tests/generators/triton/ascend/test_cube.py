"""Matrix products under the real compiler: the cube's buffers, and the code that it is given."""

import shutil

import pytest

import opreg
from opreg.board import chip
from opreg.op import loads
from opreg.testing.sketch import Sketch
from opreg_triton.ascend import lowered, replay
from opreg_triton.ascend.answers import Question
from opreg_triton.ascend.compiler import Target, compile_, compiler_input, run_compiler, triton_ir
from opreg_triton.ascend.compilers import release
from opreg_triton.ascend.specialisations import specialisations
from opreg_triton.commands.shared import generated_folder

TARGET = Target(chip("910B"))


def largest_kernel(name):
    op = opreg.load(name)
    return next(specialisations(op, generated_folder([op]), dtypes=["float16"], layouts=["step 1"]))


@pytest.mark.parametrize(
    ("blocks", "buffer"),
    [((256, 256, 16), "L0A"), ((16, 256, 256), "L0B"), ((256, 16, 256), "L0C"), ((128, 256, 128), None)],
)
def test_a_tile_past_one_of_the_cubes_buffers_is_reported(blocks, buffer):
    kernel = largest_kernel("bmm")
    sized = dict(zip(("BLOCK_M", "BLOCK_K", "BLOCK_N"), blocks, strict=True))
    kernel = kernel._replace(constexprs={**kernel.constexprs, **sized})
    answer = Question(kernel, TARGET).put_to(release("1.0.0"))
    assert answer.overflowed == bool(buffer)
    assert answer.error.startswith(f"{buffer} overflow") if buffer else answer.ok


@pytest.mark.parametrize(("soc", "version"), [("910B", "1.0.0"), ("950", "1.1.0")])
def test_scores_that_are_not_scaled_pass_a_chips_oldest_compiler(soc, version):
    op = loads("""
        name: unscaled
        axes: {D: {max: 64}}
        inputs: {q: "float16[Q, D]", k: "float16[K, D]", v: "float16[K, E]"}
        outputs: {y: "float16[Q, E]"}
        semantics: y = dot(softmax(where(index(K) <= index(Q), dot(q, k, D), -inf), K), v, K)
    """)
    kernel = next(specialisations(op, generated_folder([op]), soc=soc, layouts=["step 1"]))
    assert Question(kernel, Target(chip(soc))).put_to(release(version)).error is None


@pytest.mark.parametrize("version", ["1.1.0", "1.2.0"])
def test_on_the_950_a_transposed_operand_keeps_its_padding_and_else_that_is_reported(version):
    op, target = opreg.load("linear"), Target(chip("950"))
    kernel = next(specialisations(op, generated_folder([op]), soc="950", dtypes=["float16"]))
    source = compiler_input(triton_ir(kernel, target), target)
    assert compile_(source, target, release(version)).error is None
    wrong = compile_(source.replace(', mix_mode = "mix"', ""), target, release(version))
    assert wrong.error == "miscompiled: past an operand's end, a product takes what was left in L1"


@pytest.mark.parametrize("formula", ["copysign(2, {0})", "copysign(exp({0}), {0})"])
def test_a_products_bits_are_read_in_the_vector_unit_and_else_reported(formula, tmp_path):
    op = loads(f"""
        name: signed
        inputs: {{a: "float16[M, K]", b: "float16[K, N]"}}
        outputs: {{y: "float32[M, N]"}}
        semantics: y = {formula.format("dot(a, b, K)")}
    """)
    planted = shutil.copytree(generated_folder([op]), tmp_path / "triton_ops")
    (planted / "signed.py").write_text((planted / "signed.py").read_text().replace("fn.fetched(", "("))
    kernels = [
        next(specialisations(op, folder, layouts=["step 1"])) for folder in (generated_folder([op]), planted)
    ]
    right, wrong = (Question(kernel, TARGET).put_to(release("1.0.0")) for kernel in kernels)
    assert right.error is None
    assert wrong.error.startswith("miscompiled")


def test_products_in_two_loops_are_kept_and_else_reported(tmp_path):
    op = opreg.load("paged_attention")
    planted = shutil.copytree(generated_folder([op]), tmp_path / "triton_ops")
    with (planted / "_functions.py").open("a") as functions:
        functions.write("\n\n@triton.jit\ndef tied(end, outer_index):\n    return end\n")
    kernels = [
        next(specialisations(op, folder, layouts=["step 1"])) for folder in (generated_folder([op]), planted)
    ]
    right, wrong = (Question(kernel, TARGET).put_to(release("1.0.0")) for kernel in kernels)
    assert (right.error, wrong.error) == (None, "miscompiled: the cube's code lacks a product")


def test_the_cube_clears_its_accumulator_only_in_a_first_trip():
    """So a loop that may take none needs `zero_unless`. If this fails, that helper may have had its day."""
    source = compiler_input(triton_ir(largest_kernel("bmm"), TARGET), TARGET)
    log, _ = run_compiler(source, TARGET, release("1.0.0"), "--bishengir-print-ir-after=hivm-inject-sync")
    lines = log.splitlines()
    product = next(k for k, line in enumerate(lines) if "hivm.hir.mmadL1" in line)
    is_first = next(line for line in reversed(lines[:product]) if "arith.cmpi eq" in line)
    assert f"{is_first.split()[0]}," in lines[product]
    assert not any("hivm.hir.vbrc" in line and "space<cc>" in line for line in lines)


@pytest.mark.skipif(not lowered.available(), reason="needs mlir-19-tools and llvm-19")
@pytest.mark.parametrize(
    ("name", "extents"), [("linear", (2, 21, 37, 19)), ("paged_attention", (3, 5, 2, 19, 21, 2, 3, 4))]
)
def test_the_lowered_code_is_right_and_stays_in_its_tensors(name, extents):
    op = opreg.load(name)
    folder, sketches = generated_folder([op]), [Sketch(extents)]
    found = replay.faults(op, folder=folder, compiler=release("1.2.0"), sketches=sketches, dtypes=["float16"])
    assert len(found) >= 1
    assert not any(found.values()), "\n".join(found.values())
