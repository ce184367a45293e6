"""Exported files stand alone, and their tests run in PyPTO's verifier."""

import ast
import math
import runpy
import sys

import pytest

import opreg
from opreg.board import DEFAULT_SOC, chip
from opreg.errors import Unsupported
from opreg.op import loads
from opreg_pypto import backend

torch = pytest.importorskip("torch")


@pytest.fixture
def export(tmp_path, monkeypatch, verifier):
    """Gives the globals of the exported test, whose kernel file may have a fault."""
    monkeypatch.setenv("TEST_DEVICE", "cpu")
    monkeypatch.syspath_prepend(tmp_path)
    names = []

    def exported(spec, *labels, fault=("", "")):
        op = loads(spec) if "\n" in spec else opreg.load(spec)
        files = backend.export(op, [op.variant(label) for label in labels], chip(DEFAULT_SOC))
        assert fault[0] in files[f"{op.name}.py"]
        (tmp_path / f"{op.name}.py").write_text(files[f"{op.name}.py"].replace(*fault))
        (tmp_path / "test.py").write_text(files[f"test_{op.name}.py"])
        names.append(op.name)
        return runpy.run_path(str(tmp_path / "test.py"))

    yield exported
    for name in names:
        sys.modules.pop(name, None)


def run(tests, name, having=""):
    chosen = [case for case in tests["CASES"] if having in case]
    assert chosen
    for case in chosen:
        tests[f"test_{name}"](case)


def test_the_kernel_file_imports_only_the_vendors_and_shows_their_calls():
    op = opreg.load("prelu")
    source = backend.export(op, op.variants, chip(DEFAULT_SOC))["prelu.py"]
    imports = [
        ast.unparse(n) for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Import | ast.ImportFrom)
    ]
    assert imports == ["import contextlib", "import math", "import pypto", "import torch"]
    for call in ("loop", "view", "prelu", "assemble"):
        assert f"pypto.{call}(" in source
    assert "permute" not in source


@pytest.mark.parametrize(
    ("name", "labels"),
    [("prelu", ["bfloat16"]), ("logsumexp", ["float32"]), ("rope_interleaved", ["float16"])],
)
def test_the_exported_test_passes(export, name, labels):
    run(export(name, *labels), name)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("prelu", ("min(C - c, view_c)", "min(C - c - 1, view_c)")),
        ("prelu", ("[0, c]", "[0, 0]")),
        ("softmax", ("x - pypto.amax(x, 1, keepdim=True)", "x - pypto.amin(x, 1, keepdim=True) * -30.0")),
        ("mean", ("dim // view_dim", "0")),
    ],
)
def test_the_exported_test_catches_a_fault(export, name, fault):
    tests = export(name, "float32", fault=fault)
    with pytest.raises(AssertionError, match="y is"):
        run(tests, name)


def test_each_family_of_dtypes_gets_its_kernel(export):
    tril = export("tril", "int8", "int32", "float32")["tril"]
    for dtype in (torch.int8, torch.int32, torch.float32):
        x = torch.arange(30).reshape(2, 3, 5).to(dtype)
        assert torch.equal(tril(x, 1), x.tril(1))


def test_an_update_reads_old_values_and_reaches_any_view(export):
    spec = """
name: add_to
inputs: {x: "float32[N, H]", total: "float32[N, H]"}
outputs: {new_total: {updates: total}}
semantics: new_total = total + x
"""
    add_to, memory = export(spec, "float32")["add_to"], torch.arange(40.0).reshape(4, 10)
    old, total = memory.clone(), memory[1:, :8]
    assert add_to(memory[:-1, :8], total) is total
    assert torch.equal(total, old[1:, :8] + old[:-1, :8]) and torch.equal(memory[:, 8:], old[:, 8:])


def test_an_empty_row_and_several_reduced_axes(export):
    total, x = export("sum", "float32")["sum"], torch.randn(3, 4, 5)
    assert total(torch.empty(3, 0), 1).tolist() == [0, 0, 0]
    torch.testing.assert_close(total(x, (0, 2), True), x.sum((0, 2), keepdim=True))


def test_what_a_forward_saves_of_an_empty_row_is_the_identity_of_each_reduction(export):
    forward = export("softmax_forward", "float32")["softmax_forward"]
    y, peak, total = forward(torch.empty(3, 0), 1)
    assert (y.shape, peak.flatten().tolist(), total.flatten().tolist()) == ((3, 0), [-math.inf] * 3, [0] * 3)


def test_a_shift_along_an_axis_that_is_also_summed_starts_at_its_row(export):
    run(export("causal_conv1d_backward_weight", "float32"), "causal_conv1d_backward_weight", "3x5x3x7")


def test_a_builtin_that_only_a_docstring_names_may_be_hidden():
    op = opreg.load("sum")
    assert "def sum(" in backend.export(op, backend.variants(op), chip(DEFAULT_SOC))["sum.py"]


def test_an_op_may_not_hide_a_builtin_that_the_file_needs():
    op = loads("name: max\ninputs: {x: float32}\noutputs: {y: float32}\nsemantics: y = amax(x)")
    with pytest.raises(Unsupported, match="needs the name `max`"):
        backend.export(op, op.variants, chip(DEFAULT_SOC))


@pytest.mark.parametrize(
    ("inputs", "output", "formula", "shapes"),
    [
        (["A, B, C, D, E", "A, C, E"], "A, B, C, D, E", "a * b", [(2, 3, 4, 5, 6), (2, 4, 6)]),
        (["2, N, H", "H, N"], "N, 2, H", "a * b", [(2, 3, 5), (5, 3)]),
        (["N, H", "N|1"], "N, 2", "stack(sum(a, H), b)", [(3, 5), (1,)]),
        (["N, C, ...", "N, C"], "N, C, ...", "a * b - amax(a, C)", [(2, 3, 4, 5), (2, 3)]),
        (["N, C, ...", "N, C"], "N, C, ...", "a * b - amax(a, C)", [(2, 3, 1), (2, 3)]),
        (["N, C, ...", "C, N"], "C, N, ...", "a * b + index(C)", [(2, 3, 4, 5), (3, 2)]),
        (["N, C, ...", "C, N"], "C, N, ...", "a * b + index(C)", [(2, 3), (3, 2)]),
        (["..., (G, D)", "D"], "..., (G, D)", "a * b + index(G) / size(D)", [(2, 3, 8), (4,)]),
    ],
)
def test_tensors_are_put_in_the_kernels_order_of_axes(export, inputs, output, formula, shapes):
    a, b = inputs
    spec = f"name: f\ninputs: {{a: 'float32[{a}]', b: 'float32[{b}]'}}\noutputs: {{y: 'float32[{output}]'}}\n"
    spec += f"semantics: y = {formula}"
    tensors = list(map(torch.randn, shapes))
    wanted = loads(spec).run(*(tensor.numpy() for tensor in tensors))
    torch.testing.assert_close(export(spec, "float32")["f"](*tensors), torch.from_numpy(wanted))


@pytest.mark.parametrize(
    ("name", "label"),
    [("rope_by_position", "float16-int64"), ("store_kv_cache", "float32-int32"), ("linear", "bfloat16")],
)
def test_the_exported_test_of_an_op_with_steps_passes(export, name, label):
    tests = export(name, label)
    for case in list(tests["CASES"])[:2]:
        tests[f"test_{name}"](case)
