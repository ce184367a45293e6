"""Steps for a matrix unit that is on cores of its own."""

import pytest

import opreg
from opreg.spec.stepping import with_dots_apart


def outline(name, label):
    """For each step: whether it is a dot, and the dtypes that it reads and writes."""
    op = with_dots_apart(opreg.load(name))
    variant, found = op.variant(label), []
    for step in (step for step in op.steps if variant in step.graphs):
        ops = [node.op for node in step.graphs[variant].nodes]
        assert "dot" not in ops or ops == ["load", "load", "dot"]
        found.append(("dot" in ops, *(step.dtype_of(port, variant) for port in step.tensors)))
    return found


@pytest.mark.parametrize(
    ("name", "label", "steps"),
    [
        ("bmm", "float16", [(True, "float16", "float16", "float32"), (False, "float32", "float16")]),
        (
            "gated_mlp",
            "float16",
            [*[(True, "float16", "float16", "float32")] * 2, (False, "float32", "float32", "float16")],
        ),
    ],
)
def test_a_dot_reads_two_tensors_and_is_stored_unrounded(name, label, steps):
    assert outline(name, label) == steps


def test_a_computed_operand_is_kept_in_the_dtype_that_the_unit_takes():
    prologue, product, _ = outline("weight_quant_matmul", "bfloat16")
    assert (prologue[-1], product) == ("bfloat16", (True, "bfloat16", "bfloat16", "float32"))
