import pytest

from opreg.op import loads
from opreg.schedule import gates


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("where(index(C) < 3, a, b)", {"a": True, "b": False}),
        ("where(index(C) < 3, a + b, a)", {"b": True}),
        ("where(index(C) < 3, a, b) * b", {"a": True}),
        ("where(cast(index(C), float32) < b, a, 0)", {}),
    ],
)
def test_a_load_is_gated_only_if_nothing_else_reads_it(formula, expected):
    tensors = 'inputs: {a: "float32[C]", b: "float32[C]"}\noutputs: {y: "float32[C]"}'
    graph = loads(f"name: f\n{tensors}\nsemantics: y = {formula}").variants[0].graph
    assert {load.value: gate.when for load, gate in gates(graph).items()} == expected
