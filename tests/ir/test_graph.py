import pytest

import opreg
from opreg.ir import match
from opreg.op import loads


def graph(semantics, dtype="float32", output=None):
    inputs = f"{{a: {dtype}, b: {dtype}}}"
    op = loads(f"name: f\ninputs: {inputs}\noutputs: {{y: {output or dtype}}}\nsemantics: {semantics}")
    return op.variants[0].graph


def ops(graph):
    return [node.op for node in graph.nodes if node.args]


def test_the_float_types_share_a_graph():
    assert len({variant.graph for variant in opreg.load("softmax").variants}) == 1


def test_equal_work_is_done_once_and_unused_work_never():
    assert ops(graph("z = exp(b); y = (a + b) * (a + b)")) == ["add", "mul"]


def test_literals_fold_in_double_precision_and_round_once():
    (constant,) = graph("y = a * (2**24 + 1.0 - 2**24)").leaves("const")
    assert constant.value == 1


def test_float_arithmetic_is_never_reordered():
    assert ops(graph("y = a + 1e8 - 1e8")) == ["add", "sub"]


def test_the_two_zeros_are_different_constants():
    assert len(graph("y = where(a < b, 0.0, -0.0)").leaves("const")) == 2


def test_a_forced_rounding_stays_unless_the_store_repeats_it():
    assert ops(graph("y = cast(a * b, float16) + b", "float16")) == ["mul", "cast", "cast", "add"]
    assert ops(graph("y = cast(a + b, float16)", "float16")) == ["add"]


def test_bools_reach_backends_only_as_logic():
    assert set(ops(graph("y = maximum(a + b, a < b)", "bool"))) <= {
        "bitwise_or",
        "bitwise_and",
        "bitwise_not",
    }


def test_a_literal_that_does_not_fit_is_an_error():
    with pytest.raises(opreg.SpecError, match="int8 cannot hold 128"):
        graph("y = a + 128", "int8")


def test_a_match_binds_variables_and_knows_what_commutes():
    root = graph("y = where(a >= 0, a, a * b)").stores["y"]
    found = match(root, "where(x >= 0, x, w * x)", x="float32", w="float32")
    assert {name: node.value for name, node in found.items()} == {"x": "a", "w": "b"}


@pytest.mark.parametrize(
    "other", ["where(a > 0, a, a * b)", "where(a >= 0, b, a * b)", "where(a >= 1, a, a * b)"]
)
def test_a_near_miss_does_not_match(other):
    assert (
        match(graph(f"y = {other}").stores["y"], "where(x >= 0, x, w * x)", x="float32", w="float32") is None
    )
