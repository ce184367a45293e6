"""The CPU routes: isolation, the board's rules, and the cost model."""

import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import opreg
from opreg.op import loads
from opreg.testing import tier

torch = pytest.importorskip("torch")
pytest.importorskip("pypto")

from opreg_pypto import cpu, device_code, slabs  # noqa: E402
from opreg_pypto.isolation import MEMORY_LIMIT, PyptoError, isolated  # noqa: E402

SPECS = Path(__file__).parents[3] / "specs"
MULTIPLY_ADD = "name: fma\ninputs: {x: 'float32[M, N]', y: 'float32[M, N]'}\noutputs: {z: 'float32[M, N]'}\n"
MULTIPLY_ADD += "semantics: z = x * y + x\n"


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda _: os.kill(os.getpid(), 9), "status -9"),
        (lambda _: bytearray(2 * MEMORY_LIMIT), "MemoryError"),
    ],
)
def test_a_crash_or_too_much_memory_ends_only_the_child(job, message):
    with pytest.raises(PyptoError, match=message), isolated(job):
        pass


@pytest.mark.parametrize(
    ("op", "dtype", "fault", "message"),
    [
        ("exp", "float32", ("exp.py", "exp(input)", "exp(input + float('inf'))"), "the scalar inf"),
        (
            "sum",
            "float16",
            ("sum.py", "pypto.sum(input,", "pypto.sum(pypto.cast(input, pypto.DT_FP16),"),
            "FP16",
        ),
        ("neg", "int32", ("neg.py", "y = -input", "y = input * 16777217"), "the scalar 16777217"),
        ("neg", "int8", ("_tiles.py", "pypto.cast(value, pypto.DT_FP16)", "value"), "INT8 to INT16"),
        (
            "isnan",
            "float32",
            ("_forms.py", "[*one_along(by_one, tile[:-1]), tile[-1]]", "[1, 4104]"),
            "no multiple of 32 bytes",
        ),
    ],
)
def test_what_only_a_board_would_reject_is_rejected(generate, verifier, op, dtype, fault, message):
    function = getattr(generate(op, fault=fault), op)
    with pytest.raises(PyptoError, match=f"on a board, .* does not take .*{message}"):
        function(torch.ones(40, dtype=getattr(torch, dtype)))


def test_a_tile_that_spills_gives_a_warning_and_the_right_result(generate, verifier):
    x = torch.rand(1000) + 1
    spec = (SPECS / "binary/pow.yaml").read_text() + "tiling: {pypto: {tile: [8192]}}"
    with pytest.warns(cpu.SpillWarning):
        torch.testing.assert_close(generate(spec).pow(x, x), x**x)


@pytest.mark.filterwarnings("error::opreg_pypto.cpu.SpillWarning")
@pytest.mark.parametrize("name", ["dynamic_quant", "gelu_tanh"])
def test_planned_tiles_do_not_spill(generate, verifier, name):
    getattr(generate(name), name)(torch.ones(9, 100, dtype=torch.float16))


def test_code_generation_writes_the_kernels_and_they_are_read(generate):
    with cpu.verifier(codegen=True), patch.object(device_code, "check_source") as check:
        generate("exp").exp(torch.ones(40))
    (source,) = check.call_args.args
    device_code.check_source(source)
    for right, wrong, message in [
        ("TExp<", "TExpo<", "calls TExpo"),
        ("SUBKERNEL_PHASE2", "TAddS(a, b, -inf);", "the number inf"),
        ("UB_S0_E", "UB_S0_E99", "bytes of the unified buffer"),
    ]:
        with pytest.raises(PyptoError, match=message):
            device_code.check_source(source.replace(right, wrong))


@pytest.mark.parametrize("formula", ["peak - x", "peak * x", "peak / x", "peak + x", "minimum(peak, x)"])
def test_a_value_of_the_row_may_stand_left_of_8_columns(formula):
    op = loads(f"""
name: beside_peak
inputs: {{x: "float32[N, H]"}}
outputs: {{y: "float32[N, H]"}}
semantics: |
  peak = amax(x, H)
  y = {formula}
""")
    x = np.arange(1, 25, dtype="float32").reshape(3, 8)
    np.testing.assert_allclose(op.run(x, backend="pypto"), op.run(x), rtol=1e-6)


def test_a_call_too_large_for_the_verifier_runs_in_slabs():
    x, weight = np.random.default_rng(0).standard_normal((2, 1601, 33), "float32")
    y = opreg.load("prelu").run(x, weight[0], backend="pypto")
    np.testing.assert_array_equal(y, np.where(x >= 0, x, x * weight[0]))


def test_a_split_row_runs_in_slabs_too(monkeypatch):
    monkeypatch.setattr(slabs, "KEPT_BYTES", 3 << 20)
    x = np.random.default_rng(0).standard_normal((1, 70_001), "float32")
    op = opreg.load("softmax")
    with patch.object(cpu, "isolated", wraps=isolated) as launches:
        np.testing.assert_allclose(op.run(x, backend="pypto"), op.run(x), rtol=1e-5)
    assert launches.call_count > 2


@pytest.mark.parametrize(
    ("name", "shapes", "view"),
    [
        ("fma", [(1024, 1024)] * 2, 32),
        ("softmax", [(1024, 1024)], 1024),
        ("rms_norm", [(1024, 1024), (1024,)], 1024),
    ][: None if tier() == "full" else 1],
)
def test_planned_tiles_take_at_most_a_quarter_of_the_model_cycles_of_32x32(generate, name, shapes, view):
    spec = MULTIPLY_ADD if name == "fma" else next(SPECS.rglob(f"{name}.yaml")).read_text()
    small = (
        spec.replace(f"name: {name}", "name: small")
        + f"tiling: {{pypto: {{view: [32, {view}], tile: [32, 32]}}}}"
    )
    functions = [getattr(generate(spec), name), generate(small).small]
    with cpu.cost_model() as cycles:
        for function in functions:
            function(*map(torch.ones, shapes))
    print(f"{name}: {cycles[0]} model cycles as planned, {cycles[1]} in 32x32 tiles")
    assert 0 < 4 * cycles[0] <= cycles[1]
