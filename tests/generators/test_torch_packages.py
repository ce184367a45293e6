"""Generated packages as a user's script meets them: each script runs in a process of its own."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest

import opreg
from opreg.backend import get_backend
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.op import loads
from opreg.settings import Settings


def scale(formula, output="float32"):
    return loads(f"name: scale\ninputs: {{x: float32}}\noutputs: {{y: {output}}}\nsemantics: y = {formula}\n")


def generate(folder, ops, namespace="opreg"):
    backend = get_backend("triton").configured(Settings(namespace=namespace))
    write_files(folder, render(ops, [backend]).files)


def run(folder, script, *args, **variables):
    environment = os.environ | {"TRITON_INTERPRET": "1", "TORCHINDUCTOR_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-c", dedent(script), *args]
    done = subprocess.run(command, cwd=folder, env=environment | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_a_function_always_runs_its_own_kernel(tmp_path):
    generate(tmp_path / "double", [scale("2 * x")])
    generate(tmp_path / "triple", [scale("cast(3 * x, int32)", "int32")])
    script = """
        import importlib, sys, pytest, torch

        x, expected = torch.arange(4.0), {"double": [0, 2, 4, 6], "triple": [0, 3, 6, 9]}
        functions = []
        for name in sys.argv[1:]:
            functions.append((name, importlib.import_module(f"{name}.triton_ops.scale").scale))
            if len(functions) == 1:
                assert torch.ops.opreg.scale(x).tolist() == expected[name]
        with pytest.raises(RuntimeError, match="could mean the op of .* or of"):
            torch.ops.opreg.scale(x)
        for name, function in functions:
            torch.compiler.reset()
            compiled = torch.compile(function, fullgraph=True)
            for y in (function(x), function(torch.nn.Parameter(x)), compiled(x)):
                assert y.tolist() == expected[name]
            assert compiled(torch.complex(x, -x).conj().imag).tolist() == expected[name]
    """
    run(tmp_path, script, "double", "triple")
    run(tmp_path, script, "triple", "double")  # with what the first run cached

    script = """
        import sys, torch

        x = torch.nn.Parameter(torch.ones(1))

        def import_from(folder):
            for name in [name for name in sys.modules if name.startswith("triton_ops")]:
                del sys.modules[name]
            sys.path.insert(0, folder)
            from triton_ops.scale import scale
            return scale

        functions = [import_from(folder) for folder in ("double", "double", "triple")]
        assert [function(x).item() for function in functions] == [2, 2, 3]
        assert torch.ops.opreg.scale(x) == 3

        import triple.triton_ops.scale  # another package, with the same spec
        assert torch.ops.opreg.scale(x) == 3
    """
    run(tmp_path, script)


def test_the_interpreter_needs_only_its_variable(tmp_path):
    generate(tmp_path, [opreg.load("rms_norm")], namespace="acme")
    script = """
        import torch
        from triton_ops.rms_norm import rms_norm

        x = torch.randn(2, 40_000, generator=torch.Generator().manual_seed(0)).bfloat16()
        expected = torch.nn.functional.rms_norm(x.float(), [40_000], x[0].float(), 1e-6).bfloat16()
        torch.testing.assert_close(rms_norm(x, x[0], 1e-6), expected)
        torch.testing.assert_close(torch.ops.acme.rms_norm(x, x[0], 1e-6), expected)
        assert not hasattr(torch.ops.opreg, "rms_norm")
    """
    run(tmp_path, script)


def test_without_opreg_a_package_imports_and_says_what_the_cpu_needs(tmp_path):
    generate(tmp_path, [scale("2 * x")])
    script = """
        import sys, pytest, torch
        sys.modules["opreg"] = sys.modules["opreg_triton"] = None
        from triton_ops.scale import scale

        with pytest.raises((RuntimeError, ValueError), match=sys.argv[1]):
            scale(torch.ones(1))
    """
    run(tmp_path, script, "these kernels need opreg")
    run(tmp_path, script, "With opreg installed, start Python with TRITON_INTERPRET=1", TRITON_INTERPRET="0")
