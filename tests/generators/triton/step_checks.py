"""Ops with steps, on torch tensors. test_launcher.py runs these beside the launcher's checks."""

import importlib
import sys
from dataclasses import replace

import pytest
import torch

from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.op import loads
from opreg.runtime.dispatch import View, bind
from opreg.testing.sketch import Sketch
from opreg_triton import backend, testing
from opreg_triton.loading import choose_device, function_of

DEVICE = torch.device(str(choose_device()))
SPECS = {
    "centred_and_totals": """
inputs: {x: "float32[N, H]"}
outputs: {y: "float32[N, H]", totals: "float32[H]"}
semantics: |
  y = x - sum(x, H)
  totals = sum(x, N)
""",
    "lookup": """
inputs: {table: "int8[V, D]", ids: "int32[N]"}
outputs: {y: "int8[N, D]"}
semantics: y = table[ids]
""",
    "put": """
inputs: {cache: "int8[S, D]", slots: "int64[N]", key: "int8[N, D]"}
outputs: {new: {updates: cache}}
semantics: new = scatter(cache, S, slots, key, where=slots >= 0)
""",
    "accumulate": """
inputs: {base: "float32[S, D]", ids: "int64[N]", x: "float32[N, D]"}
outputs: {y: float32}
semantics: y = scatter_add(base, S, ids, x)
""",
    "two_heads": """
inputs: {q: "float32[N, Hq, R + Rest]", k: "float32[N, Hk, R + Rest]", scale: "float32[R]"}
outputs: {new_q: "float32[N, Hq, R + Rest]", new_k: "float32[N, Hk, R + Rest]"}
semantics: |
  q_first, q_rest = split(q)
  k_first, k_rest = split(k)
  new_q = cat(q_first * scale, q_rest)
  new_k = cat(k_first * scale, k_rest)
""",
    "scaled_heads": """
inputs: {q: "float32[N, Hq, R]", k: "float32[N, Hk, R]", ids: "int32[N]", table: "float32[P, R]"}
outputs: {new_q: "float32[N, Hq, R]", new_k: "float32[N, Hk, R]"}
semantics: |
  new_q = q * table[ids] + sum(q, R)
  new_k = k + sum(k * table[ids], R)
""",
    "weighted_heads": """
inputs: {q: "float32[N, Hq, R]", k: "float32[N, Hk, R]", row: "float32[N, R]"}
outputs: {new_q: "float32[N, Hq, R]", new_k: "float32[N, Hk, R]"}
semantics: |
  new_q = q * row + sum(q, R)
  new_k = k + sum(k * row, R)
""",
    "choose": """
inputs: {x: "float32[N, E]"}
attrs: {k: int}
outputs: {weights: "float32[N, k]"}
semantics: |
  best, _ = topk(x, E, k)
  weights = softmax(best, k)
""",
    "exchange_state": """
inputs: {state: "float32[S, W]", slots: {type: "int32[B]", range: [0, S], unique: true}, x: "float32[B, W]"}
outputs: {new: {updates: state}, y: "float32[B]"}
semantics: |
  y = sum(state[slots], W)
  new = scatter(state, S, slots, x)
""",
    "two_totals": """
inputs: {x: "float32[A, ...]"}
outputs: {each: "float32[A]", rest: "float32[...]"}
semantics: |
  each = sum(x, ...)
  rest = sum(x, A)
""",
    "counted": """
inputs: {x: "float32[N, H]", count: "int32[]"}
outputs: {y: "float32[N, H]"}
semantics: y = where(index(N) < count, x - amax(x, H), 0)
""",
    "steady_norm": """
batch_invariant: true
inputs: {x: "float32[N, H]"}
outputs: {y: "float32[N, H]"}
semantics: y = x / sum(x * x, H)
""",
    "steady_steps": """
batch_invariant: true
inputs: {x: "float32[N, H]"}
outputs: {y: "float32[N, H]", total: "float32[N]"}
semantics: |
  y = cumsum(x, H)
  total = sum(x * x, H)
""",
    "product_and_totals": """
inputs: {x: "float32[..., K]", g: "float32[..., N]"}
outputs: {product: "float32[N, K]", totals: "float32[...]"}
semantics: |
  product = dot(g, x, ...)
  totals = sum(x, K)
""",
    "squashed_attention": """
axes: {D: {max: 64}}
inputs: {q: "float32[Q, D]", k: "float32[K, D]", v: "float32[K, E]"}
outputs: {y: "float32[Q, E]"}
semantics: y = dot(softmax(dot(tanh(q), k, D), K), v, K)
""",
    "by_group": """
inputs: {x: "float32[M, K]", weight: "float32[G, K, N]", group: "int32[M]"}
outputs: {y: "float32[M, N]"}
semantics: y = dot(where(group == index(G), x, 0), weight, (G, K))
""",
    "turned_pairs": """
inputs: {x: "float32[..., (H, 2)]"}
outputs: {y: "float32[..., (H, 2)]"}
semantics: |
  even, odd = unbind(x)
  y = stack(-odd, even)
""",
    "optional_scale": """
inputs: {x: "float32[N, H]"}
attrs: {scale: {type: float, default: null}}
outputs: {y: "float32[N, H]"}
semantics: y = x * (size(H) if scale is None else scale)
backward: [x]
""",
    "compare": """
inputs: {a: int64, b: int64}
outputs: {below: bool, at_most: bool, same: bool}
semantics: |
  below = a < b
  at_most = a <= b
  same = a == b
""",
    "either": """
dtypes: {T: [bool, int32, int64, float32]}
inputs: {a: T, b: T}
attrs: {first: bool}
outputs: {y: T}
semantics: y = where(first, a, b)
""",
}
SPECS["share_state"] = SPECS["exchange_state"].replace("unique: true", "unique: false")
SPECS["pad_state"] = SPECS["exchange_state"].replace("[slots]", "[slot]").replace("S, slots", "S, slot")
SPECS["pad_state"] = SPECS["pad_state"].replace(
    "  y = sum", "  slot = where(slots >= 0, slots, 0)\n  y = sum"
)

on_a_gpu = pytest.mark.skipif(DEVICE.type != "cuda", reason="needs a GPU")


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    loaded = [loads(f"name: {name}\nsummary: s{text}") for name, text in SPECS.items()]
    write_files(folder, render(loaded, [backend]).files)
    return {op.name: function_of(folder / backend.folder, op.name) for op in loaded}


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(DEVICE)


def integers(values, dtype=torch.int64):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def launches_of(function, *args):
    """The number of them in one call, and its result."""
    module = sys.modules[f"{sys.modules[function.__module__].__package__}._launcher"]
    counts, run = [], module.Launcher.__call__

    def counting(self, tensors):
        counts.append(len(self.launches))
        run(self, tensors)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module.Launcher, "__call__", counting)
        result = function(*args)
    return sum(counts), result


def test_a_subscript_reaches_past_32_bits(ops):
    table = torch.empty(2**21 + 2, 1024, dtype=torch.int8, device=DEVICE)  # few of its pages are touched
    key, last = (normal(2, 1024) * 40).to(torch.int8), len(table) - 1
    ops["put"](table, integers([last, 1]), key)
    assert torch.equal(table[[last, 1]], key)
    assert torch.equal(ops["lookup"](table, integers([last, 1], torch.int32)), key)


@pytest.mark.parametrize("rest", [0, 3])
def test_steps_that_share_nothing_are_one_launch(ops, rest):
    q, k, scale = normal(7, 5, 8 + rest), normal(7, 2, 8 + rest), normal(8)
    count, results = launches_of(ops["two_heads"], q, k, scale)
    factor = torch.cat((scale, scale.new_ones(rest)))
    assert count == 1 and all(map(torch.equal, results, (q * factor, k * factor)))


@pytest.mark.parametrize(("tokens", "q_heads", "k_heads"), [(10, 70, 1), (1, 300, 3)])
def test_steps_load_a_token_s_values_once_unless_cores_would_idle(ops, tokens, q_heads, k_heads):
    q, k, table = normal(tokens, q_heads, 24), normal(tokens, k_heads, 24), normal(4, 24)
    ids = integers([3, 0, 1, 1, 2] * 2, torch.int32)[:tokens]
    operator = sys.modules[ops["scaled_heads"].__module__].OPERATOR
    machine = sys.modules[type(operator).__module__].machine_of(DEVICE)
    views = [View(str(t.dtype).removeprefix("torch."), t.shape, t.stride()) for t in (q, k, ids, table)]
    (launch,) = operator.work(bind(operator.signature, views, {}), machine).launches
    if DEVICE.type == "cpu":
        assert launch.kernel.__name__.endswith("_joint") == (machine.arch != "cuda" and tokens > 1)
    row = table[ids, None]
    expected = q * row + q.sum(-1, keepdim=True), k + (k * row).sum(-1, keepdim=True)
    torch.testing.assert_close(ops["scaled_heads"](q, k, ids, table), expected)


@pytest.mark.parametrize(("q_heads", "k_heads"), [(5, 1), (1, 3), (1, 1)])
def test_steps_load_once_what_they_read_of_a_token_without_a_subscript(ops, q_heads, k_heads):
    q, k, row = normal(203, q_heads, 24), normal(203, k_heads, 24), normal(203, 24)
    operator = sys.modules[ops["weighted_heads"].__module__].OPERATOR
    machine = sys.modules[type(operator).__module__].machine_of(DEVICE)
    views = [View("float32", each.shape, each.stride()) for each in (q, k, row)]
    (launch,) = operator.work(bind(operator.signature, views, {}), machine).launches
    if DEVICE.type == "cpu" and machine.arch != "cuda":
        assert launch.kernel.__name__.endswith("_joint")
        assert (launch.args[launch.kernel.arg_names.index("BLOCK_N")] > 1) == (q_heads == k_heads)
    expected = q * row[:, None] + q.sum(-1, keepdim=True), k + (k * row[:, None]).sum(-1, keepdim=True)
    torch.testing.assert_close(ops["weighted_heads"](q, k, row), expected)


@pytest.mark.parametrize("rows", [1, 67])
def test_a_step_reads_what_its_own_program_wrote(ops, rows):
    x = normal(rows, 40)
    count, weights = launches_of(ops["choose"], x, 3)
    assert count == 1
    torch.testing.assert_close(weights, x.topk(3).values.softmax(1))


@pytest.mark.parametrize(("name", "launches"), [("exchange_state", 1), ("share_state", 2), ("pad_state", 2)])
def test_an_update_waits_for_all_readers_unless_its_slots_are_unique(ops, name, launches):
    state, slots, x = normal(9, 4), integers([8, 0, 3], torch.int32), normal(3, 4)
    expected = state[slots].sum(1)
    count, (_, y) = launches_of(ops[name], state, slots, x)
    assert count == launches and torch.equal(state[slots], x)
    torch.testing.assert_close(y, expected)


def test_a_step_holds_a_row_past_its_tile_rather_than_read_it_again(ops):
    x = normal(3, 3000).round()
    operator = sys.modules[ops["centred_and_totals"].__module__].OPERATOR
    machine = sys.modules[type(operator).__module__].Machine("npu", "a2a3", 40)
    plan = bind(operator.signature, [View("float32", x.shape, x.stride())], {})
    assert operator.calls(plan, machine)[0].tiling.layout == "whole"
    y, totals = ops["centred_and_totals"](x)
    assert torch.equal(y, x - x.sum(1, keepdim=True)) and torch.equal(totals, x.sum(0))


def test_more_runs_than_a_kernel_has_axes_are_reduced_and_kept(ops):
    x = (normal(3, 5, 4, 7, 6) * 4).round()[:, ::2, ::3, ::2, ::4]
    each, rest = ops["two_totals"](x)
    assert torch.equal(each, x.sum((1, 2, 3, 4))) and torch.equal(rest, x.sum(0))


@pytest.mark.skipif(DEVICE.type != "cpu", reason="counts in the interpreter")
def test_rows_past_a_count_are_not_read(ops, monkeypatch):
    from triton.runtime.interpreter import interpreter_builder as builder

    load, read = builder.create_masked_load, []
    monkeypatch.setattr(builder, "create_masked_load", lambda *a: read.append(a[1].data.sum()) or load(*a))
    x = normal(64, 1024)
    y = ops["counted"](x, integers(3, torch.int32))
    assert torch.equal(y[:3], x[:3] - x[:3].amax(1, keepdim=True)) and not y[3:].any()
    assert 3 * 1024 <= sum(read) <= 9 * 1024


@pytest.mark.parametrize("name", ["steady_norm", "steady_steps"])
@pytest.mark.parametrize("length", [77, 4096, 20001])
def test_a_batch_invariant_row_has_the_same_bits_alone(ops, name, length):
    x = normal(600 if DEVICE.type == "cuda" else 6, length)

    def results(rows):
        found = ops[name](rows)
        return found if isinstance(found, tuple) else (found,)

    together = results(x)
    for rows in (slice(0, 1), slice(3, 4), slice(1, 3)):
        assert all(
            torch.equal(alone, whole[rows]) for alone, whole in zip(results(x[rows]), together, strict=True)
        )


@on_a_gpu
def test_a_deterministic_sum_adds_in_order(ops):
    base, x = normal(3, 70), normal(2000, 70)
    ids = torch.arange(len(x), device=DEVICE) % 3
    expected = base.cpu().index_add(0, ids.cpu(), x.cpu())
    torch.testing.assert_close(ops["accumulate"](base, ids, x).cpu(), expected, atol=1e-3, rtol=0)
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.equal(ops["accumulate"](base, ids, x).cpu(), expected)
    finally:
        torch.use_deterministic_algorithms(False)


@on_a_gpu
def test_steps_and_their_temporaries_are_captured_in_a_graph(ops):
    x, graph = normal(67, 40), torch.cuda.CUDAGraph()
    ops["choose"](x, 3), ops["two_totals"](x)
    with torch.cuda.graph(graph):
        weights, (each, _) = ops["choose"](x, 3), ops["two_totals"](x)
    x.neg_()
    graph.replay()
    torch.testing.assert_close((weights, each), (x.topk(3).values.softmax(1), x.sum(1)))


def test_int64_compares_exactly_at_every_bit(ops):
    near = [sign * 2**bit + step for bit in range(63) for sign in (1, -1) for step in (-1, 0, 1)]
    values = integers([*near, -(2**63), 1 - 2**63, 2**63 - 2, 2**63 - 1])
    a, b = (each.contiguous() for each in torch.meshgrid(values, values, indexing="ij"))
    assert all(map(torch.equal, ops["compare"](a, b), (a < b, a <= b, a == b)))


@pytest.mark.parametrize(
    "values",
    [[True, False, False], [-(2**63), 2**63 - 1, -1], [float("nan"), -0.0, -float("inf"), 1e-45]],
)
def test_a_flag_chooses_between_tiles_bit_for_bit(ops, values):
    a = torch.tensor(values, device=DEVICE)
    b = a.roll(1)
    for first, chosen in ((True, a), (False, b)):
        assert torch.equal(ops["either"](a, b, first=first).view(torch.uint8), chosen.view(torch.uint8))


def test_atomic_sums_keep_subnormals_and_the_sign_of_zero(ops):
    global atomics, tl  # a kernel finds its names there, and Triton is imported once the device is chosen
    triton, tl = importlib.import_module("triton"), importlib.import_module("triton.language")
    atomics = importlib.import_module(f"{ops['lookup'].__module__.rpartition('.')[0]}._atomics")

    @triton.jit
    def scatter(sums, positions, terms):
        lanes = tl.arange(0, 16)
        atomics.add(sums + tl.load(positions + lanes), tl.load(terms + lanes), lanes < 15)

    tiny = 2.0**-149
    sums = torch.tensor([tiny, 3 * tiny, -0.0, -0.0, 1.0, 0.0], device=DEVICE)
    positions = torch.tensor([0, 0, 0, 0, 0, 1, 1, 2, 3, 4, 4, 4, 5, 5, 5, 5], device=DEVICE)
    terms = [tiny] * 5 + [0.0, -0.0, 0.0, -0.0, tiny, 2.0, 4.0, 2.0**-101, 2.0**-101, -tiny, 9.0]
    scatter[(1,)](sums, positions, torch.tensor(terms, device=DEVICE))
    expected = torch.tensor([6 * tiny, 3 * tiny, 0.0, -0.0, 7.0, 2.0**-100])
    assert torch.equal(sums.cpu().view(torch.int32), expected.view(torch.int32))


def test_every_step_runs_where_a_product_needs_dense_copies(ops):
    x, g = (normal(3, 4, 5, 6, width)[:2, :3, :4, :5] for width in (16, 8))
    product, totals = ops["product_and_totals"](x, g)
    torch.testing.assert_close(product, g.flatten(0, 3).T @ x.flatten(0, 3), atol=1e-4, rtol=0)
    torch.testing.assert_close(totals, x.sum(-1))


def test_on_ascend_a_computed_operand_with_gaps_is_copied_and_nothing_else(ops):
    q, k, v = normal(20, 128)[:, ::2], normal(30, 65)[:, :64], normal(30, 16)
    expected = torch.softmax(torch.tanh(q) @ k.T, 1) @ v
    torch.testing.assert_close(ops["squashed_attention"](q, k, v), expected, atol=1e-4, rtol=0)

    module = sys.modules[ops["squashed_attention"].__module__]
    machine = importlib.import_module(f"{module.__package__}._machine").Machine("npu", "a2a3", 40)
    views = [module.dispatch.View("float32", x.shape, x.stride()) for x in (q, k, v)]
    plan = module.dispatch.bind(module.OPERATOR.signature, views, {})
    launched = module.OPERATOR.launched_plan(plan, machine).tensors
    assert (launched["q"].strides, launched["k"].strides) == ((64, 1), (65, 1))


@pytest.mark.parametrize(
    ("field", "state", "width"), [("halved", {("", 0): (32, 32)}, 97), ("apart", {""}, 99)]
)
def test_after_an_overflow_a_case_may_take_another_program(ops, monkeypatch, request, field, state, width):
    function, op = ops["centred_and_totals"], loads(f"name: both{SPECS['centred_and_totals']}")
    case = replace(Sketch((3, width)).fit(op, op.variants[0]), program="planned")
    with pytest.raises(AssertionError, match="the planned program was to run"):
        testing.check(case, function, request)
    monkeypatch.setattr(sys.modules[function.__module__].OPERATOR, field, state)
    testing.check(replace(case, shapes={"x": (4, width)}), function, request)
    assert request.node.user_properties[-1][1].endswith("after an overflow")


def test_gradients_follow_an_attribute_that_is_none(ops):
    x = normal(3, 4).requires_grad_()
    for function in (ops["optional_scale"], torch.ops.opreg.optional_scale):
        for scale, slope in ((None, 4), (0.5, 0.5)):
            assert torch.autograd.grad(function(x, scale).sum(), x)[0].unique().tolist() == [slope]


@pytest.mark.skipif(DEVICE.type != "cpu", reason="only the interpreter stands in for the 950")
def test_kernels_give_the_same_as_they_are_spelt_for_the_950(ops, monkeypatch):
    operators = sys.modules[f"{sys.modules[ops['by_group'].__module__].__package__}._operator"]
    machine = operators.machine_of(DEVICE)._replace(arch="a5")
    monkeypatch.setattr(operators, "machine_of", lambda device: machine)
    spelt, launcher_of = [], operators.launcher_of

    def noting(plan, work, *others):
        first = work.launches[0]
        spelt.append(first.args[first.kernel.arg_names.index("ON_950")])
        return launcher_of(plan, work, *others)

    monkeypatch.setattr(operators, "launcher_of", noting)
    x, weight, group = normal(70, 40).round(), normal(4, 40, 24).round(), integers([0] * 66 + [2] * 4)
    weight[1] = weight[3] = torch.nan  # no row has these, so their trips must not be taken
    assert torch.equal(ops["by_group"](x, weight, group.int()), torch.einsum("mk,mkn->mn", x, weight[group]))
    x = normal(9, 20)[:, :12]
    assert torch.equal(ops["turned_pairs"](x), torch.stack((-x[:, 1::2], x[:, ::2]), -1).flatten(1))
    assert spelt == [True, True]
