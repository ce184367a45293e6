"""The values of an exported test show faults that evenly drawn ones would hide, within tight bounds."""

import numpy as np
import pytest
import torch

import opreg
from opreg.errors import Unsupported
from opreg.op import loads
from opreg.testing import Tiler, Tiling
from opreg.testing.derive import UNTILED
from opreg.testing.standalone import pytest_file, written_out


def failures(name, function, dtypes=(), tiler=UNTILED):
    op, scope = loads(name) if "\n" in name else opreg.load(name), {"function": function}
    exec(pytest_file(op, [*map(op.variant, dtypes)] or op.variants, tiler, "", "function", "cpu"), scope)
    found = []
    for case in scope["CASES"]:
        try:
            scope[f"test_{op.name}"](case)
        except (AssertionError, RuntimeError):
            found.append(case)
    return found


def test_indices_that_a_scatter_takes_differ_so_that_its_results_are_exact():
    for name in ("scatter", "store_kv_cache", "topk_backward"):
        op, scope = opreg.load(name), {}
        exec(written_out(op, op.variants, UNTILED).source, scope)
        for case in scope["CASES"].values():
            assert all((lower == upper).all() for _, lower, upper in scope["expected"](case).values())


def test_a_0d_input_and_a_broadcast_one_that_sets_no_value_are_written_out():
    spec = """
        name: f
        inputs: {x: float32, row: float32, factor: "float32[]"}
        outputs: {y: float32}
        semantics: y = row * factor
    """
    assert not failures(spec, lambda x, row, factor: torch.broadcast_tensors(x, row * factor)[1], ["float32"])
    assert not failures(
        "sum_backward", lambda input, grad_y, **_: torch.broadcast_tensors(input, grad_y)[1], ["float32"]
    )


def test_the_ties_of_a_float_do_not_widen_the_bounds_of_its_other_elements():
    spec = """
        name: f
        dtypes: {T: [float16]}
        inputs: {x: "T[N, H]"}
        outputs: {y: "float32[N, H]"}
        semantics: y = cast(exp(x), T) * 3
    """
    assert not failures(spec, lambda x: x.float().exp().half().float() * 3, ["float16"])
    wrong = failures(spec, lambda x: x.float().exp() * 3, ["float16"])
    assert {"float16-25x71", "float16-1x1"} <= set(wrong)


def test_values_are_tamed_where_the_bounds_would_prove_nothing():
    op, scope = opreg.load("window_attention_backward_query"), {}
    exec(written_out(op, op.variants, UNTILED).source, scope)
    for case in (case for name, case in scope["CASES"].items() if not name.endswith("level")):
        ((golden, lower, upper),) = scope["expected"](case).values()
        if golden.any():  # a small soft cap leaves no slope
            assert np.median(upper - lower) <= np.median(np.abs(golden[golden != 0])) / 4


def test_a_test_that_could_prove_nothing_is_refused():
    formula = "1e9 * (exp(x + 1e-9) - exp(x))"
    op = loads(f"name: f\ninputs: {{x: float32}}\noutputs: {{y: float32}}\nsemantics: y = {formula}")
    with pytest.raises(Unsupported, match="too uncertain"):
        written_out(op, op.variants, UNTILED)


@pytest.mark.parametrize("index", ["slots", "cast(slots, int32)", "slots % size(S)", "table[slots]"])
def test_a_scatter_is_exact_however_its_indices_come_about(index):
    op = loads(f"""
        name: f
        inputs:
          cache: float16[S, D]
          table: {{type: "int32[S]", range: [0, S]}}
          slots: {{type: "int64[B, L]", range: [0, {"1000" if "%" in index else "S"}]}}
          key: float16[B, L, D]
        outputs: {{y: "float16[S, D]"}}
        semantics: y = scatter(cache, S, {index}, key)
    """)
    written, scope = written_out(op, op.variants, UNTILED), {}
    exec(written.source, scope)
    assert any(case.plan.extents["B"] * case.plan.extents["L"] > 10 for case in written.cases)
    for case in scope["CASES"].values():
        assert all((lower == upper).all() for _, lower, upper in scope["expected"](case).values())


def test_padding_that_is_written_to_the_first_slot_is_caught():
    def store(key, value, key_cache, value_cache, slots):
        for token in slots.argsort():  # so a real write comes last
            slot = slots[token].clamp(min=0)
            key_cache[slot], value_cache[slot] = key[token], value[token]
        return key_cache, value_cache

    assert failures("store_kv_cache", store, ["float32-int32"])


def test_a_first_slot_that_is_taken_for_padding_is_caught():
    def store(key, value, key_cache, value_cache, slots):
        real = slots > 0
        key_cache[slots[real]], value_cache[slots[real]] = key[real], value[real]
        return key_cache, value_cache

    assert len(failures("store_kv_cache", store, ["float32-int32"])) > 1


def test_a_missing_rescale_is_caught():
    def logsumexp(x, rescales):
        peak, total = torch.full(x.shape[:-1], -torch.inf).double(), 0
        for tile in x.double().split(2048, -1):
            last, peak = peak, peak.maximum(tile.amax(-1))
            total = total * ((last - peak).exp() if rescales else 1) + (tile - peak[..., None]).exp().sum(-1)
        return (peak + total.log()).half()

    spec = """
        name: f
        inputs: {x: "float16[N, H]"}
        outputs: {y: "float16[N]"}
        semantics: y = amax(x, H) + log(sum(exp(x - amax(x, H)), H))
    """
    tiler = Tiler(lambda _, plan: Tiling("kernel", [(plan.extents["H"], 2048)]), lambda _: ["kernel"])
    assert not any("rising" in name for name in failures(spec, lambda x: logsumexp(x, True), tiler=tiler))
    assert any("rising" in name for name in failures(spec, lambda x: logsumexp(x, False), tiler=tiler))


def test_an_axis_keyword_that_is_ignored_is_caught():
    def add(input, other, axis=-1):
        return input + (other if axis == -1 else other[..., None])

    assert not failures("add", add, ["float32"])
    assert failures("add", lambda input, other, axis=-1: input + other, ["float32"])


def test_a_missing_clamp_is_caught():
    spec = "name: f\ninputs: {x: float32}\noutputs: {y: float32}\nsemantics: y = maximum(x, -448)"
    assert not failures(spec, lambda x: x.clamp(min=-448))
    assert failures(spec, lambda x: x.where(x > -torch.inf, -448).where(~x.isnan(), x))


def test_a_loss_is_not_tested_on_nans_alone():
    spec = """
        name: f
        inputs: {p: "float32[N]"}
        outputs: {loss: "float32[]"}
        semantics: loss = mean(log(p), N)
    """
    assert not failures(spec, lambda p: p.double().log().mean().float())
    assert failures(spec, lambda p: p.double().log().sum().float())


def test_a_padded_key_that_gets_a_weight_is_caught():
    def attention(q, k, v, padding):
        k, v = (torch.nn.functional.pad(each.double(), (0, 0, 0, padding)) for each in (k, v))
        is_seen = torch.arange(len(k)) <= torch.arange(len(q))[:, None]
        return ((q.double() @ k.T).where(is_seen, -torch.inf).softmax(-1) @ v).half()

    spec = """
        name: f
        axes: {D: {max: 32}, E: {max: 32}}
        inputs: {q: "float16[Q, D]", k: "float16[K, D]", v: "float16[K, E]"}
        outputs: {y: "float16[Q, E]"}
        semantics: y = dot(softmax(where(index(K) <= index(Q), dot(q, k, D), -inf), K), v, K)
    """
    assert not failures(spec, lambda **tensors: attention(**tensors, padding=0))
    assert failures(spec, lambda **tensors: attention(**tensors, padding=1))
