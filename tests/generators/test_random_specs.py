"""Random specs, shapes and strides: each backend, the golden and PyTorch lie in the same intervals.

Each formula is drawn together with its oracle, so PyTorch also checks the front end and the intervals.
"""

import json
import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, note, seed, settings
from hypothesis import strategies as st

from opreg.backend import get_backend
from opreg.dtypes import FLOATS, INTEGERS
from opreg.op import loads
from opreg.testing import Case, check_autograd, check_gradients, check_oracle, check_outputs, tier

# Specs in the quick tier and the full one.
EXAMPLES = {"numpy": (40, 1500), "cpp": (6, 150), "triton": (10, 300), "pypto": (4, 100), "pto-isa": (3, 60)}
WITH_GRADIENTS = {"numpy": (8, 600), "cpp": (0, 30), "triton": (2, 100), "pypto": (0, 30), "pto-isa": (0, 10)}
ANY_DTYPE = st.sampled_from([*FLOATS[::-1], *INTEGERS]) | st.sampled_from(FLOATS)
MAY_REFUSE = ("pypto", "pto-isa")
CALLS = 3
MOST_ELEMENTS = 4000

ANY_NUMBER = [
    "{} * {}",
    "{} + {}",
    "{} - {}",
    "maximum({}, {})",
    "minimum({}, {})",
    "abs({})",
    "-{}",
    "sign({})",
]
ON_FLOATS = [
    "{} / {}",
    "sqrt(abs({}))",
    "exp(-abs({}))",
    "log1p(abs({}))",
    "tanh({})",
    "sigmoid({})",
    "erf({})",
]
ON_FLOATS += ["floor({})", "round({})", "atan({})", "hypot({}, {})", "cast({}, T)"]
ON_INTEGERS = ["{} & {}", "{} | {}", "{} ^ {}", "~{}", "{} // (({} & 63) + 1)", "{} % (({} & 63) + 1)"]
ON_INTEGERS += ["{} >> ({} & 7)", "{} << ({} & 7)", "cast(cast({}, int8), T)"]

# The oracle is the formula itself, with its functions defined in PyTorch and its axes lined up.
PRELUDE = """
from torch import abs, atan, erf, exp, floor, hypot, log1p, maximum, minimum, round, sigmoid, sign, sqrt, tanh
from torch import int8, where
const = lambda value: torch.tensor(value, dtype=x.dtype)
def cast(v, to):
    if not to.is_floating_point:
        return v.to(to)
    rounded = v.clone()  # the gradient passes as it is, and `to` would round that too
    rounded.data = v.detach().float().to(to).double()
    return rounded
sum = lambda v, axis: v.sum(axis, keepdim=True, dtype=v.dtype)
mean = lambda v, axis: v.mean(axis, keepdim=True)
amax = lambda v, axis: v.amax(axis, keepdim=True)
amin = lambda v, axis: v.amin(axis, keepdim=True)
"""


class Term(NamedTuple):
    text: str
    per_row: bool = False


@dataclass
class Draft:
    """A spec in the making. `terms` are what a formula may read; the first one spans every axis."""

    inputs: dict[str, str]
    element_type: str
    attrs: dict[str, dict] = field(default_factory=dict)
    broadcast: str = "numpy"
    axis: str | None = None
    row_type: str = ""
    terms: list[Term] = field(default_factory=lambda: [Term("x"), Term("w")])
    conditions: list[str] = field(default_factory=list)
    opening: str = ""
    oracle_opening: str = "x, w = torch.broadcast_tensors(x, w)"


@st.composite
def drafts(draw):
    kind = draw(st.sampled_from(["named rows", "bare", "dim", "named", "parts"]))
    if kind == "bare":
        return Draft({"x": "T", "w": "T"}, "T", broadcast=draw(st.sampled_from(["numpy", "axis"])))
    if kind == "dim":
        attrs = {"dim": {"type": "axis", "default": -1}}
        return Draft({"x": "T", "w": "T"}, "T", attrs, axis="dim", row_type="T")
    if kind == "parts":
        factors, split = draw(
            st.sampled_from([("2, C", "(2, -1)).unbind(-2"), ("C, 2", "(-1, 2)).unbind(-1")])
        )
        draft = Draft({"x": f"T[..., ({factors})]", "w": "T[C]"}, "T[..., C]", row_type="T[...]")
        draft.axis, draft.terms = draw(st.sampled_from([None, "C"])), [Term("low"), Term("high"), Term("w")]
        draft.opening = "low, high = unbind(x)"
        draft.oracle_opening = f"C = -1\nlow, high = x.unflatten(-1, {split.replace('-1', 'len(w)', 1)})"
        return draft

    axes = ["A", "B", "C"][-draw(st.integers(1, 3)) :]
    own = draw(st.lists(st.sampled_from(axes), min_size=1, unique=True).map(sorted))
    loose = draw(st.sampled_from(["", "|1"]))
    whole = f"[{', '.join(axes)}]"
    draft = Draft(
        {"x": f"T{whole}", "w": f"T[{', '.join(a + loose for a in own)}]", "mask": f"bool{whole}"},
        f"T{whole}",
    )
    draft.attrs["limit"] = {"type": "int", "default": 2}
    draft.conditions = ["mask", f"index({axes[0]}) < limit", f"index(C) <= index({axes[0]})"]
    draft.oracle_opening = (
        f"{', '.join(axes)}, = range(x.ndim)\n"
        f"w = w[{', '.join(':' if axis in own else 'None' for axis in axes)}]\n"
        "index = lambda a: torch.arange(x.shape[a]).view(x.shape[a], *[1] * (x.ndim - a - 1))"
    )
    if kind == "named rows":
        draft.axis = draw(st.sampled_from(axes[::-1]))
        draft.row_type = f"T[{', '.join(axis for axis in axes if axis != draft.axis)}]"
        draft.terms[1] = Term("w", per_row=draft.axis not in own)
    return draft


def expression(draw, draft, is_float, depth, leader, per_row=False):
    """A formula that reads `leader`, so it has at least that term's shape. `const` marks the literals."""

    def other():
        terms = [term.text for term in draft.terms if term.per_row or not per_row]
        if draw(st.integers(0, 3)) == 3:
            return f"const({draw(st.sampled_from([3, 0, 1, 100, *[0.5, -1.25] * is_float]))})"
        return expression(
            draw,
            draft,
            is_float,
            draw(st.integers(0, depth - 1)),
            draw(st.sampled_from(terms[::-1])),
            per_row,
        )

    if depth == 0:
        return leader
    first = expression(draw, draft, is_float, depth - 1, leader, per_row)
    if draw(st.integers(0, 4)) == 4:
        comparison = f"{leader} {draw(st.sampled_from(['<', '<=', '==', '!=', '>', '>=']))} {other()}"
        condition = draw(st.sampled_from([comparison, *draft.conditions * (not per_row)]))
        return f"where({condition}, {first}, {other()})"
    form = draw(st.sampled_from(ANY_NUMBER + (ON_FLOATS if is_float else ON_INTEGERS)))
    return f"({form.format(first, *(other() for _ in range(form.count('{}') - 1)))})"


@st.composite
def specs(draw, dtypes=ANY_DTYPE):
    draft, dtype = draw(drafts()), draw(dtypes)
    is_float, lines = dtype in FLOATS, []
    leader = draft.terms[0].text
    for k in range(draw(st.integers(1, 3))):
        if draft.axis and (k == 0 or draw(st.booleans())):
            reduction = draw(st.sampled_from(["sum", "amax", "amin", *["mean"] * is_float]))
            operand = expression(draw, draft, is_float, draw(st.integers(0, 1)), leader)
            lines.append(f"row{k} = {reduction}({operand}, {draft.axis})")
            draft.terms.append(Term(f"row{k}", per_row=True))
        lines.append(f"value{k} = {expression(draw, draft, is_float, draw(st.integers(1, 2)), leader)}")
        draft.terms.append(Term(leader := f"value{k}"))

    outputs, closing = {"y": draft.element_type}, []
    if draft.axis:
        row = [term.text for term in draft.terms if term.text.startswith("row")][-1]
        lines.append(f"y = {leader} - {row}")
        if draw(st.booleans()):
            lines.append(
                f"z = {expression(draw, draft, is_float, draw(st.integers(0, 1)), row, per_row=True)}"
            )
            outputs["z"], closing = draft.row_type, [f"z = z.squeeze({draft.axis})"]
    else:
        lines.append(f"y = {leader}")
        if draw(st.booleans()):
            lines.append(f"z = value0 < {draft.terms[1].text}")
            outputs["z"] = draft.element_type.replace("T", "bool")
    formula = "\n".join(lines)
    return {
        "name": "drawn",
        "dtypes": {"T": [dtype]},
        "inputs": draft.inputs,
        "attrs": draft.attrs,
        "outputs": outputs,
        "broadcast": draft.broadcast,
        "semantics": f"{draft.opening}\n{formula.replace('const(', '(')}",
        "oracle": "\n".join([PRELUDE, draft.oracle_opening, formula, *closing]),
    }


@st.composite
def cases(draw, op):
    signature, attrs = op.signature, {}
    x, w, *_ = signature.inputs
    named = sum(not dim.is_rest for dim in x.shape)
    rank = named + (draw(st.integers(0, 3 - named)) if len(x.shape) > named else 0)
    extents = st.sampled_from(
        [37, 5, 2, 1, 3, 8, 16, 64, 71, 257, 1100, *[0] * (not signature.needs_elements)]
    )
    shape = []
    for _ in range(rank):
        room = MOST_ELEMENTS // max(math.prod(shape), 1)
        shape.insert(draw(st.integers(0, len(shape))), min(draw(extents), room))

    def squeezed(extents):
        return tuple(1 if draw(st.integers(0, 3)) == 3 else extent for extent in extents)

    if x.bare:
        start = draw(st.integers(0, rank))
        stop = draw(st.integers(start, rank)) if signature.broadcast == "axis" else rank
        shapes = dict(
            zip(draw(st.permutations("xw")), [squeezed(shape), squeezed(shape[start:stop])], strict=True)
        )
        shapes = {name: shapes[name] for name in "xw"}
        whole = dict.fromkeys("xw", tuple(shape))
        attrs |= {"axis": start} if signature.broadcast == "axis" else {}
        if signature.reduced and rank:
            attrs["dim"] = draw(
                st.integers(-rank, rank - 1) | st.sets(st.integers(0, rank - 1), min_size=1).map(tuple)
            )
    elif len(x.shape[-1].factors) > 1:
        shapes = {"x": (*shape[:-1], 2 * shape[-1]), "w": (shape[-1],)}
    else:
        own = [shape[x.axes.index(axis)] for axis in w.axes]
        shapes = {
            "x": tuple(shape),
            "w": squeezed(own) if w.shape[0].broadcasts else tuple(own),
            "mask": tuple(shape),
        }
        whole = {**shapes, "w": tuple(own)}
        attrs["limit"] = draw(st.integers(-1, 40))
    storage = {name: "expanded" for name in shapes if draw(st.integers(0, 7)) == 7}
    case = Case(op, op.variants[0], f"seed{draw(st.integers(0, 999))}", shapes, attrs, storage)
    if signature.broadcast_reductions and not case.is_allowed:  # a reduction refuses to count copies
        case = replace(case, shapes=whole, attrs=attrs | ({"axis": -1} if "axis" in attrs else {}))
    return case


def restrided(draw, array):
    """The same values, with the axes in any order in memory, and with gaps."""
    if not array.ndim or 0 in array.strides or draw(st.booleans()):
        return array
    order = draw(st.permutations(range(array.ndim)))
    gaps = [(draw(st.integers(0, 2)), draw(st.sampled_from([1, 1, 2])), array.shape[axis]) for axis in order]
    memory = np.full([start + step * extent for start, step, extent in gaps], 111, array.dtype)
    view = memory[tuple(slice(start, None, step) for start, step, _ in gaps)].transpose(np.argsort(order))
    view[...] = array
    return view


@pytest.mark.parametrize("backend", EXAMPLES)
def test_a_backend_agrees_with_the_golden(backend):
    is_full = tier() == "full"

    @seed(list(EXAMPLES).index(backend))
    @settings(
        max_examples=EXAMPLES[backend][is_full],
        phases=[Phase.generate, *[Phase.shrink] * is_full],
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(st.data())
    def agree(data):
        op = loads(json.dumps(data.draw(specs())))
        assume(backend not in MAY_REFUSE or get_backend(backend).variants(op))
        for _ in range(CALLS):
            case = data.draw(cases(op))
            inputs = case.draw()
            views = {name: restrided(data.draw, array) for name, array in inputs.items()}
            note(f"{case.attrs} { {name: (view.shape, view.strides) for name, view in views.items()} }")
            check_oracle(case)
            for route in dict.fromkeys(["numpy", backend]):
                results = op.run(**views, **case.attrs, backend=route)
                results = results if isinstance(results, tuple) else [results]
                check_outputs(case, inputs, dict(zip(op.spec.outputs, results, strict=True)), f"on {route}")

    agree()


@pytest.mark.parametrize("backend", [b for b, counts in WITH_GRADIENTS.items() if counts[tier() == "full"]])
def test_gradients_agree_with_autograd(backend):
    @seed(list(EXAMPLES).index(backend))
    @settings(
        max_examples=WITH_GRADIENTS[backend][tier() == "full"],
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(st.data())
    def agree(data):
        op = loads(json.dumps(data.draw(specs(st.sampled_from(FLOATS[::-1]))) | {"backward": ["x", "w"]}))
        assume(backend not in MAY_REFUSE or all(map(get_backend(backend).variants, (op, *op.derived))))
        note(op.spec.semantics)
        for kind in (None, "plain"):
            case = replace(data.draw(cases(op)), data=kind)
            check_autograd(case)
            check_gradients(case, lambda each, arguments: each.run(**arguments, backend=backend))

    agree()
