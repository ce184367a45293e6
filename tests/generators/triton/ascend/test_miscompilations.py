"""What the older compilers get wrong, and the kernels therefore avoid."""

import re
import shutil

import numpy as np
import pytest

import opreg
from opreg.board import chip
from opreg.op import loads
from opreg.runtime.importing import import_generated
from opreg.testing.sketch import Sketch
from opreg_triton.ascend.answers import Question
from opreg_triton.ascend.check import check
from opreg_triton.ascend.compiler import Target, compiler_input, run_compiler, triton_ir
from opreg_triton.ascend.compilers import release
from opreg_triton.ascend.specialisations import Specialisation, specialisations, specialised
from opreg_triton.commands.shared import generated_folder
from opreg_triton.source import op_files


def kernels_of(op):
    return list(specialisations(op, generated_folder([op]), dtypes=[op.variants[0].label]))


def launches_of(op, **extents):
    """Those of one call on the 910B."""
    folder, variant = generated_folder([op]), op.variants[0]
    machine = import_generated(folder, "_machine").Machine("npu", "a2a3", chip().vector_cores)
    axes = Sketch((1,) * len(extents)).axis_extents(op.signature)
    case = Sketch(tuple(extents[axis] for axis in axes)).fit(op, variant)
    work = import_generated(folder, op.name).OPERATOR.work(case.plan, machine, None)
    stored_as = {**variant.tensors, **{name: scratch.dtype for name, scratch in work.scratch.items()}}
    return [
        Specialisation(op.name, variant.label, "", "", launch.kernel, *specialised(launch, stored_as))
        for launch in work.launches
    ]


def emitted_by_the_oldest(kernel):
    target = Target(chip())
    source = compiler_input(triton_ir(kernel, target), target)
    flags = "--bishengir-print-ir-after=hivm-inject-sync", "--enable-tuning-mode"
    log, _ = run_compiler(source, target, release("1.0.0"), *flags)
    return log


def test_a_maximum_of_single_elements_keeps_nan():
    op = loads("""
        name: peak
        inputs: {x: "float32[L]"}
        outputs: {y: "float32[L]"}
        semantics: y, _ = cummax(x, L)
    """)
    log = emitted_by_the_oldest(next(each for each in kernels_of(op) if "streamed" in each.name))
    ((dropping, *operands),) = re.findall(r"(%\w+) = arith\.maxnumf (%\w+), (%\w+)", log)
    assert all(f"arith.cmpf oeq, {operand}, {operand} " in log for operand in operands)
    assert re.findall(rf"= (\S+) .*{dropping}\b", log) == ["arith.select"]


def test_a_cast_to_a_half_type_rounds_though_it_is_widened_again():
    op = loads("""
        name: coarse
        inputs: {x: float32}
        outputs: {y: float32, z: float32}
        semantics: |
          y = cast(x, float16) - x
          z = cast(x, bfloat16)
    """)
    log = emitted_by_the_oldest(kernels_of(op)[0])
    assert re.findall(r"vcast ins\(.*xf32.* outs\(.*x(b?f16)", log) == ["f16", "bf16"]


def test_a_tile_that_is_shifted_along_its_last_axis_has_one_row():
    tiles = [kernel.constexprs for kernel in kernels_of(opreg.load("causal_conv1d"))]
    assert {tile["RANK"] for tile in tiles if tile["AXIS_L"] == tile["RANK"] - 1} == {1}


SINGLE = """
name: single
inputs: {x: float32, w: float32}
outputs: {y: bfloat16, z: float32}
semantics: |
  y = cast(x * w, bfloat16)
  z = cast(x + x, bfloat16)
"""
TOTAL = """
name: total
inputs: {x: "float32[A, L]"}
outputs: {y: "bfloat16[]", z: "float32[]"}
semantics: |
  total = sum(amax(x, L), A)
  y = cast(total, bfloat16)
  z = cast(total + total, bfloat16)
"""


@pytest.mark.parametrize(
    ("bits", "rounded"),
    [
        (0x3F808000, 1.0),
        (0x3F818000, 1 + 2**-6),
        (0xBF808000, -1.0),
        (0xBF808001, -1 - 2**-7),
        (0x00008000, 0.0),
        (0x7F7F8000, np.inf),
        (0xFF800000, -np.inf),
        (0x7FFFFFFF, np.nan),
    ],
)
def test_a_scalar_rounds_to_the_nearest_bfloat16_and_a_tie_to_the_even_one(bits, rounded):
    x = np.array([bits], np.uint32).view(np.float32)
    y, z = loads(SINGLE).run(backend="triton", x=x, w=np.ones(1, np.float32))
    np.testing.assert_equal(y.astype(np.float32), [rounded])
    if abs(rounded) >= 1:
        np.testing.assert_equal(z, [2 * rounded])


def test_no_scalar_is_left_for_the_oldest_to_round(tmp_path):
    op = loads(TOTAL)
    plain = shutil.copytree(generated_folder([op]), tmp_path / "triton_ops")
    helpers = plain / "_functions.py"
    helpers.write_text(helpers.read_text().replace("and DTYPE == tl.bfloat16", "and False"))
    right, wrong = (
        next(each for each in specialisations(op, folder) if "y_ptr" in each.signature)
        for folder in (generated_folder([op]), plain)
    )
    assert "i16 to bf16" in (log := emitted_by_the_oldest(right)) and "round_mode = <round>" not in log
    assert "round_mode = <round>" in emitted_by_the_oldest(wrong)
    assert Question(wrong, Target(chip())).put_to(release("1.2.0")).error.startswith("miscompiled by 1.0.0")


def delay(shift, dtype="float32", bound=8):
    return loads(f"""
        name: delay
        axes: {{W: {{max: {bound}}}}}
        inputs: {{x: "{dtype}[B, L]", w: "{dtype}[W]"}}
        attrs: {{k: {{type: int, default: 21}}}}
        outputs: {{y: "{dtype}[B, L, W]"}}
        semantics: |
          at = index(L) - ({shift})
          y = gather(x, L, at, where=(at >= 0) & (at < size(L))) * w + k
    """)


@pytest.mark.parametrize(
    ("op", "is_far"),
    [
        (("8",), False),
        (("9",), True),
        (("16", "float16"), False),
        (("1", "int64"), True),
        (("-1", "int64"), False),
        (("k",), True),
        (("index(W)", "float32", 9), False),
        (("2 * index(W)", "float32", 6), True),
        (("index(W) - size(W)", "int64", 100), False),
    ],
)
def test_only_a_load_that_may_start_over_32_bytes_late_or_is_of_int64_goes_another_way(op, is_far):
    op = delay(*op)
    assert ("fn.load_behind(" in op_files(op, op.variants)["delay.py"]) == is_far


def test_a_load_far_behind_is_right_and_is_not_called_slow():
    op = loads("""
        name: lag
        inputs: {x: "float32[L]"}
        attrs: {k: {type: int, default: 21}}
        outputs: {y: "float32[L]"}
        semantics: y = gather(x, L, index(L) - k, where=index(L) - k >= 0)
    """)
    x = np.arange(1, 5001, dtype=np.float32)
    np.testing.assert_equal(op.run(backend="triton", x=x), [*[0] * 21, *x[:-21]])
    checked = check(op, generated_folder([op]), chip(), [release("1.0.0")], sample=True)
    assert {(each.answer.ok, each.is_slow, *each.answer.scalar_causes) for each in checked} == {
        (True, False, "gather")
    }


def test_a_transposed_operand_of_a_few_rows_product_has_at_most_128_columns():
    op = loads("""
        name: decoding
        inputs: {x: "float16[M, K]", w: "float16[N, K]"}
        outputs: {y: "float16[M, N]"}
        semantics: y = dot(x, w, K)
    """)
    (launch,) = launches_of(op, M=16, K=512, N=400)
    assert (launch.constexprs["BLOCK_K"], launch.constexprs["BLOCK_N"]) == (256, 128)


def test_the_cube_gets_no_product_along_an_empty_axis():
    op = loads("""
        name: mixing
        axes: {D: {max: 64}}
        inputs: {q: "float16[Q, D]", k: "float16[K, D]", v: "float16[K, E]"}
        outputs: {y: "float16[Q, E]"}
        semantics: y = dot(softmax(dot(q, k, D), K), v, K)
    """)
    for width, products in ((0, 1), (5, 2)):
        (launch,) = launches_of(op, Q=20, K=30, D=width, E=16)
        assert triton_ir(launch, Target(chip())).count("tt.dot ") == products
    v = np.arange(8, dtype=np.float16).reshape(4, 2)
    y = op.run(backend="triton", q=v[:3, :0], k=v[:, :0], v=v)
    assert y.tolist() == [[3, 4]] * 3


def test_a_loop_that_adds_up_shares_has_a_barrier_in_every_trip():
    op = loads("""
        name: long_product
        inputs: {a: "float16[M, K]", b: "float16[K, N]"}
        outputs: {y: "float32[M, N]"}
        semantics: y = dot(a, b, K)
    """)
    _, combining = launches_of(op, M=16, K=8192, N=16)
    target = Target(chip())
    source = compiler_input(triton_ir(combining, target), target)
    flags = "--bishengir-print-ir-after=hivm-graph-sync-solver", "--enable-tuning-mode"
    log, _ = run_compiler(source, target, release("1.2.0"), *flags)
    ((indent, trip),) = re.findall(r"^( +)%\w+ = scf\.for .*\n((?:\1 .*\n)+)", log, re.MULTILINE)
    assert f"\n{indent}  hivm.hir.pipe_barrier[<PIPE_V>]" in trip
