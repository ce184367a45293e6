"""The launcher on torch tensors. test_launcher.py gives this a process, which may become an interpreter."""

import math
import os
import sys

import pytest
import torch
from torch.autograd import forward_ad

import opreg
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.op import loads
from opreg.runtime.dispatch import View, bind
from opreg_triton import backend
from opreg_triton.loading import choose_device, function_of

DEVICE = torch.device(str(choose_device()))
OPS = ["add", "addcmul", "cast", "clamp", "masked_fill", "mul", "rope", "tril"]
OPS += ["add_rms_norm", "argmax", "layer_norm", "softmax", "sum", "var"]
OPS += ["mean", "prelu", "rms_norm"]
HEAD = "summary: s\ndtypes: {T: [float32]}\n"
SPECS = {
    "running_scale": """
inputs: {x: "T[..., H]", scale: "T[...]"}
outputs: {y: "T[..., H]", s: "T[...]"}
semantics: |
  s = 0.5 * scale + 0.5 * amax(abs(x), H)
  y = x / s
""",
    "bounded": """
inputs: {x: "T[..., H]", weight: "T[H]"}
outputs: {y: "T[..., H]"}
axes: {H: {max: 8192}}
semantics: y = (x - amax(x, H)) * weight
""",
    "swapped_pairs": """
inputs: {x: "T[N, (H, 2)]", weight: "T[(H, 2)]", shift: "T[N, H]"}
outputs: {y: "T[N, (H, 2)]"}
semantics: |
  even, odd = unbind(x * weight)
  y = stack(odd + shift, even)
""",
    "row_scales": """
inputs: {x: "T[B, N, V]", scale: "T[B, N]", shift: "T[N]"}
outputs: {y: "T[B, N, V]"}
semantics: y = x * (scale + 1) + shift * index(V)
""",
    "many_groups": """
inputs: {x: "T[A, B, C, D, E]", p: "T[A, C]", q: "T[B, E]"}
outputs: {y: "T[A, B, C, D, E]"}
semantics: y = x * p + q * index(D)
""",
    "awkward_names": """
inputs: {mask: "T[..., row]", tile: "T[row]"}
attrs: {n_rows: {type: int}, num_warps: {type: float}, mask_ptr: {type: float}}
outputs: {start: "T[..., row]"}
semantics: start = sum(mask, row) * n_rows + tile * num_warps + mask_ptr
""",
}

IS_CUDA = DEVICE.type == "cuda" and os.environ.get("OPREG_SCHEDULE") != "ascend"
on_a_gpu = pytest.mark.skipif(DEVICE.type != "cuda", reason="needs a GPU")


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    loaded = [*map(opreg.load, OPS), *(loads(f"name: {name}\n{HEAD}{text}") for name, text in SPECS.items())]
    write_files(folder, render(loaded, [backend]).files)
    return {op.name: function_of(folder / backend.folder, op.name) for op in loaded}


def work_of(function, *tensors, **attrs):
    operator = sys.modules[function.__module__].OPERATOR
    views = [View(str(t.dtype).removeprefix("torch."), tuple(t.shape), t.stride()) for t in tensors]
    machine = sys.modules[type(operator).__module__].machine_of(tensors[0].device)
    return operator.work(bind(operator.signature, views, attrs), machine)


def whole(*shape, dtype=torch.float32):
    """Small whole numbers, so that sums are exact in any order."""
    generator = torch.Generator(DEVICE.type).manual_seed(math.prod(shape))
    return torch.randint(-9, 10, shape, generator=generator, device=DEVICE, dtype=dtype)


def test_more_axes_than_a_kernel_has(ops):
    a, b = whole(2, 1, 3, 1, 2, 5), whole(1, 3, 1, 2, 1, 5)
    assert torch.equal(ops["add"](a, b), a + b)
    x = whole(3, 2, 3, 2, 3, 2, 3).transpose(0, 4)
    assert torch.equal(ops["tril"](x[::2, :, ::2]), x[::2, :, ::2].tril())


@pytest.mark.parametrize("dim", [(0, 2, 4), (1, 3), None])
def test_reduced_axes_that_do_not_collapse(ops, dim):
    x = whole(3, 4, 3, 4, 7)[:, ::2, :, ::2, ::2]
    assert torch.equal(ops["sum"](x, dim), x.sum(dim))
    torch.testing.assert_close(ops["var"](x, dim), x.var(dim))
    assert ops["argmax"](x) == x.argmax()


def test_a_row_that_programs_share(ops):
    x = whole(1, 70_001)
    x[0, 50_000] = x[0, 60_000] = 12
    assert ops["argmax"](x, -1).item() == 50_000
    assert ops["sum"](x.to(torch.int8)).item() == x.sum().item()
    torch.testing.assert_close(ops["softmax"](x), x.softmax(-1), rtol=1e-5, atol=0)


@pytest.mark.parametrize("length", [5, 20_001])
def test_the_lanes_past_a_row_s_end_never_win(ops, length):
    x = torch.full((8, length), -math.inf, device=DEVICE)
    x[1, -1], x[2, -2:], x[3, 2], x[3, -1] = -3, math.nan, math.inf, math.inf
    assert ops["argmax"](x, -1)[:4].tolist() == [0, length - 1, length - 2, 2]
    assert ops["softmax"](x)[1].nonzero().tolist() == [[length - 1]]


@pytest.mark.parametrize(("rows", "pairs", "step"), [(3, 5, 1), (2, 2500, 1), (70, 1, 1), (3, 5, 2)])
def test_interleaved_pairs(ops, rows, pairs, step):
    x, weight, shift = whole(rows, 2 * pairs * step)[:, ::step], whole(2 * pairs), whole(rows, pairs)
    expected = torch.stack((x[:, 1::2] * weight[1::2] + shift, x[:, ::2] * weight[::2]), -1).flatten(1)
    (launch,) = work_of(ops["swapped_pairs"], x, weight, shift).launches
    is_dense_on_ascend = step == 1 and pairs > 1 and DEVICE.type != "cuda" and launch.tiling.layout != ""
    assert launch.kernel.__name__.endswith("_paired") == is_dense_on_ascend
    assert torch.equal(ops["swapped_pairs"](x, weight, shift, out=x), expected)


@pytest.mark.parametrize("length", [5, 9001])
def test_cores_may_share_a_row_whose_own_values_they_load_once(ops, length):
    x, scale, shift = whole(2, 3, length), whole(2, 3), whole(3)
    (launch,) = work_of(ops["row_scales"], x, scale, shift).launches
    assert launch.kernel.__name__.endswith("_by_row") == (length > 5 and launch.tiling.layout != "")
    expected = x * (scale[..., None] + 1) + shift[:, None] * torch.arange(length, device=DEVICE)
    assert torch.equal(ops["row_scales"](x, scale, shift, out=x), expected)


def test_numbers_keep_the_dtype_of_the_tensor_that_they_stand_for(ops):
    one = torch.ones(1, dtype=torch.int64, device=DEVICE)
    assert ops["addcmul"](one, 2**20, 2**20, 1).item() == 2**40 + 1
    assert ops["mul"](one, 1).item() == 1
    assert ops["masked_fill"](one, one.bool(), 2**31 + 5).item() == 2**31 + 5
    assert ops["add"](-one.half(), 1.0004).item() == 0
    assert [math.copysign(1, ops["mul"](one.float(), zero).item()) for zero in (0.0, -0.0)] == [1, -1]


def test_an_integer_becomes_bfloat16_by_way_of_float32(ops):
    x = torch.tensor([2**24 + 2**16 + 1, -96_731_139], dtype=torch.int32, device=DEVICE)
    assert ops["cast"](x, torch.bfloat16).tolist() == [2**24, -96_468_992]


def test_in_place(ops):
    x, residual = whole(5, 20_000), whole(5, 20_000)
    expected = ops["add_rms_norm"](x, residual, whole(20_000))
    version = x._version
    ops["add_rms_norm"](x, residual, whole(20_000), out=(x, torch.empty_like(expected[1]), residual))
    assert torch.equal(x, expected[0]) and torch.equal(residual, expected[2])
    assert x._version > version


def test_a_rows_own_input_may_be_overwritten_while_cores_share_the_row(ops):
    x, scale = whole(2, 65_536), torch.tensor([7.0, 23.0], device=DEVICE)
    assert work_of(ops["running_scale"], x, scale).launches[0].tiling.program == "split"
    y, _ = ops["running_scale"](x, scale, out=(None, scale))
    assert scale.tolist() == [8, 16]
    assert torch.equal(y, x / scale[:, None])


@pytest.mark.parametrize("length", [5, 8192])
def test_a_bounded_row_needs_only_the_held_kernel(ops, length):
    module = sys.modules[ops["bounded"].__module__]
    assert [name for name in vars(module) if name.startswith("bounded_")] == ["bounded_held"]
    weight = whole(length)
    for x in (whole(3, length), whole(3, 2 * length)[:, ::2], whole(length, 3).T):
        expected = x - x.amax(-1, keepdim=True)
        assert torch.equal(ops["bounded"](x, 2), 2 * expected)
        assert torch.equal(ops["bounded"](x, weight, out=x), expected * weight)


def test_more_groups_than_a_kernel_has_axes(ops):
    x, p, q = whole(2, 3, 4, 5, 6), whole(2, 4), whole(3, 6)
    steps = torch.arange(5, device=DEVICE)[:, None]
    assert torch.equal(ops["many_groups"](x, p, q), x * p[:, None, :, None, None] + q[:, None, None] * steps)


def test_a_spec_may_use_the_kernels_own_names(ops):
    x, row = whole(3, 5), whole(5)
    assert torch.equal(ops["awkward_names"](x, row, 7, 2.0, 0.5), x.sum(-1, keepdim=True) * 7 + row * 2 + 0.5)


@pytest.mark.parametrize(
    ("name", "make", "attrs", "launches"),
    [
        ("rms_norm", lambda: (whole(9, 3, 4, 16)[:, 0], whole(16)), {}, 1),
        ("softmax", lambda: (whole(3, 6, 40),), {"dim": 1}, 1),
        ("mean", lambda: (whole(4, 3, 5, 6),), {"dim": (0, 2, 3)}, 1 if IS_CUDA else 2),
        ("prelu", lambda: (whole(4, 5, 6, 3).permute(0, 3, 1, 2), whole(3)), {}, 1),
        ("prelu", lambda: (whole(4, 3, 8, 8)[:, :, 1:-1, 1:-1], whole(3)), {}, 1),
        ("prelu", lambda: (whole(40, 71), whole(71)), {}, 1),
        ("add", lambda: (whole(2, 3, 4, 5).transpose(1, 2), whole(2, 4, 3, 5)), {}, 1),
        ("rope", lambda: (whole(2, 5, 3, 8).transpose(1, 2), whole(2, 1, 5, 8), whole(2, 1, 5, 8)), {}, 1),
    ],
)
def test_ordinary_views_need_no_loop_on_the_host(ops, name, make, attrs, launches):
    tensors = make()
    assert len(work_of(ops[name], *tensors, **attrs).launches) == launches
    dense = [tensor.contiguous() for tensor in tensors]
    torch.testing.assert_close(ops[name](*tensors, **attrs), ops[name](*dense, **attrs))


def test_the_ways_past_32_bits_on_small_tensors(ops, monkeypatch):
    package = ops["sum"].__module__.rpartition(".")[0]
    monkeypatch.setattr(sys.modules[f"{package}._launches"], "_REACH_OF_A_PIECE", 200)
    monkeypatch.setattr(sys.modules[f"{package}._arguments"], "INT32_REACH", 1)
    x = whole(7, 5, 19)
    assert torch.equal(ops["add"](x, x[0, 0]), x + x[0, 0])
    assert torch.equal(ops["tril"](x), x.tril())
    assert ops["argmax"](x[:, ::2]) == x[:, ::2].argmax()
    for dim in (0, 2, (0, 2)):
        assert torch.equal(ops["sum"](x, dim), x.sum(dim))


def test_a_repeated_call_reads_its_own_tensors(ops):
    memory = whole(3, 65)
    for x in (memory[0, :64], memory[1, :64], memory.flatten()[128:192]):  # the second is not aligned
        assert torch.equal(ops["add"](x, x), 2 * x)


def test_bad_calls_raise_before_any_launch(ops):
    x = whole(4, 4)
    with pytest.raises(ValueError, match="does not fit"):
        ops["add"](x, whole(3))
    with pytest.raises(TypeError, match="nothing is promoted"):
        ops["add"](x, x.half())
    with pytest.raises(ValueError, match="one device"):
        ops["add"](x, x.to("meta"))
    with pytest.raises(ValueError, match="overlaps"):
        ops["add"](x.T, 1, out=x)
    with pytest.raises(TypeError, match="out must hold tensors"):
        ops["add"](x, x, out=[[0]])


# Rows, their width and the gap between them.
VIEWS = [(3, 340, 2), (3, 11000, 0), (313, 6712, 0), (50, 144, 0), (50, 2, 0), (50, 16, 2)]
VIEWS += [(8739, 240, 0), (3085, 680, 0), (3641, 576, 4), (50, 264, 1), (122, 17200, 0), (303, 6944, 0)]


@on_a_gpu
@pytest.mark.parametrize(("rows", "width", "gap"), VIEWS)
def test_rows_of_any_width(ops, rows, width, gap):
    x, row = whole(rows, width + gap)[:, :width], whole(width)
    assert torch.equal(ops["add"](x, row), x + row)
    for dim in (None, 0, 1):
        assert torch.equal(ops["sum"](x, dim), x.sum(dim))
    assert ops["argmax"](x) == x.argmax()
    torch.testing.assert_close(ops["softmax"](x), x.softmax(-1))
    torch.testing.assert_close(
        ops["layer_norm"](x, row, row), torch.layer_norm(x, [width], row, row), atol=1e-4, rtol=1e-4
    )
    images = whole(3, 7, rows * width // 21 + gap + 1)[:, :, gap:]
    assert torch.equal(ops["sum"](images, (0, 2)), images.sum((0, 2)))
    torch.testing.assert_close(ops["var"](images, (0, 2)), images.var((0, 2)), atol=1e-4, rtol=1e-4)


CALLS = {
    "add": lambda: (whole(2, 3, 4).permute(2, 0, 1), whole(3)),
    "add_rms_norm": lambda: (whole(2, 8), whole(2, 8), whole(8)),
    "cast": lambda: (whole(5), torch.int8),
    "layer_norm": lambda: (whole(2, 8), None, whole(8)),
    "masked_fill": lambda: (whole(5), whole(5) > 0, -2.5),
    "rope": lambda: (whole(2, 3, 8), whole(3, 8), whole(3, 8)),
    "softmax": lambda: (whole(2, 8),),
    "sum": lambda: (whole(2, 3, 4), [0, 2], True),
}


@pytest.mark.parametrize("name", CALLS)
def test_opcheck(ops, name):
    op, args = getattr(torch.ops.opreg, name), CALLS[name]()
    assert set(torch.library.opcheck(op, args).values()) == {"SUCCESS"}
    torch.testing.assert_close(op(*args), ops[name](*args), rtol=0, atol=0)


def test_one_compiled_graph_serves_every_token_count(ops):
    def model(x, weight):
        y, _, total = ops["add_rms_norm"](x, x.relu(), weight)
        scores = torch.ops.opreg.softmax(ops["clamp"](y, max=0.5), dim=-1)
        return ops["sum"](ops["mul"](scores, total), 1) + 1

    compiled = torch.compile(
        model, fullgraph=True, dynamic=True, backend="aot_eager" if DEVICE.type == "cpu" else "inductor"
    )
    compiled(whole(3, 16), whole(16))
    with torch.compiler.set_stance("fail_on_recompile"):
        for tokens in (5, 40):
            assert torch.equal(compiled(whole(tokens, 16), whole(16)), model(whole(tokens, 16), whole(16)))


def test_a_gradient_is_pytorchs_or_an_error(ops):
    x, weight = whole(2, 8).requires_grad_(), whole(8).requires_grad_()
    expected = torch.autograd.grad(torch.rms_norm(x, [8], weight, 0.5).sum(), (x, weight))
    for rms_norm in (ops["rms_norm"], torch.ops.opreg.rms_norm):
        torch.testing.assert_close(torch.autograd.grad(rms_norm(x, weight, 0.5).sum(), (x, weight)), expected)
        with forward_ad.dual_level(), pytest.raises(RuntimeError, match="rms_norm has no gradient"):
            rms_norm(forward_ad.make_dual(x.detach(), x.detach()))
    with pytest.raises(RuntimeError, match="bounded has no gradient"):
        ops["bounded"](x, weight).sum().backward()
    with torch.no_grad():
        assert not ops["rms_norm"](x).requires_grad


@pytest.mark.parametrize("name", ["add", "rms_norm", "sum"])
def test_new_token_counts_seldom_need_planning(ops, name, monkeypatch):
    planned = []
    dispatch = sys.modules[ops[name].__module__].dispatch
    bind = dispatch.bind
    monkeypatch.setattr(dispatch, "bind", lambda *args: planned.append(args) or bind(*args))
    x, row = whole(60, 24), whole(24)
    calls = {
        "add": lambda on, x: on["add"](x, row),
        "rms_norm": lambda on, x: on["rms_norm"](x, row, 0.5),
        "sum": lambda on, x: on["sum"](x, 0),
    }
    stock = {
        "add": torch.add,
        "sum": torch.sum,
        "rms_norm": lambda x, w, eps: torch.rms_norm(x, [24], w, eps),
    }
    for tokens in range(20, 60):
        torch.testing.assert_close(calls[name](ops, x[:tokens]), calls[name](stock, x[:tokens]))
    assert 0 < len(planned) < 25


@on_a_gpu
def test_calls_can_be_captured_in_a_graph(ops):
    x = whole(8, 151_936)

    def calls():
        return ops["softmax"](x), ops["sum"](x), ops["clamp"](x, 0), ops["var"](x, 0), ops["layer_norm"](x)

    calls()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = calls()
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert all(map(torch.equal, captured, calls()))


@on_a_gpu
def test_results_are_the_same_each_time(ops):
    x = torch.randn(300, 151_936, device=DEVICE)
    for call in (lambda: ops["softmax"](x), lambda: ops["sum"](x), lambda: ops["var"](x, 0)):
        first = call()
        assert all(torch.equal(call(), first) for _ in range(30))
    torch.testing.assert_close(ops["softmax"](x), x.softmax(-1), rtol=1e-5, atol=0)


@on_a_gpu
def test_strided_and_broadcast_inputs_are_not_copied(ops):
    a, b = whole(2048, 4096)[:, ::2].T, whole(2048, 1).expand(2048, 2048)
    for call in (lambda: ops["add"](a, b), lambda: ops["softmax"](a), lambda: ops["sum"](a)):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        size = call().nbytes
        assert torch.cuda.max_memory_allocated() - before <= size + 2**16


@on_a_gpu
def test_tensors_past_32_bits(ops):
    x = whole(2**16 + 3, 2**15 + 1, dtype=torch.int8)
    assert torch.equal(ops["add"](x, x[0]), x + x[0])
    assert torch.equal(ops["mul"](x.T, x.T.contiguous()), (x * x).T)
    assert torch.equal(ops["tril"](x, -40_000), x.tril(-40_000))
    assert torch.equal(ops["argmax"](x, 1), x.argmax(1))
    for dim in (0, 1, None):
        assert torch.equal(ops["sum"](x, dim), x.sum(dim))
