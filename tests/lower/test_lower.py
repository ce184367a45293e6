import itertools

import numpy as np
import pytest

import opreg
from opreg.functions import FUNCTIONS, primitives
from opreg.lower import Target, lower
from opreg.op import loads

PRIMITIVES = {function.name: ("float32", "int32", "bool") for function in primitives.FUNCTIONS}
WIDE = Target("wide", PRIMITIVES, carriers={"int8": "int32", "uint8": "int32"})


def graph_of(name, dtype):
    return opreg.load(name).variant(dtype).graph


def evaluate(graph, **inputs):
    values = {}
    for node in graph.nodes:
        args = [values[arg] for arg in node.args]
        if node.op in ("load", "const", "cast"):
            value = args[0] if args else inputs[node.value] if node.op == "load" else [node.value]
        else:
            value = FUNCTIONS[node.op].value("bool" if node.operand_dtype == "bool" else "integer")(*args)
        values[node] = np.asarray(value).astype(node.dtype)
    return values[graph.stores["y"]]


def test_only_what_a_target_lacks_is_expanded():
    graph = graph_of("atan2", "float32")
    assert lower(graph, Target("rich", {"atan2": ["float32"]})).graph == graph
    lowered = lower(graph, WIDE)
    assert {node.op for node in lowered.graph.nodes if node.args} <= PRIMITIVES.keys()
    assert lowered.notes[0].startswith("atan2 on float32 follows its definition")


def test_a_refusal_names_the_missing_instruction_and_who_needs_it():
    with pytest.raises(opreg.Unsupported, match="poor has no sqrt for float32, which rsqrt needs"):
        lower(graph_of("rsqrt", "float32"), Target("poor", {"div": ["float32"]}))


def test_a_recipe_can_mend_the_instruction_that_it_replaces():
    target = Target("odd", PRIMITIVES, recipes={("sqrt", "float32"): "return where(x == 0, x, sqrt(x))"})
    assert [n.op for n in lower(graph_of("sqrt", "float32"), target).graph.nodes if n.args] == [
        "eq",
        "sqrt",
        "where",
    ]


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(
    "formula",
    [
        "a * b",
        "a - b",
        "-a",
        "abs(a)",
        "~a",
        "a // (b | 1)",
        "a % (b | 1)",
        "a << b",
        "a >> b",
        "a ** (b & 7)",
    ],
)
def test_carried_integers_wrap_at_their_own_width(dtype, formula):
    spec = f"name: f\ninputs: {{a: {dtype}, b: {dtype}}}\noutputs: {{y: int32}}\n"
    spec += f"semantics: y = cast({formula}, int32)"
    a, b = np.array(list(itertools.product(range(256), repeat=2))).astype(dtype).T
    lowered = lower(loads(spec).variants[0].graph, WIDE).graph
    assert dtype not in {node.dtype for node in lowered.nodes}
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(evaluate(lowered, a=a, b=b), eval(formula))
