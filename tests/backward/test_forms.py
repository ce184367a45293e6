"""The gradient of each form of the language, against torch.autograd and through the generated goldens."""

import json
from typing import NamedTuple

import pytest

from opreg.backend import get_backend
from opreg.emit.cached import cached_output
from opreg.op import loads
from opreg.runtime.importing import import_generated
from opreg.testing import check_autograd, check_gradients, derive_cases, gradient_cases, tier

QUICK_CASES = 4
ROWS = {"x": "float32[N, A]"}
PICKS = {"type": "int64[N, K]", "range": [0, "A"]}
PLACES = {"type": "int64[K]", "range": [-1, "A"], "unique": True}
DIM = {"dim": {"type": "axis", "default": -1}, "keepdim": {"type": "bool", "default": False}}


class Form(NamedTuple):
    inputs: dict
    output: str
    semantics: str
    oracle: str
    attrs: dict = {}  # noqa: RUF012
    scatters: bool = False


FORMS = {
    "one_of_each_row": Form(
        {**ROWS, "i": {"type": "int32[N]", "range": [-1, "A"]}},
        "float32[N]",
        "y = gather(log_softmax(x, A), A, i, where=i >= 0)",
        "y = x.log_softmax(1).gather(1, i.long().clamp(min=0)[:, None])[:, 0].where(i >= 0, 0)",
    ),
    "shift": Form(
        ROWS,
        "float32[N, A]",
        "y = x * gather(x, A, index(A) - by, where=index(A) >= by)",
        "y = x * torch.nn.functional.pad(x, (by, 0))[:, : x.shape[1]]",
        {"by": {"type": "int", "default": 2, "min": 0, "max": 9}},
    ),
    "flip": Form(
        ROWS, "float32[N, A]", "y = gather(tanh(x), A, size(A) - 1 - index(A))", "y = x.tanh().flip(1)"
    ),
    "roll": Form(
        ROWS,
        "float32[N, A]",
        "y = gather(x, A, (index(A) - by) % size(A))",
        "y = x.roll(by, 1)",
        {"by": {"type": "int", "default": 2, "min": -9, "max": 9}},
    ),
    "strided_windows": Form(
        {**ROWS, "w": "float32[W]"},
        "float32[N, k]",
        "at = index(W) + 2 * index(k)\ny = sum(gather(x, A, at, where=at < size(A)) * w, W)",
        "y = torch.nn.functional.pad(x, (0, 2 * k + len(w))).unfold(1, len(w), 2)[:, :k] @ w",
        {"k": {"type": "int", "default": 3, "min": 1, "max": 40}},
    ),
    "first_few": Form(
        ROWS,
        "float32[N, k]",
        "y = gather(x, A, index(k), where=index(k) < size(A))",
        "y = torch.nn.functional.pad(x, (0, k))[:, :k]",
        {"k": {"type": "int", "default": 3, "min": 1, "max": 40}},
    ),
    "picks_from_rows": Form(
        {**ROWS, "i": PICKS}, "float32[N, K]", "y = gather(x, A, i)", "y = x.gather(1, i)", scatters=True
    ),
    "summed_lookup": Form(
        {"x": "float32[A, D]", "i": PICKS},
        "float32[N, D]",
        "y = mean(x[i], K)",
        "y = x[i].mean(1)",
        scatters=True,
    ),
    "writes": Form(
        {**ROWS, "i": PLACES, "v": "float32[N, K]"},
        "float32[N, A]",
        "y = scatter(x, A, i, sin(v), where=i >= 0)",
        "y = x.index_copy(1, i[i >= 0], v.sin()[:, i >= 0])",
        scatters=True,
    ),
    "adds_a_weight": Form(
        {**ROWS, "i": PICKS, "v": "float32[K]"},
        "float32[N]",
        "y = sum(square(scatter_add(x, A, i, v)), A)",
        "y = x.scatter_add(1, i, v.expand(i.shape)).square().sum(1)",
        scatters=True,  # the forward's own
    ),
    "summed_scan": Form(ROWS, "float32[N]", "y = sum(cumsum(x, A), A)", "y = x.cumsum(1).sum(1)"),
    "running_peak": Form(ROWS, "float32[N, A]", "y, at = cummax(x, A)", "y = x.cummax(1)[0]", scatters=True),
    "best_of_a_plane": Form(
        ROWS,
        "float32[k]",
        "y, at = topk(x, (N, A), k)",
        "y = x.flatten().sort(descending=True, stable=True)[0][:k]",
        {"k": {"type": "int", "default": 1, "min": 1, "max": "A"}},
    ),
    "segments": Form(
        {"x": "float32[N, (2, A) + B]", "w": "float32[A]"},
        "float32[N, B + A]",
        "pair, rest = split(x)\ngate, up = unbind(pair)\ny = cat(rest, silu(gate) * w)",
        "y = torch.cat([x[:, 2 * len(w) :], torch.nn.functional.silu(x[:, : len(w)]) * w], 1)",
    ),
    "calls_a_spec": Form(
        {"x": "float32[N, (G, A)]", "w": "float32[A]"},
        "float32[N, (G, A)]",
        "y = x + rms_norm(x, w, 0.5, H=A)",
        "y = x + torch.rms_norm(x.unflatten(1, (-1, len(w))), w.shape, w, 0.5).flatten(1)",
    ),
    "straight_through": Form(
        {"x": "float32", "s": "float32"},
        "float32",
        "y = (x + detach(round(x) - x)) * detach(s) + s",
        "y = (x + (x.round() - x).detach()) * s.detach() + s",
    ),
    "row_only_through_its_sum": Form(
        {**ROWS, "w": "float32[N, A]"}, "float32[N, A]", "y = x * sum(w, A)", "y = x * w.sum(1, keepdim=True)"
    ),
    "kept_named_axis": Form(
        ROWS,
        "float32",
        "y = sqrt(mean(x * x, A, keepdim))",
        "y = x.square().mean(1, keepdim).sqrt()",
        {"keepdim": DIM["keepdim"]},
    ),
    "chosen_axes": Form(
        {"x": "float32"},
        "float32",
        "y = log(sum(exp(x - amax(x, dim)), dim, keepdim)) * 2",
        "y = (x - x.amax(dim, True)).exp().sum(dim, keepdim).log() * 2",
        DIM,
    ),
    "peak_of_a_sum_of_products": Form(
        {"x": "float32", "w": "float32"},
        "float32",
        "y = amax(x * w + x, dim, keepdim)",
        "y = (x * w + x).amax(dim, keepdim)",
        DIM,
    ),
    "every_axis": Form({"x": "float32", "w": "float32"}, "float32", "y = mean(x * w)", "y = (x * w).mean()"),
    "words": Form(
        {"x": "float32", "w": "float32"},
        "float32",
        'each = square(x - w)\ny = mean(each) if how == "mean" else each',
        "y = torch.nn.functional.mse_loss(*torch.broadcast_tensors(x, w), reduction=how)",
        {"how": {"choices": ["mean", "none"], "default": "mean"}},
    ),
    "placed_axis": Form(
        {"x": "float32[..., A@dim]", "w": "float32[A]"},
        "float32[..., A@dim]",
        "y = softmax(x * w, A)",
        "y = (x.movedim(dim, -1) * w).softmax(-1).movedim(-1, dim)",
        {"dim": DIM["dim"]},
    ),
    "output_wider_than_its_value": Form(
        {**ROWS, "w": "float32[A]"}, "float32[N, A]", "y = exp(-w * w)", "y = (-w * w).exp().expand(x.shape)"
    ),
    "names_that_clash": Form(
        {"x": "float32[N, A]", "grad_y": "float32[A]"},
        "float32[N, A]",
        "grad_x = x * grad_y\ncount = sum(grad_x * grad_x, A)\ny = grad_x / maximum(count, 1)",
        "y = x * grad_y / (x * grad_y).square().sum(1, keepdim=True).clamp(min=1)",
    ),
}


@pytest.fixture(scope="module")
def ops():
    found = {}
    for name, form in FORMS.items():
        floats = [n for n, tensor in form.inputs.items() if isinstance(tensor, str)]
        spec = {"name": name, "inputs": form.inputs, "attrs": form.attrs, "outputs": {"y": form.output}}
        spec |= {"semantics": form.semantics, "oracle": form.oracle, "backward": floats}
        found[name] = loads(json.dumps(spec))
    return found


@pytest.fixture(scope="module")
def call(ops):
    folder = cached_output(ops.values(), get_backend("numpy"))
    return lambda op, arguments: getattr(import_generated(folder, op.name), op.name)(**arguments)


@pytest.mark.parametrize("name", FORMS)
def test_gradients(name, ops, call):
    cases = gradient_cases(derive_cases(ops[name]))
    assert cases
    for case in cases if tier() == "full" else cases[:: -(-len(cases) // QUICK_CASES)]:
        check_autograd(case)
        check_gradients(case, call)


@pytest.mark.parametrize("name", FORMS)
def test_only_a_true_lookup_scatters(name, ops):
    assert any("scatter" in op.forms for op in ops[name].derived) == FORMS[name].scatters
