"""The PyTorch binding, over kernels that are a line of NumPy: any backend's would be called the same way."""

import itertools
import math
from contextlib import contextmanager
from fractions import Fraction
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import opreg
from opreg.emit import spec_digest

torch = pytest.importorskip("torch")

from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.overrides import TorchFunctionMode  # noqa: E402
from torch.testing._internal.two_tensor import TwoTensor  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

from opreg.runtime import torch_op  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")

FORMULAS = {
    "add": lambda a, b, axis: [a + b],
    "cast": lambda x, dtype: [x],
    "masked_fill": lambda x, mask, value: [np.where(mask, value, x)],
    "sum": lambda x, dim, keepdim: [x.sum(dim, keepdims=keepdim)],
    "dynamic_quant": lambda x, smooth: [x * smooth, x.max(-1)],
}


def memory_of(tensor):
    """What a kernel sees: the bytes at the tensor's address, whatever PyTorch makes of them."""
    dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
    interface = {
        "data": (tensor.data_ptr(), False),
        "shape": tuple(tensor.shape),
        "strides": tuple(stride * dtype.itemsize for stride in tensor.stride()),
        "typestr": dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def function_of(name):
    op = opreg.load(name)
    signature, count = op.signature, len(op.signature.inputs)

    def prepare(plan, device):
        def launch(tensors):
            named = zip(plan.tensors, tensors, strict=True)
            values = [plan.constants[n] if n in plan.constants else memory_of(t) for n, t in named]
            results = FORMULAS[name](*values[:count], *(plan.scalars[a.name] for a in signature.attrs))
            for output, result in zip(values[count:], results, strict=True):
                output[...] = result

        return launch

    call = torch_op.TorchOp(signature, spec_digest(op), prepare)
    defaults = [*[None] * count, *(attribute.default for attribute in signature.attrs)]

    def function(*args, out=None):
        args = [*args, *defaults[len(args) :]]
        return call(args[:count], args[count:], out)

    return function


@pytest.fixture(scope="module")
def ops():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch_op.function, "NAMESPACE", "opreg_tests")
        return SimpleNamespace(**{name: function_of(name) for name in FORMULAS})


def numbers(*shape, start=1):
    return torch.arange(start, start + math.prod(shape), dtype=torch.float32).reshape(shape)


def same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, **{"backend": "aot_eager", "fullgraph": True} | options)


class Dispatches(TorchDispatchMode):
    seen = ""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen += str(func)
        return func(*args, **kwargs or {})


class Functions(TorchFunctionMode):
    seen = ""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.seen += str(func)
        return func(*args, **kwargs or {})


def under(mode):
    def route(function, _):
        def call(*args):
            with mode() as watcher:
                result = function(*args)
            assert "opreg_tests.add" in watcher.seen
            return result

        return call

    return route


def through_vmap(function, _):
    def call(*args):
        return [result[0] for result in torch.vmap(function)(*(arg[None] for arg in args))]

    return call


ROUTES = {
    "plain": lambda f, _: f,
    "compile": lambda f, _: compiled(f),
    "compile_dynamic": lambda f, _: compiled(f, dynamic=True),
    "make_fx_real": lambda f, examples: make_fx(f)(*examples),
    "make_fx_fake": lambda f, examples: make_fx(f, tracing_mode="fake")(*examples),
    "make_fx_symbolic": lambda f, examples: make_fx(f, tracing_mode="symbolic")(*examples),
    "make_fx_pre_dispatch": lambda f, examples: make_fx(f, pre_dispatch=True)(*examples),
    "functionalize": lambda f, _: torch.func.functionalize(f),
    "jit_trace": lambda f, examples: torch.jit.trace(f, examples, check_trace=False),
    "vmap": through_vmap,
    "dispatch_mode": under(Dispatches),
    "function_mode": under(Functions),
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_the_values_and_fills_out(ops, route):
    def model(x, buffer, peak):
        left, right = buffer[:, :3], buffer[:, 3:]
        ops.add(left, x, out=right)
        ops.add(left, 0.5, out=left)
        q, _ = ops.dynamic_quant(x, out=(None, peak))
        return ops.sum(right, 0), q, ops.cast(x, torch.int16)

    x, buffer, peak = numbers(2, 3), numbers(2, 6, start=10), torch.zeros(2)
    left = buffer[:, :3].clone()
    results = ROUTES[route](model, (x * 0, buffer * 0, peak * 0))(x, buffer, peak)
    same(tuple(results), ((left + x).sum(0), x.to(torch.int8), x.to(torch.int16)))
    same(buffer, torch.cat([left + 0.5, left + x], 1))
    same(peak, x.amax(-1))


def test_a_plain_call_stays_out_of_the_dispatcher(ops):
    x = numbers(3)
    with torch.profiler.profile() as profile, torch.no_grad():
        ops.add(x, torch.nn.Parameter(x), out=x)
        with torch.device("cpu"):
            ops.add(x, 1)
    names = {event.name for event in profile.events()}
    assert "aten::empty_strided" in names and not any("opreg" in name for name in names)


def test_a_repeated_call_is_told_from_each_that_is_nearly_the_same(ops):
    class Tagged(torch.Tensor):
        pass

    x, y = numbers(4, 4), numbers(4, 4, start=20)
    freed = x.clone()
    freed.untyped_storage().resize_(0)
    for add in (ops.add, torch.ops.opreg_tests.add):
        pairs = [
            (x, y),
            (x, x),
            (x.T, y),
            (x.int(), y.int()),
            (x.view(2, 8), y.view(2, 8)),
            (x._neg_view(), y),
        ]
        for a, b in pairs * 3:
            same(add(a, b), a + b)
        assert type(add(x.as_subclass(Tagged), y)) is Tagged
        with Dispatches() as watcher:
            add(x, y)
        assert "opreg_tests.add" in watcher.seen
        weight = torch.nn.Parameter(y)
        for is_enabled in (False, False, False, True, True, True):
            with torch.set_grad_enabled(is_enabled):
                assert add(x, weight).requires_grad == is_enabled
    for a, b in [(x * -0.0, -0.0), (x * -0.0, 0.0), (0.0, x * -0.0)] * 3:
        same(ops.add(a, b).signbit(), (a + b).signbit())
    assert torch_op.function._OPS["add"]._repeat([x, y], "[-1]") is not None
    for other in (freed, numbers(17)[1:].view(4, 4)):  # it has no memory, or none that is aligned
        assert torch_op.function._OPS["add"]._repeat([other, y], "[-1]") is None


def test_a_call_of_new_sizes_is_told_from_each_that_is_nearly_the_same(monkeypatch):
    class Launch(NamedTuple):
        rows: int

        def __call__(self, tensors):
            a, b, total = tensors
            assert self.rows == len(a)
            memory_of(total)[...] = memory_of(a) + memory_of(b)

    monkeypatch.setattr(torch_op.function, "NAMESPACE", "opreg_resized")
    op = opreg.load("add")
    function = torch_op.TorchOp(
        op.signature, spec_digest(op), lambda plan, device: Launch(plan.tensors["input"].shape[0]), True
    )
    x, y = numbers(90, 4), numbers(90, 4, start=7)
    for rows in [*range(2, 30), *range(25, 30), *range(25, 30)]:
        same(function([x[:rows], y[:rows]], [-1], None), x[:rows] + y[:rows])
    same(function._repeat([x[:70], y[:70]], "[-1]"), x[:70] + y[:70])

    a, b = x[:50], y[:50]
    for pair in [
        (a, a),
        (a.int(), b.int()),
        (a[:, 0], b[:, 0]),
        (a[:, :3], b[:, 1:]),
        (a._neg_view(), b),
        (a, b[:1]),
    ]:
        same(function(pair, [-1], None), pair[0] + pair[1])
    assert function([a, torch.nn.Parameter(b)], [-1], None).requires_grad
    with pytest.raises(ValueError, match="add"):
        function([a, y[:51]], [-1], None)


def test_a_repeat_makes_direct_calls_with_its_own_addresses_and_stream(monkeypatch):
    monkeypatch.setattr(torch_op.function, "NAMESPACE", "opreg_direct")
    streams, seen = itertools.count(), []

    def launch(tensors):
        seen.append("launched")

    arguments = [torch_op.Asked(streams.__next__), 7, torch_op.Address(1, 0), torch_op.Address(2, 4)]
    launch.direct_calls = lambda: [torch_op.DirectCall(lambda *args: seen.append(args), arguments)]
    op = opreg.load("add")
    add = torch_op.TorchOp(op.signature, spec_digest(op), lambda plan, device: launch)
    inputs = [numbers(4) for _ in range(4)]
    outputs = [add([1.0, x], [-1], None) for x in inputs]
    direct = [(k, 7, inputs[2 + k].data_ptr(), outputs[2 + k].data_ptr() + 4) for k in range(2)]
    assert seen == ["launched", "launched", *direct]


def test_neg_views_are_read_and_written_with_their_sign(ops):
    z = torch.complex(numbers(4), numbers(4, start=5))
    same(ops.add(z.imag, 1), z.imag + 1)  # the same kind of call, but for the sign
    same(ops.add(z.conj().imag, 1), 1 - z.imag)
    same(compiled(lambda x: ops.add(x, 1))(z.conj().imag), 1 - z.imag)
    ops.add(z.real, 1, out=z.conj().imag)
    same(z.imag, -z.real - 1)
    with pytest.raises(TypeError, match="complex64"):
        ops.add(z.conj(), z)


def test_subclasses_keep_their_meaning(ops):
    class Tagged(torch.Tensor):
        pass

    x = numbers(3)
    assert type(ops.add(x.as_subclass(Tagged), x)) is Tagged
    pair, out = TwoTensor(x, -x), TwoTensor(x * 0, x * 0)
    assert ops.add(pair, 1, out=out) is out
    same((out.a, out.b), (x + 1, 1 - x))
    same(ops.add(torch._efficientzerotensor(3), x), x)
    assert ops.sum(numbers(2, 3).to("meta"), 0).shape == (3,)


def test_vmap_keeps_the_batch_out_of_the_op(ops):
    x = numbers(2, 3, 4)
    same(torch.vmap(ops.sum, in_dims=1)(x), x.sum((0, 2)))
    same(torch.vmap(torch.vmap(ops.add, in_dims=(0, None)))(x, x[:, 0]), x + x[:, :1])
    same(torch.vmap(torch.ops.opreg_tests.sum)(x), x.sum((1, 2)))
    assert torch.vmap(lambda row: ops.sum(row, 0))(x[:0]).shape == (0, 4)


def test_a_compiled_forward_takes_a_parameter_and_its_backward_raises(ops):
    weight = torch.nn.Parameter(numbers(3))
    y = compiled(lambda x: ops.add(x, weight))(numbers(2, 3))
    same(y.detach(), numbers(2, 3) + numbers(3))
    with pytest.raises(RuntimeError, match="add has no gradient"):
        y.sum().backward()


def test_no_transform_takes_the_gradient_for_zero(ops):
    x = numbers(2, 3)
    for function in (ops.sum, torch.ops.opreg_tests.sum, lambda x: torch.vmap(ops.sum)(x).sum()):
        with pytest.raises(RuntimeError, match="sum has no gradient"):
            torch.func.jvp(function, (x,), (x,))
        with pytest.raises(RuntimeError, match="sum has no gradient"):
            torch.func.grad(function)(x)
    same(torch.func.grad(lambda y: (y * ops.add(x, 1)).sum())(x), x + 1)
    weight = torch.nn.Parameter(x)
    for transform in (torch.vmap, torch.func.functionalize):
        same(transform(lambda y: ops.add(y, weight[0]))(x).detach(), x + x[0])


def test_a_size_as_a_number_and_slices_in_out_need_no_new_graph(ops):
    model = compiled(lambda b: ops.add(b[:, :3], b.shape[0], out=b[:, 3:]), dynamic=True)
    model(numbers(4, 6))
    with torch.compiler.set_stance("fail_on_recompile"):
        same(model(numbers(5, 6)), numbers(5, 6)[:, :3] + 5)


INT8, MASK = torch.tensor([1, 2], dtype=torch.int8), torch.tensor([True, False])
# Each takes the ops and a float32 tensor of 3 x 3.
ACCEPTED = {
    "whole_float_for_int8": lambda ops, x: ops.add(INT8, 2.0),
    "bool_for_float": lambda ops, x: ops.add(x, True),
    "number_first": lambda ops, x: ops.add(-0.0, x * -0.0).signbit(),
    "past_float16": lambda ops, x: ops.add(x.half(), 1e5),
    "past_int64": lambda ops, x: ops.add(x, 2**70),
    "past_float64s_integers": lambda ops, x: ops.add(x.long(), 2**62 + 1),
    "nan": lambda ops, x: ops.masked_fill(x, x > 4, math.nan),
    "float_for_int_attribute": lambda ops, x: ops.add(x, x, -1.0),
    "int_for_bool_attribute": lambda ops, x: ops.sum(x, (0, 1), 1),
    "dtype_by_name": lambda ops, x: ops.cast(x, "int8"),
    "dtype_of_numpy": lambda ops, x: ops.cast(x, np.int8),
    "out_in_a_tuple": lambda ops, x: ops.add(x, 1, out=(x,)),
    "out_of_none": lambda ops, x: ops.add(x, 1, out=(None,)),
}
REFUSED = {
    "int8 cannot hold": lambda ops, x: ops.add(INT8, 2.5),
    "is 300, which int8": lambda ops, x: ops.add(INT8, 300),
    "value is 2.5": lambda ops, x: ops.masked_fill(INT8, MASK, 2.5),
    "keepdim is 2": lambda ops, x: ops.sum(x, 0, 2),
    "must be a torch tensor or a number, not str": lambda ops, x: ops.add(x, "1"),
    "must be a number, not Tensor": lambda ops, x: ops.masked_fill(x, x > 4, x[0, 0]),
    "must be a number, not NoneType": lambda ops, x: ops.masked_fill(x, x > 4, None),
    "must be an integer": lambda ops, x: ops.sum(x, 0.5),
    "dim is 2,": lambda ops, x: ops.sum(x, 2),
    "other is required": lambda ops, x: ops.add(x),
    "must be a tensor": lambda ops, x: ops.add(1, 2),
    "float64": lambda ops, x: ops.cast(x, torch.float64),
    "out has 2 tensors": lambda ops, x: ops.add(x, 1, out=(x, x)),
    "out must hold tensors": lambda ops, x: ops.add(x, 1, out=1),
    "has shape": lambda ops, x: ops.add(x[0], 1, out=x.clone()),
    "is float16": lambda ops, x: ops.add(x, 1, out=x.half()),
    "one device": lambda ops, x: ops.add(x, 1, out=x.to("meta")),
    "share memory": lambda ops, x: ops.add(x, 1, out=x[0].clone().expand(3, 3)),
    "overlaps": lambda ops, x: ops.add(x.T, 1, out=x),
}


@pytest.mark.parametrize("call", ACCEPTED.values(), ids=ACCEPTED)
def test_what_eager_accepts_compiles_to_the_same(ops, call):
    same(compiled(call)(ops, numbers(3, 3)), call(ops, numbers(3, 3)))


@pytest.mark.parametrize("cause", REFUSED)
def test_what_eager_refuses_is_refused_on_every_route(ops, cause):
    def call(x):
        return REFUSED[cause](ops, x)

    for function in (call, make_fx(call)):
        with pytest.raises((TypeError, ValueError), match=cause):
            function(numbers(3, 3))
    # The compiler wraps an error that it meets while tracing in one of its own.
    with pytest.raises((TypeError, ValueError, RuntimeError), match=cause):
        compiled(call, fullgraph=False)(numbers(3, 3))


def test_other_kinds_of_number_are_numbers_on_every_route(ops):
    x = numbers(3)

    def adding(number):
        return lambda x: ops.add(x, number)

    routes = [lambda f: f, lambda f: make_fx(f)(x), lambda f: compiled(f, fullgraph=False)]
    for number, route in itertools.product(
        [np.float32(0.5), np.float64(0.5), np.int64(2), Fraction(1, 2)], routes
    ):
        same(route(adding(number))(x), x + float(number))


@pytest.mark.parametrize("private", [(), ("a",), ("out",), ("a", "b", "out")])
def test_a_tensor_in_a_private_format_never_reaches_a_kernel(monkeypatch, private):
    monkeypatch.setattr(torch_op.function, "NAMESPACE", "opreg_formats")
    monkeypatch.setattr(torch_op.formats, "_in_base_format", torch.clone)
    tensors = {"a": numbers(3, 2).T, "b": numbers(3).expand(2, 3), "out": torch.zeros(2, 6)[:, ::2]}
    hidden, seen = {tensors[name].data_ptr() for name in private}, set()

    def prepare(plan, device):
        def launch(given):
            assert [t.stride() for t in given] == [view.strides for view in plan.tensors.values()]
            seen.update(t.data_ptr() for t in given)
            memory_of(given[2])[...] = memory_of(given[0]) + memory_of(given[1])

        return torch_op.formats.Minded(launch, add._run, op.signature, [-1], lambda t: t.data_ptr() in hidden)

    op = opreg.load("add")
    add = torch_op.TorchOp(op.signature, spec_digest(op), prepare)
    assert add([tensors["a"], tensors["b"]], [-1], tensors["out"]) is tensors["out"]
    same(tensors["out"], tensors["a"] + tensors["b"])
    assert (
        seen & {t.data_ptr() for t in tensors.values()} == {t.data_ptr() for t in tensors.values()} - hidden
    )


def test_a_call_is_prepared_and_launched_with_its_own_device_current(monkeypatch):
    """Triton compiles and loads for the current device, and torch_npu would open that board to do so."""
    current, seen = [0], []

    @contextmanager
    def made_current(device):
        current.append(1)
        yield
        current.pop()

    def prepare(plan, device):
        seen.append(("prepare", current[-1]))
        return lambda tensors: seen.append(("launch", current[-1]))

    place = torch_op.calls._place_of(torch.device("cpu"))
    second = place._replace(own_index=1, current_index=lambda: current[-1])
    monkeypatch.setattr(torch_op.calls, "_place_of", lambda device: second)
    monkeypatch.setattr(torch.cpu, "device", made_current, raising=False)
    calls = torch_op.calls.Calls(opreg.load("add").signature, prepare, is_traceable=False)
    calls.run([torch.ones(3), torch.ones(3)], [a.default for a in calls.signature.attrs])
    assert seen == [("prepare", 1), ("launch", 1)]
    assert current == [0]
