import pytest

from opreg.ir import Node
from opreg.lower import lower
from opreg.op import loads
from opreg.schedule import Loop, gates, schedule
from opreg_triton.target import TRITON

ROWS = 'inputs: {x: "float32[N, H]", w: "float32[N, H]"}\noutputs: {y: "float32[N]"}'
ATTENTION = """
name: f
axes: {D: {max: 128}}
inputs: {q: "float16[Q, D]", k: "float16[K, D]", v: "float16[K, %s]", first: "int64[Q]"}
attrs: {window: {type: int}, is_causal: {type: bool}}
outputs: {y: "float16[Q, %s]"}
semantics: y = dot(softmax(where(%s, dot(q, k, D), -inf), K), v, K) + cast(first * 0, float32)
"""


def steps_of(text):
    return [schedule(*step.graphs.values(), online=True) for step in loads(text).steps]


def attention(mask="index(K) <= index(Q)", width="E"):
    text = ATTENTION % (width, width, mask)
    return steps_of(text + "  + where(is_causal, window, 0)")


def loops_of(programs):
    return [each for each in programs.streamed.stages[0].body if isinstance(each, Loop)]


@pytest.mark.parametrize(
    ("formula", "loops"),
    [
        ("logsumexp(x, H)", 1),
        ("sum(softmax(x, H) * w, H)", 1),
        ("sum(where(w > 0, exp(x - amax(x, H)), 0) / w, H)", 1),
        ("cast(argmin(x, H), float32)", 1),
        ("cast(argmax(cast(x, int32), H), float32)", 1),
        ("cast(argmin(cast(x, int64), H), float32)", 1),
        # A trip without the maximum would give 0, though the whole row may be equal.
        ("cast(amin(where((x == amax(x, H)) | isnan(x), index(H) + 5, 0), H), float32)", 2),
        ("logsumexp(x / sum(w, H), H)", 2),
        ("sum(exp(w - amax(x, H)), H)", 2),
        ("sum(exp(x - amax(x, H)) + w, H)", 2),
        ("sum(exp(x - amax(x, H)) * (w - amax(x, H)), H)", 2),
        ("sum(w / exp(x - amax(x, H)), H)", 2),
    ],
)
def test_only_what_a_rescale_can_mend_joins_the_loop_of_its_maximum(formula, loops):
    (programs,) = steps_of(f"name: f\n{ROWS}\nsemantics: y = {formula}")
    assert len(loops_of(programs)) == loops
    assert sum(stage.shared is not None for stage in programs.split.stages) == loops


@pytest.mark.parametrize(("width", "held"), [("E", "D"), ("D", "D_inner")])
def test_attention_is_one_step_with_one_loop(width, held):
    (programs,) = attention(width=width)
    assert str(programs.streamed).splitlines()[0] == f"for each tile of Q, {width}, holding {held}:"
    assert len(loops_of(programs)) == 1


def test_trips_are_still_skipped_where_the_exponentials_are_masked_too():
    lines = "m = index(H) < 3; s = where(m, x, -inf); y = sum(where(m, exp(s - amax(s, H)), 0) * w, H)"
    (programs,) = steps_of(f"name: f\n{ROWS}\nsemantics: {lines}")
    (loop,) = loops_of(programs)
    assert loop.skip.limits


def test_two_softmaxes_read_the_rows_length_once():
    (step,) = loads(f"name: f\n{ROWS}\nsemantics: y = sum(softmax(x, H), H) + sum(softmax(w, H), H)").steps
    programs = schedule(*step.graphs.values(), online=True, length=Node("scalar", "int64", value="length"))
    assert len(programs.streamed.stages[0].graph.leaves("scalar")) == 1


def test_scores_over_an_unbounded_axis_go_through_a_temporary():
    text = (ATTENTION % ("E", "E", "(index(K) < window) | is_causal")).replace("max: 128", "max: 4096")
    assert [list(step.temporaries) for step in loads(text).steps] == [["q_dot_k_kept"], ["q_dot_k_kept"]]


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        ("index(K) <= index(Q)", ["< +index_Q +1"]),
        ("index(Q) > index(K) + 2", ["< +index_Q -2"]),
        ("~(index(K) > index(Q))", ["< +index_Q +1"]),
        (
            "(index(K) <= index(Q)) & (index(Q) - index(K) < window)",
            ["< +index_Q +1", ">= +index_Q -window +1"],
        ),
        ("index(K) >= first", [">= +first +0"]),
        ("~is_causal | (index(K) < index(Q))", ["< +index_Q +0 unless"]),
        ("(index(K) < 4) | (index(K) > index(Q))", []),
        ("index(K) * 2 < index(Q)", []),
        ("index(K) + first < 4", []),  # the sum may wrap round
    ],
)
def test_an_affine_mask_becomes_the_limits_of_the_loop(mask, expected):
    (loop,) = loops_of(*attention(mask))
    found = []
    for limit in loop.skip.limits:
        terms = [f"{'+' if sign > 0 else '-'}{node.value}" for sign, node in limit.terms]
        words = ["<" if limit.is_upper else ">=", *terms, f"{limit.offset:+}"]
        found.append(" ".join([*words, "unless"] if limit.unless else words))
    assert found == expected


@pytest.mark.parametrize(
    ("formula", "skips"),
    [
        ("sum(where(index(H) < 3, x, 0) * w, H)", True),
        ("sum(where(index(H) < 3, x, 1) * w, H)", False),
        ("sum(where(index(H) < 3, x, 0), H) + sum(w, H)", False),
        ("amax(where(index(H) < 3, x * w, -inf), H)", True),
        ("logsumexp(x + where(index(H) < 3, 0.0, -inf) + w, H)", True),
        ("logsumexp(where(index(H) < 3, x * w, -inf) * 0.125, H)", True),
        ("logsumexp(where(index(H) < 3, x * w, -inf) / 3, H)", True),
        ("logsumexp(where(index(H) < 3, x * w, -inf) * -0.125, H)", False),
        ("logsumexp(where(index(H) < 3, x, -inf) * w, H)", False),
        ("sum(where(index(H) < 3, x, 0) - where(index(H) < 3, w, 0), H)", True),
        ("amin(where(index(H) < 3, x * w, -inf), H)", False),
    ],
)
def test_a_trip_is_skipped_only_if_it_adds_nothing(formula, skips):
    (loop,) = loops_of(*steps_of(f"name: f\n{ROWS}\nsemantics: y = {formula}"))
    assert bool(loop.skip.limits) == skips


@pytest.mark.parametrize(
    ("condition", "gated"), [("index(N) < count", {"x"}), ("index(H) < count", set()), ("x > 0", set())]
)
def test_a_count_of_rows_gates_the_loads_of_the_rest(condition, gated):
    text = f"""
name: f
inputs: {{x: "float32[N, H]", count: "int32[]"}}
outputs: {{y: "float32[N, H]", z: "float32[N, H]"}}
semantics: |
  y = where({condition}, x / amax(x, H), 0)
  z = where({condition}, x, cast(count, float32))
"""
    assert {load.value for load in gates(loads(text).variants[0].graph)} == gated


def test_a_variance_needs_its_second_loop_only_for_rows_that_are_off_centre():
    graph = loads(f"name: f\n{ROWS}\nsemantics: y = var(x * w, H)").variants[0].graph
    first, second = loops_of(schedule(lower(graph, TRITON).graph, online=True, skips_loops=True))
    assert (len(first.reductions), first.skip.only_where) == (2, ())
    assert [(gate.condition.name, gate.when) for gate in second.skip.only_where] == [("is_centred", False)]
