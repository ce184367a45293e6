"""`dot`: the dtype that the matrix unit takes, its errors, and its way through steps and families."""

import pytest

from opreg.emit.families import families
from opreg.errors import SpecError, Unsupported
from opreg.lower import Target, lower
from opreg.op import loads
from opreg.spec.advice import hidden_matmuls, stored_scores

SPEC = """
name: product
dtypes: {{T: [float16, bfloat16, float32]}}
inputs:
  a: T[M, K]
  b: T[N, K]
  wide: float32[N, K]
  brain: bfloat16[N, K]
  small: int8[N, K]
  scale: float32[N]
  rows: int32[N]
outputs: {{y: "T[M, N]"}}
semantics: y = {}
"""


def dots(formula, label="float16"):
    graph = loads(SPEC.format(formula)).variant(label).graph
    return [node for node in graph.nodes if node.op == "dot"]


@pytest.mark.parametrize(
    ("formula", "dtype"),
    [
        ("dot(a, b, K)", "float16"),
        ("dot(a, b * scale, K)", "float16"),
        ("dot(exp(a), cast(small, float32) * scale, K)", "float16"),
        ("dot(a, cast(wide, T), K)", "float16"),
        ("dot(a, wide, K)", "float32"),
        ("dot(exp(a), wide[rows], K)", "float32"),
        ("dot(a, where(index(K) > 0, wide, 0), K)", "float32"),
        ("dot(a, brain, K)", "float32"),
        ("dot(exp(a), brain, K)", "bfloat16"),
        ("dot(exp(wide), wide * scale, K)", "float32"),
        ("dot(exp(a), b, K, dtype=float32)", "float32"),
        ("cast(dot(cast(a, int8), small, K), float32)", "int8"),
    ],
)
def test_the_matrix_unit_takes_the_dtype_that_rounds_no_input(formula, dtype):
    (node,) = dots(formula)
    assert (node.value, node.over) == (dtype, {"K"})
    assert node.dtype == ("int32" if dtype == "int8" else "float32")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("dot(a, b)", "Write `y = dot(a, b, K)`"),
        ("dot(a, scale, K)", "both operands of `dot` must vary along `K`"),
        ("dot(a, 2, K)", "both operands of `dot` must vary along `K`"),
        ("dot(a, small, K)", "not a float and int8"),
        ("dot(rows, rows, N)", "not int32 and int32"),
        ("dot(a, b, K, dtype=int8)", "cannot take floats as int8"),
    ],
)
def test_errors(formula, message):
    with pytest.raises(SpecError) as error:
        dots(formula)
    assert message in str(error.value)


def test_two_dots_are_one_step_and_the_float_types_one_family():
    op = loads(SPEC.format("silu(dot(a, b, K)) * dot(a, -b, K)"))
    (step,) = op.steps
    assert "dot" in op.forms
    assert [(group.name, group.reduced) for group in step.groups] == [("M", False), ("N", False), ("K", True)]
    (family,) = families(step.graphs)
    assert [(n.variable, n.value_variable) for n in family.graph.nodes if n.op == "dot"] == [(None, "T")] * 2
    assert len(families(step.graphs, generic=False)) == 3


def test_a_target_without_the_dtype_refuses():
    op = loads(SPEC.format("dot(a, b, K)"))
    target = Target("tiny", {"dot": ["float16"], "sum": ["float32"], "mul": ["float32"]})
    assert lower(op.variant("float16").graph, target).graph.stores["y"].value == "float16"
    with pytest.raises(Unsupported, match="tiny has no dot for bfloat16"):
        lower(op.variant("bfloat16").graph, target)


@pytest.mark.parametrize(
    ("formula", "count"),
    [
        ("sum(a * b, K)", 1),
        ("sum(scale * a * 2 * b, K)", 1),
        ("dot(a, b, K)", 0),
        ("sum(a * a, K) * sum(b * wide, K)", 0),
        ("sum(a * scale, K)", 0),
    ],
)
def test_check_points_from_a_sum_to_dot(formula, count):
    warnings = list(hidden_matmuls(loads(SPEC.format(formula))))
    assert len(warnings) == count
    assert all("`dot(a, b, K)`" in warning for warning in warnings)


@pytest.mark.parametrize(
    ("axes", "weights", "count"),
    [("", "softmax(s, K)", 1), ("D: {max: 512}", "softmax(s, K)", 0), ("", "s", 0)],
)
def test_check_says_which_bound_attention_lacks(axes, weights, count):
    op = loads(f"""
        name: attention
        axes: {{{axes}}}
        inputs: {{q: "float16[Q, D]", k: "float16[K, D]", v: "float16[K, E]"}}
        outputs: {{y: "float16[Q, E]"}}
        semantics: |
          s = dot(q, k, D)
          y = dot({weights}, v, K)
    """)
    warnings = list(stored_scores(op))
    assert len(warnings) == count
    assert all("`axes: {D: {max: 256}}`" in warning for warning in warnings)


@pytest.mark.parametrize(("bound", "count"), [("", 1), (", E: {max: 64}", 0)])
def test_a_gradient_of_attention_needs_a_bound_on_the_values_axis(bound, count):
    op = loads(f"""
        name: attention
        axes: {{D: {{max: 64}}{bound}}}
        inputs: {{q: "float16[Q, D]", k: "float16[K, D]", v: "float16[K, E]"}}
        outputs: {{y: "float16[Q, E]"}}
        semantics: y = dot(softmax(dot(q, k, D), K), v, K)
        backward: [q]
    """)
    assert ["`axes: {E: {max: 256}}`" in warning for warning in stored_scores(op)] == [True] * count
