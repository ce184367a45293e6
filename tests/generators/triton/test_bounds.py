"""What `explain` says of a bound on the row is what `gen` then does."""

import re

import pytest

import opreg
from opreg.spec.catalogue import CATALOGUE
from opreg_triton import backend


def explained(op):
    return "\n".join(backend.explain(op, op.variants[0], "910B4"))


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
def test_explain_gives_the_largest_bound_that_leaves_only_the_held_kernel(name, tmp_path):
    longest = int(re.search(r"axes: \{H: \{max: (\d+)\}\}", explained(opreg.load(name)))[1])
    spec = (CATALOGUE / "norm" / f"{name}.yaml").read_text()
    for bound in (longest, longest + 1):
        path = tmp_path / f"{bound}.yaml"
        path.write_text(f"{spec}axes: {{H: {{max: {bound}}}}}\n")
        op = opreg.load(path)
        source = backend.op_files(op, op.variants)[f"{name}.py"]
        assert (f"def {name}_streamed(" in source) == (bound > longest)


@pytest.mark.parametrize("name", ["add", "softmax"])
def test_an_op_without_a_named_row_gets_no_such_advice(name):
    assert "axes:" not in explained(opreg.load(name))
