"""What a test without opreg needs to draw a case and bound its outputs. All past the imports is copied."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

SPECIALS = [np.nan, np.inf, -np.inf, 0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5]


class Input(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    low: float = -4
    high: float = 4
    specials: float = 0  # the share of elements that come from SPECIALS
    default: float | None = None  # if set, the kernel is not given this input
    rise: float = 0  # from the start of each dimension to its end
    is_sorted: bool = False
    unique_along: tuple[int, ...] = ()  # along these dimensions only a negative integer may repeat


class Output(NamedTuple):
    """Before it is rounded to its dtype, an element may be off by `rtol * abs(reference) + atol`."""

    dtype: str
    shape: tuple[int, ...]
    rtol: float = 0
    atol: float = 0
    ties: str = ""  # where the formula may fall either way: flat positions, each less the one before
    ties_end: int | None = None  # if there are too many to list, all from this position on count as ties
    step: float = 0  # by which a tie may be off, beyond that


class Case(NamedTuple):
    reference: Callable[..., Any]
    inputs: dict[str, Input]
    attrs: dict[str, Any]
    outputs: dict[str, Output]
    seed: int = 0
    extents: Any = None  # by axis, for a reference that takes them


def rounded(values: Any, dtype: str) -> Any:
    """To the values of a dtype. Floats stay in float64, since NumPy has no bfloat16."""
    if "float" not in dtype:
        return np.asarray(values).astype(dtype)
    single = np.asarray(values).astype(np.float32)
    if dtype != "bfloat16":
        return single.astype(dtype).astype(np.float64)
    fraction, exponent = np.frexp(single.astype(np.float64))
    step = np.maximum(exponent, -125) - 8
    return np.ldexp(np.rint(np.ldexp(fraction, exponent - step)), step).astype(np.float32).astype(np.float64)


def draw(case: Case) -> dict[str, Any]:
    random = np.random.RandomState(case.seed)
    inputs = {}
    for name, spec in case.inputs.items():
        values: Any = random.uniform(spec.low, spec.high, spec.shape)
        for position, length in zip(np.indices(spec.shape, sparse=True), spec.shape, strict=True):
            values = values + spec.rise * position / length
        if "float" not in spec.dtype:
            values = np.floor(values)
        if spec.unique_along:
            rows = np.moveaxis(values, spec.unique_along, range(-len(spec.unique_along), 0))
            for at in np.ndindex(rows.shape[: -len(spec.unique_along)]):
                row = rows[at]
                first = spec.low if spec.low >= 0 else min(spec.low, spec.high - row.size, -spec.high // 3)
                choices = np.arange(first, spec.high).clip(spec.low)
                row.flat = random.choice(choices, row.size, replace=False)
                if spec.low < 0 < spec.high and 0 not in row:  # the first that is no padding
                    row.flat[-1] = 0
        if spec.is_sorted:
            values = np.sort(values)
        is_special = random.uniform(size=spec.shape) < spec.specials
        values = np.where(is_special, random.choice(SPECIALS, spec.shape), values)
        if spec.default is None:
            inputs[name] = rounded(values, spec.dtype)
        else:
            inputs[name] = np.full(spec.shape, spec.default, float if "float" in spec.dtype else spec.dtype)
    return inputs


def results(case: Case) -> Any:
    extents = {"_extents": case.extents} if case.extents is not None else {}
    return case.reference(**draw(case), **case.attrs, **extents)


def expected(case: Case) -> dict[str, tuple[Any, Any, Any]]:
    """By output: its golden, and the lowest and highest values allowed. A NaN allows only NaN."""
    bounds = {}
    with np.errstate(all="ignore"):
        goldens = results(case)
        for name, spec in case.outputs.items():
            golden = rounded(goldens[name], "float32" if "float" in spec.dtype else spec.dtype)
            golden = golden.reshape(spec.shape)
            lower = upper = golden
            if spec.rtol or spec.atol or spec.step:
                position = np.arange(golden.size).reshape(spec.shape)
                ties = np.cumsum([int(gap) for gap in spec.ties.split()])
                is_tie = np.isin(position, ties) | (position >= (spec.ties_end or golden.size))
                size = np.abs(golden.astype(float))  # or int8 wraps
                error = np.where(np.isfinite(golden), spec.rtol * size + spec.atol + spec.step * is_tie, 0)
                lower, upper = golden - error, golden + error
            if spec.step and "float" not in spec.dtype:
                limits = np.iinfo(spec.dtype)
                lower, upper = np.maximum(lower, limits.min), np.minimum(upper, limits.max)
            bounds[name] = rounded(golden, spec.dtype), rounded(lower, spec.dtype), rounded(upper, spec.dtype)
    return bounds
