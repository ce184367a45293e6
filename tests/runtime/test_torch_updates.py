"""The PyTorch binding of ops that update an input in place, or that choose among words."""

from types import SimpleNamespace

import pytest

from opreg.op import loads

torch = pytest.importorskip("torch")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

STORE = """name: store
inputs: {cache: "float32[S, D]", slots: "int64[N]", key: "float32[N, D]"}
outputs: {new: {updates: cache}}
semantics: new = scatter(cache, S, slots, key, where=slots >= 0)
"""
STEP = """name: step
inputs: {x: "float32[N]", state: "float32[N]"}
outputs: {y: float32, new: {updates: state}}
semantics: y = x * state; new = state + x
"""
TOTAL = """name: total
inputs: {x: "float32[N]"}
attrs: {reduction: {choices: [mean, sum], default: mean}}
outputs: {y: "float32[]"}
semantics: y = sum(x, N) if reduction == "sum" else mean(x, N)
"""
PUBLIC = torch.ops.opreg_updates
SLOTS = torch.tensor([2, -1])


@pytest.fixture(scope="module")
def ops(torch_function):
    specs = {"store": STORE, "step": STEP, "total": TOTAL}
    return SimpleNamespace(**{name: torch_function(loads(specs[name]), "opreg_updates") for name in specs})


def numbers(*shape):
    return torch.arange(1.0, 1 + torch.Size(shape).numel()).reshape(shape)


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True, **options)


ROUTES = {
    "plain": lambda f, _: f,
    "compile": lambda f, _: compiled(f),
    "compile_dynamic": lambda f, _: compiled(f, dynamic=True),
    "make_fx": lambda f, examples: make_fx(f, tracing_mode="symbolic")(*examples),
    "vmap": lambda f, _: lambda *args: [y[0] for y in torch.vmap(f)(*(arg[None] for arg in args))],
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_updates_the_callers_memory(ops, route):
    def model(caches, key, state):
        slots = torch.tensor([2, -1])
        assert ops.store(view := caches[1], slots, key) is view
        PUBLIC.store(caches[0], slots, -key)
        y, new = ops.step(key[0], state)
        assert new is state
        return y, PUBLIC.step(key[1], state), ops.total(state, "sum"), PUBLIC.total(state)

    caches, key, state = torch.zeros(2, 3, 2), numbers(2, 2), torch.ones(2)
    results = ROUTES[route](model, (caches * 0, key * 0, state * 0))(caches, key, state)
    assert [result.tolist() for result in results] == [[1, 2], [6, 12], 12, 6]
    assert caches.tolist() == [[[0, 0], [0, 0], [-1, -2]], [[0, 0], [0, 0], [1, 2]]]
    assert state.tolist() == [5, 7]


def test_the_schemas_pass_opcheck(ops):
    assert "(Tensor(a0!) cache, Tensor slots, Tensor key) -> ()" in str(PUBLIC.store.default._schema)
    assert 'str reduction="mean"' in str(PUBLIC.total.default._schema)
    torch.library.opcheck(PUBLIC.store, (numbers(3, 2), SLOTS, numbers(2, 2)))
    torch.library.opcheck(PUBLIC.step, (numbers(2), numbers(2)))
    torch.library.opcheck(PUBLIC.total, (numbers(2), "sum"))


@pytest.mark.parametrize("form", ["function", "torch.ops"])
def test_autograd_learns_of_an_update(ops, form):
    store = ops.store if form == "function" else PUBLIC.store
    cache, weight = numbers(3, 2), torch.nn.Parameter(numbers(3, 2))
    loss = (cache * weight).sum()
    store(cache, SLOTS, numbers(2, 2))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()

    with pytest.raises(RuntimeError, match="leaf Variable"):
        store(weight, SLOTS, numbers(2, 2))
    assert weight.equal(numbers(3, 2))
    with torch.no_grad():
        store(weight, SLOTS, numbers(2, 2))
    assert weight[2].tolist() == [1, 2]

    for route in (lambda f: f, compiled):
        cache = numbers(3, 2)
        route(store)(cache, SLOTS, weight[:2])
        assert cache[2].tolist() == [1, 2]
        with pytest.raises(RuntimeError, match="store has no gradient"):
            cache.sum().backward()


REFUSED = {
    "new is cache itself": lambda ops, x: ops.store(x, SLOTS, numbers(2, 3), out=x.clone()),
    "overlaps key": lambda ops, x: ops.store(x, SLOTS, x[:2]),
    "must be a tensor": lambda ops, x: ops.step(x[0], 1.0),
    "share memory": lambda ops, x: ops.store(x[0].expand(3, 3), SLOTS, numbers(2, 3)),
    "neg view": lambda ops, x: ops.step(x[0], torch.complex(x[0], x[0]).conj().imag),
    "vmap must map": lambda ops, x: torch.vmap(lambda row: ops.step(row, x[0])[0])(x.clone()),
    "must be one of": lambda ops, x: ops.total(x[0], "max"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refused_call_changes_nothing(ops, cause):
    x = numbers(3, 3)
    for function in (lambda x: REFUSED[cause](ops, x), make_fx(lambda x: REFUSED[cause](ops, x))):
        with pytest.raises((TypeError, ValueError), match=cause):
            function(x)
    assert x.equal(numbers(3, 3))
