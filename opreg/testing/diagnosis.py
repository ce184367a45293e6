"""Say how an output is wrong: how much of it, the worst element, and what the wrong ones have in common."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from opreg.dtypes import FLOATS, Array, float_info
from opreg.runtime.arrays import port_array, with_constants
from opreg.testing.acceptance import Bounds
from opreg.testing.case import Case
from opreg.testing.memory import is_poison

CHANCE = 0.02  # a pattern that is likelier than this by accident goes unsaid

_CONDITIONS: Mapping[str, Callable[[Array], Any]] = {
    "is NaN": np.isnan,
    "is infinite": np.isinf,
    "is not finite": lambda x: ~np.isfinite(x),
    "is zero": lambda x: x == 0,
    "is subnormal in float32": lambda x: (x != 0) & (abs(x) < 2.0**-126),
    "is beyond 2**24": lambda x: abs(x) > 2.0**24,
    "is negative": lambda x: x < 0,
}


def describe(
    case: Case, inputs: Mapping[str, Array | None], name: str, got: Array, bounds: Bounds, wrong: Array
) -> str:
    with np.errstate(all="ignore"):
        index = np.unravel_index(np.argmax(np.where(wrong, miss(got, bounds), -1)), got.shape)
        sources = _Sources(case, inputs, name)
        read = [f"{port}={_shown(values[index])}" for port, values in sources.elements().items()]
        read += [
            f"a row of {port} ({_summary(sources.row_at(port, index))})" for port in list(sources.rows())[:1]
        ]
        where = [] if wrong.all() else [*_places(wrong), *_cause(wrong, sources)]
        patterns = "; ".join([*_manner(got, bounds, wrong), *where])
    lines = [
        f"{name}: {wrong.sum():,} of {wrong.size:,} elements are wrong" + f": {patterns}" * bool(patterns),
        f"  worst at {list(map(int, index))}: got {_shown(got[index])}, allowed {_allowed(bounds, index)}",
    ]
    return "\n".join(lines + [f"  from {', '.join(read)}"] * bool(read))


def miss(got: Array, bounds: Bounds) -> Array:
    """How far each value lies outside its interval, relative to the ends; infinite for a stray NaN."""
    value, lower, upper = (array.astype(np.float64) for array in (got, bounds.lower, bounds.upper))
    least = float(float_info(got.dtype).tiny) if got.dtype.name in FLOATS else 1
    size = np.maximum(np.maximum(abs(lower), abs(upper)), least)
    distance = np.maximum(np.maximum(lower - value, value - upper), 0) / size
    return np.where(np.isnan(distance), np.inf, distance)


class _Sources:
    """The inputs, seen from each element of one output."""

    def __init__(self, case: Case, inputs: Mapping[str, Array | None], output: str) -> None:
        self.plan, self.output = case.plan, output
        self.tensors = with_constants(case.plan, inputs)
        has_formula = case.op.spec.semantics is not None
        given = {name for name, array in inputs.items() if array is not None and array.size and has_formula}
        self.ports = [name for name, port in case.plan.ports.items() if port.tensor in given]
        self.targets = [name for name, port in case.plan.ports.items() if port.tensor == output]
        self.row_axes = tuple(range(-len(case.plan.reduced), 0))

    def elements(self) -> dict[str, Array]:
        """Ports that have one value for each output element."""
        spans_row = any(self.plan.ports[self.targets[0]].reduced)
        single = [port for port in self.ports if spans_row or not any(self.plan.ports[port].reduced)]
        return {port: self._spread(port_array(self.plan, port, self.tensors)) for port in single}

    def rows(self) -> dict[str, Array]:
        """Ports that vary along the reduced axis, as they are."""
        spanning = (port for port in self.ports if any(self.plan.ports[port].reduced))
        return {port: port_array(self.plan, port, self.tensors) for port in spanning}

    def row_at(self, port: str, index: tuple[Any, ...]) -> Array:
        values = self.rows()[port]
        values = values.reshape(-1, math.prod(values.shape[len(self.plan.kept) :]))
        shape = self.rows()[port].shape[: len(self.plan.kept)] + (1,) * len(self.row_axes)
        return np.asarray(values[self._spread(np.arange(len(values)).reshape(shape))[index]])

    def conditions(self) -> Iterator[tuple[str, Array, int]]:
        """Each with the output elements that it holds for, and the number of values or rows behind them."""
        singles = {port: port_array(self.plan, port, self.tensors) for port in self.elements()}
        for text, test in _CONDITIONS.items():
            for port, values in singles.items():
                holds = test(values.astype(np.float64))
                yield f"only where {port} {text}", self._spread(holds), holds.sum()
            for port, values in self.rows().items():
                holds = test(values.astype(np.float64)).any(self.row_axes, keepdims=True)
                yield f"only in rows where some {port} {text}", self._spread(holds), holds.sum()
        for (port, values), (other, others) in itertools.combinations(singles.items(), 2):
            yield (
                f"only where {port} equals {other}",
                self._spread(values == others),
                (values == others).sum(),
            )

    def _spread(self, values: Array) -> Array:
        result = np.zeros(self.plan.tensors[self.output].shape, values.dtype)
        for target in self.targets:
            port_array(self.plan, target, {self.output: result})[...] = values
        return result


def _manner(got: Array, bounds: Bounds, wrong: Array) -> Iterator[str]:
    """What the wrong values themselves have in common."""
    values, lower, upper = (array[wrong].astype(np.float64) for array in (got, bounds.lower, bounds.upper))
    is_float, unwritten = got.dtype.name in FLOATS, is_poison(got)[wrong]
    # A one-byte result may equal the poison by chance.
    if unwritten.all() or (unwritten.any() and got.itemsize > 1):
        yield "never written" if unwritten.all() else f"{unwritten.sum():,} were never written"
    elif ((lower <= values) & (values <= upper)).all() and not values.any():
        yield "only the sign of zero"
    elif np.isnan(values).all():
        yield "all NaN"
    elif not values.any() and values.size > 2:
        yield "all zero"
    elif is_float and bounds.lower.dtype == got.dtype:
        nearest = np.clip(values, lower, upper).astype(got.dtype)
        if (np.nextafter(got[wrong], nearest) == nearest).all():
            yield "each by one rounding step"


def _places(wrong: Array) -> Iterator[str]:
    for axis, extent in enumerate(wrong.shape):
        hit = np.flatnonzero(wrong.any(tuple(other for other in range(wrong.ndim) if other != axis)))
        first, last, step = int(hit[0]), int(hit[-1]), int(np.gcd.reduce(np.diff(hit), initial=0))
        # A few wrong elements always lie somewhere: a place counts only if they fill much of it.
        if len(hit) == extent or wrong.take(range(first, last + 1, step or 1), axis).mean() <= 0.25:
            continue
        tails = (extent % 2**k for k in range(2, extent.bit_length()))
        tail = next((tail for tail in tails if tail >= extent - first), 0)
        if tail and 2 * len(hit) > tail and step <= 1:
            yield f"only the last partial tile of axis {axis} (from index {extent - tail})"
        elif step > 1 and len(hit) > 3:
            yield f"only at index {first}, {first + step}, {first + 2 * step}... of axis {axis}"
        elif 0.9 * (last - first + 1) < len(hit) and last - first + 1 < extent:
            yield f"only at index {first}{f' to {last}' * (last > first)} of axis {axis}"


def _cause(wrong: Array, sources: _Sources) -> Iterator[str]:
    """The narrowest condition on the inputs that all wrong elements meet, unless chance explains it."""
    fitting = {
        text: holds.mean()
        for text, holds, count in sources.conditions()
        if holds[wrong].all()
        and (holds.mean() ** min(wrong.sum(), count) < CHANCE or wrong[holds].mean() > 0.5 > holds.mean())
    }
    yield from sorted(fitting, key=fitting.__getitem__)[:1]


def _summary(row: Array) -> str:
    numbers = row[row == row]
    span = [f"{_shown(numbers.min())} to {_shown(numbers.max())}"] if numbers.size else []
    return ", ".join(
        [f"{row.size:,} values", *span, *[f"{row.size - numbers.size} NaN"] * (numbers.size < row.size)]
    )


def _shown(value: Any) -> str:
    if value.dtype == bool or value.dtype.kind in "iu":
        return str(value)
    return str(np.float32(value))


def _allowed(bounds: Bounds, index: tuple[Any, ...]) -> str:
    lower, upper = _shown(bounds.lower[index]), _shown(bounds.upper[index])
    text = lower if lower == upper else f"[{lower}, {upper}]"
    return f"{text} or nan" if bounds.nan[index] and lower != "nan" else text
