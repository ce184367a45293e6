"""An exported function's own checks agree with the dispatcher."""

import math
import random
from numbers import Integral, Real
from pathlib import Path

import numpy as np
import pytest

import opreg
from opreg.emit.torch_checks import Checks
from opreg.errors import Unsupported
from opreg.op import loads
from opreg.runtime import dispatch

torch = pytest.importorskip("torch")

SPECS = Path(__file__).parents[2] / "specs"


def spec(inputs, output, formula, more=""):
    return f"name: f\ninputs: {{{inputs}}}\noutputs: {{y: '{output}'}}\nsemantics: y = {formula}\n{more}"


CALLS = [
    ("rms_norm", [(2, 3, 4), (4,)], {"eps": [0.1, -1.0]}),
    ("prelu", [(2, 3, 4), (3,)], {}),
    ("add", [(2, 3, 4), (3,)], {"axis": [-1, 0, 1, 2, 3]}),
    ("clamp", [(2, 3), (3,), (2, 1)], {}),
    ("rope", [(2, 3, 4), (3, 4), (2, 1, 4)], {}),
    ("group_quant", [(2, 6)], {"group_size": [0, 2, 3, 4]}),
    ("amax", [(2, 3, 4)], {"dim": [0, -1, 3, (0, 2), (1, -2), None], "keepdim": [False, True]}),
    ("sum", [(2, 3)], {"dim": [1, 2]}),
    ("partial_add", [(3, 4), (3, 4)], {"valid_rows": [-1, 0, 3, 4], "valid_cols": [2, 2.5]}),
    ("cast", [(3,)], {"dtype": [torch.int8, torch.float64]}),
    (
        spec("a: 'float32[N|1, H]', b: 'float32[N|1, ...|1, H]'", "float32[N, ..., H]", "a * b"),
        [(2, 3), (1, 4, 3)],
        {},
    ),
    (
        spec("a: 'float32[..., N, H]', b: 'float32[...|1, N|1, H]'", "float32[..., N, H]", "a * b"),
        [(2, 4, 3), (4, 3)],
        {},
    ),
    (spec("a: 'float32[N, 16]', b: float32", "float32[N]", "sum(a * b, 16)"), [(2, 16), (16,)], {}),
    (
        spec("a: 'float32[(G, D)]', b: 'float32[D]'", "float32[(G, D)]", "a * b", "axes: {D: {max: 3}}"),
        [(6,), (3,)],
        {},
    ),
]


def compiled(op, ending=None):
    checks = Checks(op, op.variants)
    checks.guard_inputs(copies_private_formats=False)
    inputs = ", ".join(operand.name for operand in op.signature.inputs)
    outputs = ", ".join(operand.name for operand in op.signature.outputs)
    body = [*checks.lines, *(ending(checks) if ending else [f"return [{inputs}], [{outputs}]"])]
    source = [*checks.helpers, f"def {op.name}({', '.join(checks.parameters)}):", *(f"    {s}" for s in body)]
    namespace = {"math": math, "torch": torch, "Integral": Integral, "Real": Real}
    exec("\n".join(source), namespace)
    return namespace[op.name]


def disturbed(shape, draw):
    shape, position = list(shape), draw.randrange(len(shape))
    match draw.randrange(10):
        case 0:
            shape[position] = draw.choice([0, 1, 1, 4, 5])
        case 1 if len(shape) > 1:
            del shape[position]
        case 2:
            shape.insert(position, draw.choice([1, 2]))
    return shape


@pytest.mark.parametrize(("name", "shapes", "choices"), CALLS, ids=[call[0][:12] for call in CALLS])
def test_the_same_calls_are_accepted_and_give_the_same_outputs(name, shapes, choices):
    op = loads(name) if "\n" in name else opreg.load(name)
    function, draw, verdicts = compiled(op), random.Random(0), set()
    for _ in range(80):
        dtypes = [draw.choices([torch.float32, torch.float16, torch.float64], [20, 1, 1])[0] for _ in shapes]
        tensors = [
            torch.zeros(disturbed(shape, draw), dtype=t) for shape, t in zip(shapes, dtypes, strict=True)
        ]
        attrs = {key: draw.choice(values) for key, values in choices.items()}
        views = [
            dispatch.View(str(t.dtype).removeprefix("torch."), tuple(t.shape), t.stride()) for t in tensors
        ]
        try:
            plan = dispatch.bind(op.signature, views, attrs)
        except (TypeError, ValueError):
            verdicts.add("refused")
            with pytest.raises((TypeError, ValueError, RuntimeError)):
                function(*tensors, **attrs)
            continue
        verdicts.add("accepted")
        inputs, outputs = function(*tensors, **attrs)
        for operand, tensor in zip(op.signature.inputs, inputs, strict=True):
            assert tensor.shape == dispatch.shape_of(operand.shape, plan.extents)
        for operand, tensor in zip(op.signature.outputs, outputs, strict=True):
            assert (str(tensor.dtype), tensor.shape) == (
                f"torch.{plan.tensors[operand.name].dtype}",
                plan.tensors[operand.name].shape,
            )
    assert verdicts == {"accepted", "refused"}


def test_every_op_of_the_catalogue_has_checks():
    for path in SPECS.rglob("*.yaml"):
        assert callable(compiled(opreg.load(path)))


def test_numbers_become_what_the_dispatcher_makes_of_them():
    half = torch.zeros(2, dtype=torch.float16)
    assert compiled(opreg.load("mul"))(half, 65536.0)[0][1].tolist() == [65536.0] * 2
    assert compiled(opreg.load("add"))(half, 2049.0)[0][1].tolist() == [2048.0] * 2
    assert compiled(opreg.load("clamp"))(half.to(torch.int8))[0][1].tolist() == [-128] * 2
    with pytest.raises(ValueError, match="cannot hold"):
        compiled(opreg.load("add"))(half.to(torch.int8), 2.5)
    typed = spec("x: T", "T", "x + k", "dtypes: {T: [int8, float16]}\nattrs: {k: {type: T}}")
    with pytest.raises(ValueError, match="cannot hold"):
        compiled(loads(typed))(half.to(torch.int8), 300)


def test_attributes_are_checked_by_name():
    norm, x, weight = compiled(opreg.load("gated_layer_norm")), torch.ones(2, 6), torch.ones(6)
    wrong = {"eps": [None, "3", -1, math.nan], "groups": [1.5, 0], "norm_before_gate": [0.5, None, "false"]}
    for name, values in wrong.items():
        for value in values:
            with pytest.raises((TypeError, ValueError), match=f"{name} is {value!r}, but must be"):
                norm(x, x, weight, **{name: value})
    with pytest.raises(TypeError, match=r"weight is torch.float16, not torch.float32$"):
        norm(x, x, weight.half())
    with pytest.raises(TypeError, match=r"dim is 0\.5, but must be an integer"):
        compiled(opreg.load("sum"))(x, 0.5)


def test_numpys_scalars_and_bools_are_numbers():
    norm, x = compiled(opreg.load("gated_layer_norm"), lambda _: ["return groups, H"]), torch.ones(2, 6)
    for groups in (True, np.int64(2)):
        found = norm(x, x, x[0], eps=np.float32(1), groups=groups, norm_before_gate=np.False_)
        assert [(type(each), each) for each in found] == [(int, groups), (int, 6 // groups)]
    assert compiled(opreg.load("sum"))(x, np.int64(0))[1][0].shape == (6,)


def test_what_is_required_after_an_optional_input_is_asked_for():
    inputs = "a: 'T[N]', b: {type: 'T[N]', default: 0}, c: 'T[M]'"
    more = "dtypes: {T: [float32], U: [float16, float32]}\nattrs: {dtype: {type: dtype, sets: U}}"
    function, x = compiled(loads(spec(inputs, "U[N, M]", "a * c + b", more))), torch.ones(2)
    with pytest.raises(TypeError, match="c is required"):
        function(x, dtype=torch.float16)
    with pytest.raises(TypeError, match="dtype is required"):
        function(x, c=x)


def two_updates():
    """Its stand-in for a kernel goes element by element through row-major memory."""
    op = loads(
        "name: f\ninputs: {x: 'float32[N, H]', a: 'float32[N, H]', b: 'float32[N, H]'}\n"
        "outputs: {new_a: {updates: a}, new_b: {updates: b}}\n"
        "semantics: |\n  new_a = a + x\n  new_b = b - x"
    )
    kernel = [
        "for k, each in enumerate(x.reshape(-1)):",
        "    new_a.view(-1)[k] += each",
        "    new_b.view(-1)[k] -= each",
    ]
    return compiled(op, lambda checks: [*kernel, *checks.updates.ending])


def test_an_update_takes_any_view_and_reads_old_values():
    function = two_updates()
    for split in [
        lambda memory: (memory[:2], memory[1:3], memory[4:]),
        lambda memory: (memory[:2], memory[:2], memory[2:4]),
        lambda memory: (memory[:, 1:3], memory[:, :2], memory[:, 2:4]),
        lambda memory: (memory[:3].T, memory[:, ::2], memory[:, 1::2]),
    ]:
        memory = torch.arange(36.0).reshape(6, 6)
        expected = memory.clone()
        x, a, b = split(memory)
        split(expected)[1].add_(x)
        split(expected)[2].sub_(x)
        new_a, new_b = function(x, a, b)
        assert new_a is a and new_b is b and torch.equal(memory, expected)


def test_an_update_with_no_right_result_is_refused():
    function, x, memory = two_updates(), torch.ones(2, 3), torch.zeros(2, 5)
    with pytest.raises(ValueError, match="a and b are both updated"):
        function(x, memory[:, :3], memory[:, 2:])
    with pytest.raises(ValueError, match="its elements must not overlap"):
        function(x, memory[:1, :3].expand(2, 3), x.clone())
    leaf = torch.zeros(2, 3, requires_grad=True)
    with pytest.raises(RuntimeError, match="may require grad only under"):
        function(x, leaf, x.clone())
    with torch.no_grad():
        assert torch.equal(function(x, leaf, x.clone())[0], x)


@pytest.mark.parametrize("name", ["torch", "len"])
def test_a_name_that_the_function_needs_is_refused(name):
    op = loads(spec(f"{name}: float32", "float32", f"sum({name})"))
    with pytest.raises(Unsupported, match=f"needs the name `{name}`"):
        Checks(op, op.variants)
