"""Kernels that the 950's compilers take only as they are spelt for that chip, or at a second try."""

import pytest

import opreg
from opreg.board import chip
from opreg.op import loads
from opreg_triton.ascend.answers import Question
from opreg_triton.ascend.compiler import Target
from opreg_triton.ascend.compilers import release
from opreg_triton.ascend.specialisations import specialisations
from opreg_triton.commands.shared import generated_folder
from opreg_triton.cube import values

pytest.importorskip("triton.backends.ascend")


def kernel_of(op, dtype, name):
    kernels = specialisations(op, generated_folder([op]), soc="950", dtypes=[dtype])
    return next(kernel for kernel in kernels if kernel.name == name)


def answer_to(kernel, version="1.1.0"):
    return Question(kernel, Target(chip("950"))).put_to(release(version))


@pytest.mark.parametrize(
    ("op", "name", "otherwise"),
    [
        ("grouped_matmul", "grouped_matmul_streamed step 1 large K", "copy from cbuf to cbuf"),
        ("rope_interleaved", "rope_interleaved_paired tiles narrow", "bishengir-compile crashed"),
    ],
)
def test_a_kernel_needs_its_spelling_for_the_950(op, name, otherwise):
    kernel = kernel_of(opreg.load(op), "float16", name)
    assert answer_to(kernel).error is None
    as_for_others = kernel._replace(constexprs={**kernel.constexprs, "ON_950": False})
    assert otherwise in answer_to(as_for_others).error


@pytest.mark.parametrize("version", ["1.1.0", "1.2.0"])
def test_a_kernel_whose_loops_the_compiler_fails_to_fuse_takes_the_older_vectoriser(version):
    kernel = kernel_of(opreg.load("cummax"), "float32", "cummax_float_streamed step 1 L=1000")
    answer = answer_to(kernel, version)
    assert answer.fits(chip("950")) and answer.took_older_vectoriser


def scaled(name, dtype, formula):
    result, number = ("float32", "float") if dtype == "float32" else ("int32", "int")
    op = loads(f"""
        name: {name}
        inputs: {{a: "{dtype}[M, K]", b: "{dtype}[K, N]"}}
        attrs: {{alpha: {number}}}
        outputs: {{y: {result}}}
        semantics: y = {formula}
    """)
    return kernel_of(op, dtype, f"{name}_streamed step 1 small K")


@pytest.mark.parametrize(
    ("name", "dtype", "formula"),
    [
        ("scaled", "float32", "dot(a, b, K) * alpha"),
        ("scaled_twice", "float32", "alpha * dot(a, b, K) * 1"),
        ("scaled_bytes", "int8", "dot(a, b, K) * alpha"),
    ],
)
def test_the_vector_unit_scales_a_product(name, dtype, formula):
    assert answer_to(scaled(name, dtype, formula)).error is None


def test_it_is_reported_if_the_cube_does(monkeypatch):
    monkeypatch.setattr(values, "is_scaled_into_store", lambda *_: False)
    error = answer_to(scaled("scaled_by_cube", "float32", "dot(a, b, K) * alpha")).error
    assert error == "miscompiled: the cube scales a product, by a factor that it cuts to tf32"


def test_an_integer_product_that_cores_share_compiles():
    kernel = kernel_of(opreg.load("quant_matmul"), "float16", "quant_matmul_split_dot step 1 split K")
    assert answer_to(kernel).error is None
