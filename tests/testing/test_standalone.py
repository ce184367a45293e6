"""An exported test passes a right function, fails the usual wrong ones, and imports no opreg."""

import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import opreg
from opreg.errors import Unsupported
from opreg.op import loads
from opreg.testing import Tiler, Tiling
from opreg.testing.derive import UNTILED
from opreg.testing.standalone import pytest_file, written_out
from opreg.testing.standalone.selection import wanted_cases


def failures(name, function, dtypes=("float16", "bfloat16", "float32")):
    op = opreg.load(name)
    text = pytest_file(op, [op.variant(dtype) for dtype in dtypes], UNTILED, "", "function", "cpu")
    assert "opreg" not in text
    scope = {"function": function}
    exec(text, scope)
    found = []
    for case in scope["CASES"]:
        try:
            scope[f"test_{name}"](case)
        except AssertionError:
            found.append(case)
    return found


def rms_norm(x, weight=None, eps=2**-23, columns=slice(None), inner=torch.float32):
    normed = x.float() * torch.rsqrt(x.float()[..., columns].square().sum(-1, True) / x.shape[-1] + eps)
    return (normed.to(inner).float() * (1 if weight is None else weight.float())).to(x.dtype)


def as_if_dense(x):
    return x.as_strided(x.shape, torch.empty(x.shape).stride())


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("rms_norm", rms_norm, lambda x, **k: rms_norm(x, **k, columns=slice(-1))),
        ("rms_norm", rms_norm, lambda x, **k: rms_norm(x, **k, inner=x.dtype)),
        ("rms_norm", rms_norm, lambda x, weight=None, eps=0: rms_norm(x, weight)),
        ("rms_norm", rms_norm, lambda x, **k: rms_norm(as_if_dense(x), **k)),
        ("rms_norm", rms_norm, lambda x, **k: x.copy_(rms_norm(x, **k))),
        ("maximum", torch.maximum, torch.fmax),
        ("le", torch.le, torch.lt),
        ("round", torch.round, lambda input: (input.double() + 0.5).floor().to(input.dtype)),
        (
            "amax",
            lambda input, dim=(), keepdim=False: input.amax(dim, keepdim),
            lambda input, dim=(), keepdim=False: input.amax(dim, keepdim).clamp(min=0),
        ),
        (
            "softmax",
            lambda x, dim=-1: F.softmax(x.double(), dim).to(x.dtype),
            lambda x, dim=-1: F.softmax(x.double(), max(dim, -1)).to(x.dtype),
        ),
    ],
)
def test_the_usual_faults_are_caught(name, right, wrong):
    assert failures(name, right) == []
    assert failures(name, wrong)


@pytest.mark.parametrize(
    "name",
    ["rope", "rope_interleaved", "group_quant", "prelu", "argmax", "tril", "clamp", "floor_divide", "erf"],
)
def test_each_kind_of_signature_is_written_out(name):
    op = opreg.load(name)
    written = written_out(op, op.variants, UNTILED)
    assert {case.variant for case in written.cases} == set(op.variants)
    assert len(written.cases) > len(op.variants)
    assert set(re.findall(r"^(?:from|import) (\w+)", written.source, re.M)) <= {
        "collections",
        "math",
        "numpy",
        "typing",
    }


@pytest.mark.parametrize(
    ("inputs", "output", "formula"),
    [
        ('{a: "float32[R, C]", b: "float32[C, R]"}', "float32[C, R]", "a * b + index(R)"),
        ('{a: "float32[..., H]", b: "float32[...]"}', "float32[...]", "mean(a, H) * b"),
        ('{a: "float32[N, C, ...]", b: "float32[N]"}', "float32[N, C, ...]", "a - b / size(C)"),
        ('{a: "float32[K, N]", b: "float32[K]"}', "float32[N]", "sum(a * b, K)"),
    ],
)
def test_operands_line_up_by_name(inputs, output, formula):
    """Only a case whose reference lies in its acceptance intervals is written out."""
    op = loads(f'name: f\ninputs: {inputs}\noutputs: {{y: "{output}"}}\nsemantics: y = {formula}')
    assert any(case.plan.tensors["a"].shape[-1] > 30 for case in written_out(op, op.variants, UNTILED).cases)


def test_a_reference_may_divide_by_an_attribute_that_is_zero():
    op = loads(
        "name: f\ninputs: {x: float32}\nattrs: {cap: {type: float, choices: [0]}}\noutputs: {y: float32}\n"
        "semantics: y = where(cap > 0, x * (1 / cap), x)"
    )
    text = pytest_file(op, op.variants, UNTILED, "", "function", "cpu")
    scope = {"function": lambda x, cap: x.clone()}
    exec(text, scope)
    assert scope["CASES"]
    for case in scope["CASES"]:
        scope["test_f"](case)


def chosen(name, **tiles):
    """The cases for a backend with one program, which cuts these axes."""
    op = opreg.load(name)
    tiler = Tiler(
        lambda variant, plan: Tiling("kernel", [(plan.extents[axis], tile) for axis, tile in tiles.items()]),
        lambda variant: ["kernel"],
    )
    cases = [each.sketch.fit(op, each.variant) for each in wanted_cases(op, op.variants, tiler, True)]
    return [case for case in cases if case]


def test_each_word_has_a_row_past_the_tile_with_each_value_of_a_flag():
    long = [case.attrs for case in chosen("gated_layer_norm", H=256) if case.plan.extents["H"] > 256]
    assert {(attrs["norm"], attrs["norm_before_gate"]) for attrs in long} == {
        (word, flag) for word in ("layer", "rms") for flag in (False, True)
    }


def test_each_kind_of_dtype_takes_each_program():
    op = loads(
        "name: f\ndtypes: {T: [float32, int32]}\ninputs: {x: 'T[..., H]'}\noutputs: {y: 'T[...]'}\n"
        "semantics: y = amax(x, H)"
    )
    tiler = Tiler(
        lambda variant, plan: Tiling("held" if plan.extents["H"] <= 64 else "streamed", []),
        lambda variant: ["held", "streamed"],
    )
    wanted = wanted_cases(op, op.variants, tiler, True)
    assert {each.variant for each in wanted if each.sketch.extents[-1] > 64} == set(op.variants)


def test_a_diagonal_crosses_whole_tiles_and_each_uncut_axis_is_once_the_wider():
    extents = [case.plan.extents for case in chosen("causal_attention_backward_key", Q=64, K=32)]
    assert any(each["Q"] == each["K"] == 128 for each in extents)
    assert any(each["D"] <= 32 < each["E"] for each in extents)
    assert any(each["E"] <= 32 < each["D"] for each in extents)


def test_a_diagonal_that_a_flag_turns_on_crosses_whole_tiles():
    cases = [case for case in chosen("scaled_dot_product_attention") if 128 in case.plan.extents.values()]
    assert {case.attrs["is_causal"] for case in cases} == {False, True}


def scope_of(function):
    op = loads(
        "name: f\ninputs: {x: float32}\nattrs: {eps: {type: float, default: 1.0e-9}}\noutputs: {y: float32}\n"
        "semantics: y = x + eps"
    )
    scope = {"function": function}
    exec(pytest_file(op, op.variants, UNTILED, "", "function", "cpu"), scope)
    return scope


def test_a_default_that_is_too_small_to_show_is_compared_with_the_specs():
    scope_of(lambda x, eps=1e-9: x + eps)["test_defaults_of_f"]()
    with pytest.raises(AssertionError, match="eps"):
        scope_of(lambda x, eps=1e-10: x + eps)["test_defaults_of_f"]()


def test_a_write_past_an_outputs_end_is_caught():
    def function(x, eps):
        y = torch.empty(x.shape).copy_(x + eps)
        y.as_strided([1], [1], y.numel()).zero_()
        return y

    scope = scope_of(function)
    with pytest.raises(AssertionError, match="past a tensor's end"):
        scope["test_f"](next(iter(scope["CASES"])))


def test_a_refusal_names_the_op_the_open_output_and_the_inputs_without_a_range():
    op = loads("""
name: by_zero
inputs: {a: "int32[N]", b: {type: "int32[N]", range: [0, 1]}}
outputs: {total: "int32[N]", ratio: "int32[N]"}
semantics: |
  total = a + b
  ratio = a // b
""")
    with pytest.raises(Unsupported, match=r"for by_zero in int32: .* `ratio` open.* have none: `a`$"):
        written_out(op, op.variants, UNTILED)


def test_an_update_of_a_copy_fails():
    def store(key, value, key_cache, value_cache, slots):
        key_cache[slots[slots >= 0].long()], value_cache[slots[slots >= 0].long()] = (
            key[slots >= 0],
            value[slots >= 0],
        )
        return key_cache, value_cache

    def store_in_copy(key_cache, **others):
        return store(key_cache=key_cache.clone(), **others)

    assert not failures("store_kv_cache", store, ["float32-int32"])
    assert failures("store_kv_cache", store_in_copy, ["float32-int32"])


def test_only_an_integer_near_a_tie_may_be_off_by_one():
    op = opreg.load("group_quant")
    scope = {}
    exec(written_out(op, [op.variant("bfloat16")], UNTILED).source, scope)
    with_ties = [case for case in scope["CASES"].values() if any(each.ties for each in case.outputs.values())]
    assert with_ties
    for case in with_ties:
        name, output = next((name, each) for name, each in case.outputs.items() if each.ties)
        _, lower, upper = scope["expected"](case)[name]
        ties = np.cumsum([int(gap) for gap in output.ties.split()])
        assert np.array_equal((lower != upper).ravel().nonzero()[0], ties)
