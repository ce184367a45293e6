"""An exported function needs only NumPy, agrees with the spec, and has a test that finds faults."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opreg
from opreg.board import DEFAULT_SOC, chip
from opreg.errors import Unsupported
from opreg.op import loads
from opreg.testing import check_case, derive_cases
from opreg_numpy import backend

FORMS = Path(__file__).parents[2] / "testing" / "forms"
TURNED = """
name: turned
inputs: {x: "float32[C, ..., (2, H)]", scale: "float32[H, C]"}
outputs: {y: "float32[..., H, C]", total: "float32[..., H]"}
semantics: |
  a, b = x
  y = a * scale + b + index(C)
  total = sum(a, C)
"""
UPDATE = """
name: add_to
inputs: {x: "float32[..., H]", total: "float32[..., H]"}
outputs: {new_total: {updates: total}, added: "float32[..., H]"}
semantics: |
  new_total = total + x
  added = x
"""
FAULTS = {
    "dropped_tail": ("_sum(x * x, H)", "_sum((x * x)[..., : x.shape[-1] & ~3], H)"),
    "wrong_stride": ("_widened(x)", "_widened(x.ravel('K').reshape(x.shape))"),
    "unwritten": ("y[...] = ", "y[...] = 0; _ = "),
    "half_accumulation": ("_sum(x * x, H)", "np.cumsum(x * x, -1, 'float16')[..., -1:].astype('float32')"),
}


def exported(op, *labels):
    return backend.export(op, [op.variant(label) for label in labels] or op.variants, chip(DEFAULT_SOC))


def function_of(op, *labels):
    scope = {}
    exec(exported(op, *labels)[f"{op.name}.py"], scope)
    return scope[op.name]


def test_exported_tests_pass_without_opreg_and_find_planted_faults(tmp_path):
    files = {}
    for name in ("prelu", "argmax", "add", "rope_interleaved"):
        files |= exported(opreg.load(name), "bfloat16")
    norm = exported(opreg.load("rms_norm"), "float16", "float32")
    for name, (right, wrong) in FAULTS.items():
        assert right in norm["rms_norm.py"]
        files[f"{name}.py"] = norm["rms_norm.py"].replace(right, wrong)
        files[f"test_{name}.py"] = norm["test_rms_norm.py"].replace("from rms_norm", f"from {name}")
    files["conftest.py"] = "import sys\nsys.modules.update(opreg=None, torch=None)\n"
    for path, text in (files | norm).items():
        (tmp_path / path).write_text(text)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-rfEp",
        "--tb=no",
        "--assert=plain",
        "--disable-plugin-autoload",
    ]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    assert set(re.findall(r"^(?:FAILED|ERROR) test_(\w+)", output, re.MULTILINE)) == set(FAULTS), output
    assert "PASSED test_rms_norm.py" in output


def check_derived_cases(op, function, labels):
    def run(inputs, attrs, outputs):
        results = function(**inputs, **attrs)
        for output, result in zip(outputs.values(), results if len(outputs) > 1 else [results], strict=True):
            assert (result.dtype, result.shape) == (output.dtype, output.shape)
            output[...] = result

    for case in derive_cases(op, labels):
        if all(operand.bare for operand in op.signature.inputs if operand.name in case.numbers):
            check_case(case, run)


@pytest.mark.parametrize(
    "spec", ["prelu", "amax", "mul", "layer_norm", TURNED], ids=lambda spec: spec[:13].split()[-1]
)
def test_the_function_passes_the_derived_cases(spec):
    op = loads(spec) if "\n" in spec else opreg.load(spec)
    check_derived_cases(op, function_of(op, op.variants[0].label), [op.variants[0].label])


def test_it_imports_ml_dtypes_only_for_bfloat16():
    op = opreg.load("rms_norm")
    assert "ml_dtypes" not in exported(op, "float16")["rms_norm.py"]
    modules = re.findall(r"^(?:from|import) (\w+)", exported(op, "bfloat16")["rms_norm.py"], re.MULTILINE)
    assert modules == ["numbers", "ml_dtypes", "numpy"]


def test_it_checks_its_arguments():
    rms_norm, x = function_of(opreg.load("rms_norm"), "float32"), np.ones((2, 3), np.float32)
    with pytest.raises(TypeError, match="x is float16, but must be float32"):
        rms_norm(x.astype(np.float16))
    with pytest.raises(ValueError, match=r"weight has shape \[2\], but must have \[3\]"):
        rms_norm(x, x[:, 0])
    with pytest.raises(ValueError, match="eps is -1"):
        rms_norm(x, eps=-1)


def test_an_update_reads_old_values_and_reaches_any_view():
    add_to = function_of(loads(UPDATE))
    for part in (np.s_[1:], np.s_[1:, ::-1]):
        memory = np.arange(12, dtype="float32").reshape(4, 3)
        old, total = memory.copy(), memory[part]
        new_total, added = add_to(memory[:-1], total)
        assert new_total is total and (total == old[part] + old[:-1]).all() and (added == old[:-1]).all()
    with pytest.raises(TypeError, match="total is updated in place"):
        add_to(old, list(old))


def test_a_name_that_the_file_needs_is_refused():
    spec = """
name: shifted
inputs: {x: "float32[C, ...]", len: "float32[C]"}
outputs: {y: "float32[C, ...]"}
semantics: y = x + len
"""
    with pytest.raises(Unsupported, match="`len`"):
        exported(loads(spec))


@pytest.mark.parametrize(
    "spec",
    [*sorted(FORMS.glob("*.yaml")), "int4_weight_matmul", "paged_attention"],
    ids=lambda s: Path(s).stem,
)
def test_an_op_with_forms_passes_the_derived_cases_and_its_own_test(spec):
    op = opreg.load(spec)
    labels = [variant.label for variant in op.variants if variant.dtypes == op.variants[0].dtypes]
    files, scope = exported(op, *labels), {}
    exec(files[f"{op.name}.py"], scope)
    check_derived_cases(op, scope[op.name], labels)

    own_test = {"under_test": scope[op.name]}
    exec(re.sub(rf"(?m)^from {op.name} import .*", "", files[f"test_{op.name}.py"]), own_test)
    for name in own_test["CASES"]:
        own_test[f"test_{op.name}"](name)
