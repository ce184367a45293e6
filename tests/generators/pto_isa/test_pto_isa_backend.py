"""What the backend generates, refuses and explains, and how it finds its tools."""

import json
import re

import ml_dtypes
import numpy as np
import pytest

import opreg
from opreg.board import Device
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.errors import ToolchainError
from opreg.op import loads
from opreg.spec.catalogue import Catalogue
from opreg_pto_isa import backend, headers
from opreg_pto_isa.building import configured
from opreg_pto_isa.kernels import kernels_for


def kernel_text(op):
    return "\n".join(kernel.statements for kernel in kernels_for(op, backend.variants(op)))


def spec(semantics, extra=""):
    return loads(
        f"name: made_up\ninputs: {{x: float32}}\noutputs: {{y: float32}}\nsemantics: {semantics}\n{extra}"
    )


def test_only_int64_is_refused_in_the_catalogue(tmp_path):
    ops = [opreg.load(name) for name in Catalogue(tmp_path).names()]
    assert len(ops) >= 120
    for op in ops:
        assert backend.variants(op), op.name
        for variant in op.variants:
            if reason := backend.refusal(op, variant):
                assert "int64" in variant.tensors.values()
                assert re.search(r"has no T[A-Z]+ .*for int64", reason), reason


def test_a_testcase_has_the_files_and_names_that_pto_isa_expects():
    op = opreg.load("partial_add")
    files = backend.op_files(op, backend.variants(op))
    names = ["CMakeLists.txt", "gen_data.py", "main.cpp", "partial_add_kernel.cpp"]
    assert sorted(files) == [f"partial_add/{name}" for name in names]
    assert "TEST_F(PARTIAL_ADD_Test, case_float_64x64)" in files["partial_add/main.cpp"]


@pytest.mark.parametrize(
    ("name", "dtype", "combine"),
    [
        ("partial_add", "float16", "kAdd"),
        ("partial_add", "int16", "kAdd"),
        ("partial_mul", "float32", "kMul"),
        ("partial_min", "int32", "kMin"),
        ("partial_max", "int32", "kMax"),
        ("partial_max", "float32", None),  # TPARTMAX may drop NaN
    ],
)
def test_partial_instructions_are_reached_where_they_give_the_right_values(name, dtype, combine):
    op = opreg.load(name)
    (kernel,) = kernels_for(op, [op.variant(dtype)])
    assert re.findall(r"Partial<Combine::(\w+)>", kernel.statements) == [combine] * bool(combine)


def test_dtypes_that_compute_alike_share_a_kernel():
    op = opreg.load("add")
    instances = {k.name: list(k.instances.values()) for k in kernels_for(op, backend.variants(op))}
    assert instances["FloatKernel"] == [("half",), ("bfloat16_t",), ("float",)]
    assert instances["IntegerKernel"] == [("uint8_t",), ("int8_t",), ("int16_t",), ("int32_t",)]


def test_a_chain_of_any_length_needs_one_register():
    assert "Floats<kLanes, 1>" in kernel_text(spec("y = " + "exp(" * 20 + "x" + " + 1)" * 20))


def test_independent_instructions_have_no_barrier_between_them():
    lines = kernel_text(spec("y = exp(x) / sqrt(x + 1) * x")).splitlines()
    barriers = {line.split("(")[0].strip(): "pipe_barrier" in line for line in lines}
    assert (barriers["TEXP"], barriers["TADDS"]) == (False, True)


def test_a_tile_from_the_spec_is_used_or_refused_with_its_bytes():
    small, large = (spec("y = x + 1", f"tiling: {{pto-isa: {{tile: {t}}}}}") for t in ([32, 32], [128, 128]))
    assert "kLanes = 1024" in backend.op_files(small, small.variants)["made_up/made_up_kernel.cpp"]
    assert "needs 327,744 bytes of the unified buffer, and 188,416" in backend.refusal(
        large, large.variants[0]
    )


def test_explain_maps_the_unified_buffer_without_gaps():
    op = opreg.load("softmax")
    text = "\n".join(backend.explain(op, op.variant("float16"), "Ascend910B4"))
    bounds = [int(address, 16) for address in re.findall(r"0x\w+", text)]
    assert bounds[0] == 0
    assert bounds[1:-1:2] == bounds[2::2]
    assert f"{bounds[-1]:,} of 196,608 bytes" in text
    assert "40 vector cores" in text


def test_the_users_headers_come_first(tmp_path, monkeypatch):
    for name in ("checkout", "cann"):
        (tmp_path / name / "include/pto").mkdir(parents=True)
        (tmp_path / name / "include/pto/pto-inst.hpp").touch()
    monkeypatch.delenv("PTO_ISA_PATH", raising=False)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path / "cann"))
    assert headers.find().include == tmp_path / "cann/include"
    monkeypatch.setenv("PTO_ISA_PATH", str(tmp_path / "checkout"))
    assert headers.find().include == tmp_path / "checkout/include"
    monkeypatch.setenv("PTO_ISA_PATH", str(tmp_path))
    with pytest.raises(ToolchainError, match="PTO_ISA_PATH"):
        headers.find()


@pytest.mark.parametrize(
    ("soc", "arch"), [("Ascend910B4", "dav-c220-vec"), ("Ascend950PR_9589", "dav-c310-vec")]
)
def test_a_board_build_would_call_bisheng(tmp_path, monkeypatch, soc, arch):
    """CMake can write the commands on any machine; nothing is compiled."""
    op = opreg.load("prelu")
    write_files(tmp_path, render([op], [backend]).files)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    monkeypatch.setenv("CMAKE_EXPORT_COMPILE_COMMANDS", "ON")
    with configured(tmp_path / backend.folder, [op], Device("npu", 0, soc)) as build:
        commands = json.loads((build.folder / "compile_commands.json").read_text())
    (words,) = (entry["command"].split() for entry in commands if entry["file"].endswith("_kernel.cpp"))
    assert words[0] == "bisheng"
    assert {"-xcce", "-std=c++17", f"--cce-aicore-arch={arch}"} <= set(words)


@pytest.fixture(scope="module")
def floor_divide():
    return opreg.load("floor_divide")


def test_int32_division_is_exact_though_tdiv_takes_floats(floor_divide):
    rng = np.random.default_rng(0)
    edges = [sign * 2**bits + step for sign in (1, -1) for bits in range(32) for step in (-1, 0, 1)]
    a, b = np.meshgrid(*[np.clip(edges, -(2**31), 2**31 - 1)] * 2)
    divisors = rng.integers(-(2**31), 2**31, 100_000) >> rng.integers(0, 31, 100_000)
    divisors += divisors == 0
    near_multiples = rng.integers(-(2**31), 2**31, 100_000) // divisors * divisors + rng.integers(
        -1, 2, 100_000
    )
    a, b = np.append(a, near_multiples).astype(np.int32), np.append(b, divisors).astype(np.int32)
    got = floor_divide.run(a, b, backend="pto-isa")
    expected = (a[b != 0].astype(np.int64) // b[b != 0]).astype(np.int32)
    np.testing.assert_array_equal(got[b != 0], expected)


def test_rows_that_overlap_in_memory_are_moved_one_at_a_time(floor_divide):
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(60, dtype=np.int32), 40)
    np.testing.assert_array_equal(floor_divide.run(windows, 7, backend="pto-isa"), windows // 7)


def test_bfloat16_runs_as_itself_or_not_at_all(floor_divide):
    x = np.array([1e30, 7], ml_dtypes.bfloat16)
    try:
        got = floor_divide.run(x, np.array([1e30, 2], x.dtype), backend="pto-isa")
    except opreg.Unsupported as error:
        assert "GCC 13" in str(error)
    else:
        assert got.tolist() == [1, 3]
