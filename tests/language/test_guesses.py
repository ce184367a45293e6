"""Specs as someone who knows PyTorch would guess them. Each works, or its error says what to write."""

import math
import re

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import opreg
from opreg.op import loads

ROWS = 'x: "float32[N, H]", w: "float32[H]"'
EXTENTS = {"N": 3, "H": 8, "K": 5}


def spec(semantics, inputs=ROWS, output="float32", more=""):
    lines = "\n".join(f"  {line}" for line in semantics.splitlines())
    return f"name: guess\ninputs: {{{inputs}}}\noutputs: {{y: '{output}'}}\n{more}\nsemantics: |\n{lines}"


def problems(text):
    with pytest.raises(opreg.SpecError) as raised:
        loads(text)
    return raised.value.problems


def assert_as_pytorch(text, guess):
    """The guess is valid PyTorch, so it is its own oracle."""
    op, rng = loads(text), np.random.default_rng(0)
    arrays = {
        each.name: rng.uniform(-2, 3, [EXTENTS[axis] for axis in each.axes]).astype(each.dtype)
        for each in op.signature.inputs
    }
    scope = {name: torch.from_numpy(array) for name, array in arrays.items()}
    exec(guess.replace("return ", "y = "), {"torch": torch, "F": F, "math": math, **EXTENTS}, scope)
    np.testing.assert_allclose(op.run(**arrays), scope["y"].numpy(), rtol=1e-5, atol=1e-6)


MATRICES = 'a: "float32[N, K]", b: "float32[H, K]"'
RESPELT = [
    ("y = torch.exp(x) * w", "y = exp(x) * w"),
    ("y = F.silu(x) * torch.nn.functional.gelu(x, approximate='tanh')", "y = silu(x) * gelu_tanh(x)"),
    ("y = x.abs().sqrt()", "y = sqrt(abs(x))"),
    ("y = torch.softmax(x, dim=-1)", "y = softmax(x, H)"),
    (
        "y = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)",
        "y = x * rsqrt(mean(pow(x, 2), H) + 1e-06)",
    ),
    ("y = x - x.max(dim=-1, keepdim=True).values", "y = x - amax(x, H)"),
    ("y = x.var(dim=0, unbiased=False)", "y = var(x, N, correction=0)"),
    ("y = x.std(-1)", "y = std(x, H)"),
    ("y = x.sum((0, 1)) / math.sqrt(x.shape[-1])", "y = sum(x, (N, H)) / sqrt(size(H))"),
    (
        "y = (x.half().float() * w[None, :]).to(x.dtype)",
        "y = cast(cast(cast(x, float16), float32) * w, float32)",
    ),
    ("y = x.masked_fill(x < 0, float('-inf'))", "y = masked_fill(x, x < 0, -inf)"),
    ("y = x.clamp(min=0) + torch.max(x, w)", "y = maximum(x, 0) + maximum(x, w)"),
    ("y = x.cumsum(1) * torch.arange(x.size(1))", "y = cumsum(x, H) * index(H)"),
    ("y = x * w\ny += math.pi", "y = y + pi"),
    ("return x * w.unsqueeze(0)", "y = x * w"),
    ("y = x - torch.amax(x, 1)[:, None]", "y = x - amax(x, H)"),
    ("y = x - torch.max(x, 0)[0]", "y = x - amax(x, N)"),
    ("y = x.max(1).indices.float()", "y = cast(argmax(x, H), float32)"),
    ("y, _ = x.min(dim=-1)", "y = amin(x, H)"),
    ("y = x[:, -2]", "y = gather(x, H, size(H) - 2)"),
    ("y = x / math.sqrt(H) + 1 / N", "y = x / sqrt(size(H)) + 1 / size(N)"),
    ("y = x.clone().mul_(2)", "y = mul(x, 2)"),
    ("y = F.layer_norm(x, x.shape[-1:], w)", "y = layer_norm(x, w)"),
    ("y = a @ b.T", "y = dot(a, b, K)"),
    ("y = torch.matmul(a, b.transpose(0, 1)).relu()", "y = relu(dot(a, b, K))"),
]


@pytest.mark.parametrize(("guess", "right"), RESPELT)
def test_the_error_shows_a_line_that_gives_pytorchs_result(guess, right):
    inputs = MATRICES if "dot" in right else ROWS
    (problem,) = problems(spec(guess, inputs))
    assert problem.message.endswith(f"Write `{right}`")
    assert_as_pytorch(spec("\n".join([*guess.splitlines()[:-1], right]), inputs), guess)


def test_attention_is_respelt_with_the_axes_that_pytorch_sums():
    guess = "s = q @ k.transpose(-1, -2) * H ** -0.5\ny = s.softmax(dim=-1) @ k"
    inputs, output = 'q: "float32[N, H]", k: "float32[K, H]"', "float32[N, H]"
    written = [re.search("Write `(.*)`", each.message)[1] for each in problems(spec(guess, inputs, output))]
    assert written == ["s = dot(q, k, H) * size(H) ** (-0.5)", "y = dot(softmax(s, K), k, K)"]
    assert_as_pytorch(spec("\n".join(written), inputs, output), guess)


@pytest.mark.parametrize(
    ("call", "torchs"),
    [
        ("flip(-1)", "y = x.flip(-1)"),
        ("roll(3)", "y = x.roll(3, -1)"),
        ("normalize()", "y = F.normalize(x, dim=-1)"),
    ],
)
def test_a_formula_that_is_advised_gives_pytorchs_result(call, torchs):
    advised = re.search("write `(.*)`", problems(spec(f"y = x.{call}"))[0].message)[1]
    assert_as_pytorch(spec(f"shift = 3\ny = {advised}"), torchs)


def test_each_line_gets_its_own_spelling():
    guess = "best, _ = torch.topk(x, 9, dim=-1)\ne = best.exp()\ny = e.sum(-1)"
    written = [re.search("Write `(.*)`", problem.message)[1] for problem in problems(spec(guess))]
    assert written == ["best, _ = topk(x, H, 9)", "e = exp(best)", "y = sum(e, 9)"]


ADVISED = [
    (spec("y = x[..., :4] * x[..., 4:]"), "`T[..., (2, H)]`"),
    (spec("a, b = x.chunk(2, dim=-1)\ny = a * b"), "`a, b = unbind(x)`"),
    (spec("y = x.view(-1, 4).sum(-1)"), "`T[..., (G, D)]`"),
    (spec("y = softmax(x, dim=-1)", "x: float32"), "declare the input as in `T[..., H]`"),
    (spec("y = a @ b", "a: float32, b: float32"), "`dot(a, b, K)`"),
    (spec("y = torch.einsum('nh,h->n', x, w)"), "`dot(a, b, K)`"),
    (spec("y = x if w is None else x + w"), "`w: {type: ..., default: 0}`"),
    (spec("if w is not None:\n  y = x + w"), "`y = a if condition else b`"),
    (spec("x *= w\ny = x"), "`new: {updates: x}`"),
    (spec("y = x\ny[0] = 0"), "`where` or `scatter`"),
    (spec("x[0] = w\ny = x"), "`new = scatter(x, axis, index, value)`"),
    (spec("y = x[-1]"), "write `size(N) - 1`"),
    (spec("y = scatter(x, N, -1, w)"), "write `size(N) - 1`"),
    (spec("y = x[0, 1]"), "`gather(x[i], axis, j)`"),
    (spec("y = x @ x.T"), "need names of their own"),
    (spec("y = x.topk(9).values"), "`values, indices = topk(x, H, 9)`"),
    (spec("n, h = x.shape\ny = x"), "`size(H)`"),
    (spec("y = x.sum(dim)", more="attrs: {dim: int}"), "`type: axis`"),
    (spec("y = x + torch.zeros(3)"), "write just the number"),
    (spec("y = tl.load(x)"), "no pointers"),
    (spec("y = torch.fft.fft(x)"), "`fft` is not supported"),
    (spec("import torch\ny = x"), "needs no imports"),
    (spec("y = F.dropout(x, 0.1)"), "random numbers are not supported"),
    (spec("y = x.sort(-1)"), "sorting is not supported"),
    (spec("y = x.to(torch.float8_e4m3fn)"), "float8 is not supported"),
    (spec("y = x", output="float8_e4m3[N, H]"), "float8 is not supported"),
    (spec("y = x", "x: T", "T", "dtypes: {T: [fp16, fp8]}"), "float8 is not supported"),
    (spec("y = x", "x: T", "T", "dtypes: {T: [torch.float16]}"), "write `float16`"),
    (spec("y = x", "x: T", "T", "dtypes: [float16, float32]"), "`dtypes: {T: [float16, float32]}`"),
    (spec("y = x", "x: float64"), "float64 is not supported"),
    (spec("y = x", "x: Tensor"), "such as `float32`"),
    (spec("y = x", 'x: "float32[N, 2 * H]"'), "`(2, H)`"),
    (spec("y = x", output="float32[N, H // 2]"), "`(2, H)`"),
    (spec("y = x + b", 'x: float32, b: "Optional[float32]"'), "default: 0"),
    (spec("y = x + b", "x: float32, b: {type: float32, optional: true}"), "default: 0"),
    (spec("y = x + eps", more="attrs: {eps: 1e-6}"), "`eps: {type: float, default: 1e-06}`"),
    (spec("y = x", more="attrs: {eps: {type: float, default: None}}"), "`null`"),
    (spec("y = x", more="attrs: {act: {type: str, default: relu}}"), "`choices: [mean, sum]`"),
    (spec("y = x", more="backward: true"), "`[x, weight]`"),
    (spec("y = x", more="tiling: {BLOCK_SIZE: 64}"), "`tiling: {triton: {tile: [1024]}}`"),
    (spec("y = x", "x: T", "T"), "`dtypes: {T: [float16, float32]}`"),
    (spec("y = y", "y: float32"), "`new_y: {updates: y}`"),
    (spec("t = x\ny = t").replace(" |", ""), "`semantics: |`"),
    (spec("y = x").replace("semantics", "formula"), "did you mean `semantics`?"),
]


@pytest.mark.parametrize(("text", "advice"), ADVISED, ids=[advice for _, advice in ADVISED])
def test_the_error_shows_the_way_or_says_that_there_is_none(text, advice):
    assert advice in problems(text)[0].message


@pytest.mark.parametrize(
    "guess",
    ["y = x ** 2 * w if True else x", "y = x * (1 / (1 + 2.718281828 ** -x))", "y = -x // 0.5 % 3 + abs(w)"],
)
def test_plain_python_works_as_it_is(guess):
    assert_as_pytorch(spec(guess), guess)
