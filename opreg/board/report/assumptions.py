"""What opreg assumes of a chip, each as a small kernel on inputs that would show it false.

As a program it takes a backend and the names of assumptions, and prints a line for each as it is tried.
"""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opreg.dtypes import Array
from opreg.errors import Unsupported
from opreg.op import Op, loads
from opreg.testing import acceptance

ANSWER = "answer: "  # starts our lines, among whatever the vendors' tools print
PASSED, FAILED, NOT_RUN = "passed", "FAILED", "not run"
_SMALLEST_NORMAL = float(np.finfo(np.float32).smallest_normal)
_COUNT = 2048


@dataclass(frozen=True)
class Assumption:
    name: str
    semantics: str  # of the inputs `a`, `b` and `i`
    outputs: dict[str, str]  # each one's type
    inputs: Callable[[], dict[str, Array]]
    truth: Callable[..., Array] | None = None  # of the only output, in float64, to measure its error
    axes: dict[str, str] = field(default_factory=dict)  # of the inputs whose axes are not R and H
    attrs: dict[str, int] = field(default_factory=dict)

    def op(self) -> Op:
        inputs = {name: f"{x.dtype}[{self.axes.get(name, 'R, H')}]" for name, x in self.inputs().items()}
        attrs = {name: {"type": "int", "min": 0, "max": 64} for name in self.attrs}
        spec = {"name": "probe", "inputs": inputs, "attrs": attrs, "outputs": self.outputs}
        return loads(json.dumps(spec | {"semantics": self.semantics}))


def _pairs(values: Sequence[float], dtype: str) -> dict[str, Array]:
    a, b = np.meshgrid(np.array(values, dtype), np.array(values, dtype))
    return {"a": a, "b": b}


def _one_nan_in_each_row() -> dict[str, Array]:
    """Rows of 80 pass the 64 floats of one vector instruction. The last row has no NaN."""
    rows = np.random.default_rng(0).normal(size=(81, 80)).astype(np.float32)
    np.fill_diagonal(rows, np.nan)
    return {"a": rows}


def _spread(lowest: float, highest: float, seed: int = 0) -> Array:
    """Powers of two with exponents between these, and as many numbers near 1."""
    rng = np.random.default_rng(seed)
    exponents = [rng.uniform(lowest, highest, _COUNT), rng.uniform(-1, 1, _COUNT)]
    return np.exp2(np.array(exponents)).astype(np.float32)


def _ties() -> dict[str, Array]:
    """Halfway between neighbours of float16 and of bfloat16, at float16's ends, and at halves of integers."""
    steps = np.arange(16) + 0.5
    ties = np.array([1 + steps * 2.0**-10, 1 + steps * 2.0**-7, steps * 2.0**-24, 65400 + 16 * steps, steps])
    return {"a": np.concatenate([ties, -ties]).astype(np.float32)}


def _whole(shape: tuple[int, ...], low: int, high: int, dtype: str) -> Array:
    """Sums of these are exact in any order."""
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def _stale_infinity() -> dict[str, Array]:
    """The last 5 of the depth reuse the buffer of the first 256. Reading on past them gives 0 * inf."""
    a, b = _whole((37, 517), 1, 4, "float16"), _whole((517, 45), 1, 4, "float16")
    a[0, 8] = b[8, 0] = np.inf
    return {"a": a, "b": b}


def _ranks() -> dict[str, Array]:
    a = _whole((3, 80), 0, 9, "float32")
    a[0, 70] = np.nan
    return {"a": a}


_MATRICES = {"a": "R, K", "b": "K, H"}
_FLOAT, _INT = "float32[R, H]", "int32[R, H]"
_SPECIAL = [np.nan, -np.inf, -1, -0.0, 0.0, 1e-10, 1, np.inf]
_TINY = [0, 1e-45, -1e-42, 3e-39, _SMALLEST_NORMAL, -1.5 * _SMALLEST_NORMAL, 0.5, 2.0**30]
_WIDE = [-(2**31), -(2**24) - 1, -3, 1, 46341, 2**24 + 1, 2**30, 2**31 - 1]

ASSUMPTIONS = (
    Assumption(
        "NaN in maximum and minimum",
        "high = maximum(a, b)\nlow = minimum(a, b)",
        {"high": _FLOAT, "low": _FLOAT},
        lambda: _pairs(_SPECIAL, "float32"),
    ),
    Assumption(
        "NaN in amax and amin",
        "high = amax(a, H)\nlow = amin(a, H)",
        {"high": "float32[R]", "low": "float32[R]"},
        _one_nan_in_each_row,
    ),
    Assumption(
        "exact comparisons",
        "same = a == b\nless = a < b",
        {"same": "bool[R, H]", "less": "bool[R, H]"},
        lambda: _pairs(_SPECIAL, "float32"),
    ),
    Assumption(
        "subnormals",
        "total = a + b\nproduct = a * b",
        {"total": _FLOAT, "product": _FLOAT},
        lambda: _pairs(_TINY, "float32"),
    ),
    Assumption("rounding to float16", "y = a", {"y": "float16[R, H]"}, _ties),
    Assumption("rounding to bfloat16", "y = a", {"y": "bfloat16[R, H]"}, _ties),
    Assumption(
        "rounding to integers",
        "nearest = round(a)\ncut = cast(a, int32)",
        {"nearest": _FLOAT, "cut": _INT},
        _ties,
    ),
    Assumption(
        "int32 wraps and is exact",
        "total = a + b\nproduct = a * b\nratio = a // b",
        {"total": _INT, "product": _INT, "ratio": _INT},
        lambda: _pairs(_WIDE, "int32"),
    ),
    Assumption(
        "int8 wraps",
        "total = a + b\nproduct = a * b",
        {"total": "int8[R, H]", "product": "int8[R, H]"},
        lambda: _pairs([-128, -100, -1, 0, 1, 12, 100, 127], "int8"),
    ),
    Assumption(
        "accuracy of exp",
        "y = exp(a)",
        {"y": _FLOAT},
        lambda: {"a": np.linspace(-87, 88, 2 * _COUNT, dtype=np.float32).reshape(2, -1)},
        np.exp,
    ),
    Assumption("accuracy of log", "y = log(a)", {"y": _FLOAT}, lambda: {"a": _spread(-126, 127)}, np.log),
    Assumption("accuracy of sqrt", "y = sqrt(a)", {"y": _FLOAT}, lambda: {"a": _spread(-126, 127)}, np.sqrt),
    Assumption(
        "accuracy of division",
        "y = a / b",
        {"y": _FLOAT},
        lambda: {"a": _spread(-60, 60), "b": _spread(-60, 60, seed=1)},
        np.divide,
    ),
    Assumption(
        "dot keeps all of float32",
        "y = dot(a, b, K)",
        {"y": _FLOAT},
        lambda: {"a": _spread(-9, 9).reshape(-1, 32), "b": np.eye(32, dtype=np.float32)},
        axes=_MATRICES,
    ),
    Assumption("dot stops at a tail", "y = dot(a, b, K)", {"y": _FLOAT}, _stale_infinity, axes=_MATRICES),
    Assumption(
        "dot of int8 is exact",
        "y = dot(a, b, K)",
        {"y": _INT},
        lambda: {"a": _whole((37, 2100), 100, 128, "int8"), "b": _whole((2100, 45), -128, -100, "int8")},
        axes=_MATRICES,
    ),
    Assumption(
        "selection by one condition, beside a dot",
        "y = where(n > 1, dot(a, b, K), -1)",
        {"y": _FLOAT},
        lambda: {"a": _whole((37, 20), 1, 4, "float16"), "b": _whole((20, 45), 1, 4, "float16")},
        axes=_MATRICES,
        attrs={"n": 2},
    ),
    Assumption(
        "gather of unaligned rows",
        "y = a[i]",
        {"y": "float16[N, H]"},
        lambda: {"a": _whole((9, 37), 0, 2000, "float16"), "i": _whole((50,), 0, 9, "int64")},
        axes={"i": "N"},
    ),
    Assumption(
        "scatter_add at equal indices",
        "y = scatter_add(a, R, i, b)",
        {"y": _FLOAT},
        lambda: {
            "a": _whole((3, 37), 1, 9, "float32"),
            "i": _whole((50,), 0, 3, "int32"),
            "b": _whole((50, 37), 1, 9, "float32"),
        },
        axes={"i": "N", "b": "N, H"},
    ),
    Assumption("cumsum", "y = cumsum(a, H)", {"y": _FLOAT}, lambda: {"a": _whole((3, 300), 1, 9, "float32")}),
    Assumption(
        "NaN and ties in topk",
        "best, at = topk(a, H, k)",
        {"best": "float32[R, k]", "at": "int64[R, k]"},
        _ranks,
        attrs={"k": 3},
    ),
)


def judge(assumption: Assumption, op: Op, outputs: dict[str, Array]) -> tuple[str, str]:
    """A verdict by the acceptance intervals, and what was seen."""
    inputs, notes, verdict = assumption.inputs(), [], PASSED
    for name, bounds in acceptance(op, inputs, assumption.attrs).items():
        got = outputs[name]
        if assumption.truth:
            true = assumption.truth(*(array.astype(np.float64) for array in inputs.values()))
            ulps = np.abs(got - true) / np.spacing(np.abs(true).astype(np.float32))
            notes.append(f"at most {ulps.max():.2f} ULP")
        wrong = np.argwhere(~bounds.accepts(got))
        if len(wrong):
            verdict, first = FAILED, tuple(wrong[0])
            given = [f"{key} = {array[first]}" for key, array in inputs.items() if array.shape == got.shape]
            notes.append(
                f"{len(wrong)} of {got.size} in `{name}` are wrong: {', '.join(given) or f'row {first[0]}'} "
                f"gives {got[first]}, outside {bounds.lower[first]} to {bounds.upper[first]}"
            )
    return verdict, "; ".join(notes)


def try_out(assumption: Assumption, backend: str) -> tuple[str, str]:
    op = assumption.op()
    arguments: dict[str, Any] = {**assumption.inputs(), **assumption.attrs}
    try:
        results = op.run(**arguments, backend=backend, out=None)
    except Unsupported as refusal:
        return NOT_RUN, str(refusal)
    arrays = results if isinstance(results, tuple) else (results,)
    return judge(assumption, op, dict(zip(assumption.outputs, arrays, strict=True)))


def main(backend: str, *names: str) -> None:
    """It stops at an error, which may have ruined this process's hold on the device."""
    by_name = {assumption.name: assumption for assumption in ASSUMPTIONS}
    for name in names:
        print(f"\n{ANSWER}{json.dumps(try_out(by_name[name], backend))}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
