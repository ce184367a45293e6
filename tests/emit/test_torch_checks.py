"""An exported function's own checks agree with the dispatcher."""

import math
import random
from pathlib import Path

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


def compiled(op):
    checks = Checks(op, op.variants)
    inputs = ", ".join(operand.name for operand in op.signature.inputs)
    outputs = ", ".join(operand.name for operand in op.signature.outputs)
    body = [*checks.lines, f"return [{inputs}], [{outputs}]"]
    source = [*checks.helpers, f"def {op.name}({', '.join(checks.parameters)}):", *(f"    {s}" for s in body)]
    namespace = {"math": math, "torch": torch}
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


@pytest.mark.parametrize("name", ["torch", "len"])
def test_a_name_that_the_function_needs_is_refused(name):
    op = loads(spec(f"{name}: float32", "float32", f"sum({name})"))
    with pytest.raises(Unsupported, match=f"needs the name `{name}`"):
        Checks(op, op.variants)
