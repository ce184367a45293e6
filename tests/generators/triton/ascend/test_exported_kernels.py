"""What Ascend's compiler makes of an exported kernel that serves rows of any length."""

import runpy
from types import SimpleNamespace
from unittest import mock

import pytest

import opreg
from opreg.board import chip
from opreg_triton import backend
from opreg_triton.ascend.answers import Question
from opreg_triton.ascend.compiler import Target, triton_ir
from opreg_triton.ascend.compilers import release

pytest.importorskip("triton.backends.ascend")


def test_a_row_of_one_trip_is_read_once_in_vector_code(tmp_path):
    op, path, target = opreg.load("gated_layer_norm"), tmp_path / "exported.py", Target(chip())
    with mock.patch("opreg.testing.standalone.pytest_file", return_value=""):
        path.write_text(backend.export(op, op.variants, chip())[f"{op.name}.py"])
    kernel = runpy.run_path(str(path))["gated_layer_norm_kernel"]
    constexprs = {"trips": 1, "norm_before_gate": 0, "BLOCK_N": 1024, "NORM": "layer"}
    signature = {name: "*fp16" if name.endswith("_ptr") else "i32" for name in kernel.arg_names}
    signature = {name: kind for name, kind in signature.items() if name not in constexprs} | {"eps": "fp32"}
    launch = SimpleNamespace(kernel=kernel, signature=signature, constexprs=constexprs)
    assert triton_ir(launch, target).count("tt.load") == len(op.signature.inputs)
    answer = Question(launch, target).put_to(release("1.2.0"))
    assert answer.fits(chip()) and not answer.scalar_causes
