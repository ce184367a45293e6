import subprocess
import sys

import numpy as np
import pytest

import opreg
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.op import loads
from opreg.runtime.importing import import_generated
from opreg.spec.canonical import canonical_yaml
from opreg_numpy import backend

FAULTS = {
    "wrong_operator": ("weight * x)\n    return", "weight + x)\n    return", "elements are wrong"),
    "dropped_tail": ("return y", "y[..., 64:] = 0\n    return y", "last partial tile of axis 1"),
    "wrong_offset": ("return y", "return np.roll(y, 1, -1)", "elements are wrong"),
}
AWKWARD = """
name: np
summary: 'Quotes \"\"\" and a backslash \\ and 中文 \\'
dtypes: {fn: [int8, int16, float32]}
inputs: {np: fn, dispatch: fn, min: fn, t0: fn}
attrs: {Golden: {type: fn, default: 2}}
outputs: {tests: fn}
semantics: tests = maximum(np, dispatch) * Golden + where(min < t0, np, 1)
"""


def generate(root, *ops):
    write_files(root, render(ops, [backend]).files)
    return root / backend.folder


def prelu_called(name, oracle="prelu(x, weight)"):
    text = canonical_yaml(opreg.load("prelu").spec).replace("name: prelu", f"name: {name}")
    return loads(text.replace("prelu(x, weight)", oracle))


def test_generated_tests_find_planted_faults(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_AUTO_NUM_WORKERS", "0")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k 'test_golden and float32-72x71'")
    ops = [*map(prelu_called, ["right", *FAULTS]), prelu_called("wrong_oracle", "prelu(x, -weight)")]
    folder = generate(tmp_path, *ops)
    for name, (right, wrong, _) in FAULTS.items():
        text = (folder / f"{name}.py").read_text()
        assert right in text
        (folder / f"{name}.py").write_text(text.replace(right, wrong))

    report, printed = backend.test(folder, ops), capfd.readouterr().out
    assert (report.passed, report.failed) == ({"on the CPU against PyTorch": 1}, len(FAULTS) + 1)
    assert "the oracle and the formula differ" in printed
    for name, (_, _, explanation) in FAULTS.items():
        assert explanation in printed.split(f"AssertionError: {name} ")[1].split("repeat:")[0]


def test_a_golden_runs_without_opreg(tmp_path):
    generate(tmp_path, opreg.load("softmax"))
    script = """
import sys
sys.modules["opreg"] = None
import numpy as np
from numpy_ops.softmax import softmax
print(softmax(np.zeros((4, 1), "bfloat16"), dim=0).astype(float).tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == str([[0.25]] * 4)


def test_a_golden_takes_any_view_and_may_write_over_it(tmp_path):
    golden = import_generated(generate(tmp_path, opreg.load("sub")), "sub").sub
    x = np.arange(12, dtype=np.int16).reshape(3, 4)
    expected = x[::-1] - x[0]
    assert golden(x[::-1], x[0], out=x) is x
    assert x.tolist() == expected.tolist()
    with pytest.raises(TypeError, match="other is int32"):
        golden(x, x.astype(np.int32))
    with pytest.raises(ValueError, match="output y has shape"):
        golden(x, x, out=x[0])


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_awkward_names_and_text(dtype):
    a, b = np.array([1, 5], dtype), np.array([3, 4], dtype)
    assert loads(AWKWARD).run(a, b, b, a, Golden=3, backend="numpy").tolist() == [10, 20]


def test_a_broadcast_exponent_keeps_the_special_cases_of_pow():
    root = opreg.load("pow").run(np.float32([-np.inf, -0.0]), 0.5, backend="numpy")
    assert root.tobytes() == np.float32([np.inf, 0.0]).tobytes()


def test_every_line_of_a_formula_is_quoted():
    for op in map(opreg.load, ["half2float", "rope", "add_rms_norm_quant"]):
        source = backend.op_files(op, op.variants)[f"{op.name}.py"]
        assert all(f"# {line}\n" in source for line in op.spec.semantics.splitlines())
