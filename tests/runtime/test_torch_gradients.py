"""Generated functions under autograd. The kernels are the NumPy goldens of the derived ops."""

from types import SimpleNamespace

import pytest

from opreg.op import loads

torch = pytest.importorskip("torch")

from torch.utils.checkpoint import checkpoint  # noqa: E402

HALVES = "dtypes: {T: [bfloat16, float32]}\n"
SPECS = {
    "norm": """inputs: {x: "T[..., H]", weight: {type: "T[H]", default: 1}}
attrs: {eps: {type: float, default: 1e-3}}
outputs: {y: "T[..., H]", peak: "int64[...]", size: "float32[...]"}
semantics: size = mean(x * x, H); y = x * rsqrt(size + eps) * weight; peak = argmax(x, H)
backward: [x, weight]
""",
    "gate": """inputs: {a: T, b: T, c: T}
outputs: {y: T}
semantics: y = tanh(a) * b + c
backward: [a, c]
""",
    "loss": """inputs: {logits: "T[N, V]", target: {type: "int64[N]", range: [0, V]}}
attrs: {reduction: {choices: [mean, sum], default: mean}}
outputs: {y: "float32[]"}
semantics: |
  each = logsumexp(logits, V) - gather(logits, V, target)
  y = sum(each, N) if reduction == "sum" else mean(each, N)
backward: [logits]
""",
    "project": """inputs: {x: "T[M, K]", weight: "T[N, K]"}
outputs: {y: "T[M, N]"}
semantics: y = dot(x, weight, K)
""",
}
PUBLIC = torch.ops.opreg_gradients
STOCK = SimpleNamespace(
    norm=lambda x, weight: (torch.rms_norm(x, x.shape[-1:], weight, 1e-3), None, x.square().mean(-1)),
    gate=lambda a, b, c: a.tanh() * b + c,
    loss=lambda logits, target: torch.nn.functional.cross_entropy(logits, target),
)


@pytest.fixture(scope="module")
def ops(torch_function):
    loaded = {name: loads(f"name: {name}\n{HALVES}{text}") for name, text in SPECS.items()}
    return SimpleNamespace(**{name: torch_function(op, "opreg_gradients") for name, op in loaded.items()})


def leaves(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).requires_grad_() for shape in shapes]


def model(ops, x, weight, bias):
    y, _, size = ops.norm(x, weight)
    logits = ops.gate(y.T, 2.0 * torch.ones(1), bias).T  # so that an incoming gradient is transposed
    return ops.loss(logits, x.detach().argmax(-1)) + size.sum()  # and another is expanded


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True, **options)


def checkpointed(function, use_reentrant=False):
    return lambda *args: checkpoint(function, *args, use_reentrant=use_reentrant)


ROUTES = {
    "plain": lambda f: f,
    "compile": compiled,
    "checkpoint": checkpointed,
    "reentrant_checkpoint": lambda f: checkpointed(f, use_reentrant=True),
}


def results_of(function, rows=3):
    inputs = leaves((rows, 5), (5,), (5, 1))
    loss = function(*inputs)
    loss.backward()
    return [loss, *(x.grad for x in inputs)]


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_pytorchs_gradients(ops, route):
    got = results_of(ROUTES[route](lambda *inputs: model(ops, *inputs)))
    torch.testing.assert_close(got, results_of(lambda *inputs: model(STOCK, *inputs)))


def test_one_compiled_graph_trains_on_any_batch(ops):
    function = compiled(checkpointed(lambda *inputs: model(ops, *inputs)), dynamic=True)
    results_of(function)
    with torch.compiler.set_stance("fail_on_recompile"):
        got = results_of(function, rows=7)
    torch.testing.assert_close(got, results_of(lambda *inputs: model(STOCK, *inputs), rows=7))


def test_the_torch_ops_form_passes_opcheck(ops):
    torch.library.opcheck(PUBLIC.norm, leaves((3, 5), (5,)))
    torch.library.opcheck(PUBLIC.loss, (*leaves((3, 5)), torch.tensor([4, 0, 0]), "sum"))


def test_only_what_is_needed_is_saved_and_computed(ops, torch_function):
    a, b, c = leaves((4,), (4,), (4,))
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        y = ops.gate(a.detach(), b.detach(), c)
    torch_function.ran.clear()
    assert torch.autograd.grad(y, c, b)[0].equal(b)
    assert (saved, torch_function.ran) == ([], [])

    x, weight = leaves((3, 5), (5,))
    y, _, _ = ops.norm(x, weight.detach())
    torch_function.ran.clear()
    y.sum().backward()
    assert torch_function.ran == ["norm_backward_x"]


def test_only_what_a_backward_asks_for_is_computed(ops, torch_function):
    x, weight = leaves((3, 5), (5,))
    y, _, _ = ops.norm(x, 2 * weight)
    expected = torch.autograd.grad(STOCK.norm(x, 2 * weight)[0].sum(), [x, weight])
    torch_function.ran.clear()
    (grad_x,) = torch.autograd.grad(y, x, torch.ones_like(y), retain_graph=True)
    y.sum().backward(inputs=[weight])
    assert torch_function.ran == ["norm_backward_x", "norm_backward_weight"]
    torch.testing.assert_close((grad_x, weight.grad), expected)


def test_a_gradient_that_does_not_exist_is_named(ops):
    a, b = leaves((4, 4), (4, 4))
    with pytest.raises(RuntimeError, match="gate has no gradient for b"):
        ops.gate(a, b, 1).sum().backward()
    with pytest.raises(RuntimeError, match=r"Add `backward: \[x, weight\]` to its spec"):
        ops.project(a, b).sum().backward()
    with pytest.raises(RuntimeError, match=r"in forward mode or under torch\.func"):
        torch.func.grad(lambda a: ops.gate(a, 1, 1).sum())(a)


def test_a_second_derivative_raises(ops):
    (x,) = leaves((3, 5))
    (gradient,) = torch.autograd.grad(ops.norm(x)[0].sum() + x.square().sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="norm has no second derivative"):
        torch.autograd.grad(gradient.sum(), x)


@pytest.mark.parametrize("route", ["plain", "compile", "torch.ops"])
def test_autocast_halves_a_dot_and_widens_a_mixture(ops, route):
    chosen = PUBLIC if route == "torch.ops" else ops

    def mixed(x, weight):
        with torch.autocast("cpu", torch.bfloat16):
            half = chosen.project(x.detach(), x.detach())
            return half, chosen.norm(half)[0], chosen.norm(half, weight)[0]

    x, weight = leaves((3, 5), (3,))
    half, kept, widened = (compiled(mixed) if route == "compile" else mixed)(x, weight)
    assert (half.dtype, kept.dtype, widened.dtype) == (torch.bfloat16, torch.bfloat16, torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        widened.sum().backward()
    torch.testing.assert_close(weight.grad, STOCK.norm(half.float(), None)[0].sum(0))
