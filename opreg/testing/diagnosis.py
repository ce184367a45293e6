"""Say how an output is wrong: how much of it, the worst element, and what the wrong ones have in common."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opreg.dtypes import FLOATS, Array, float_info
from opreg.testing.acceptance import Bounds
from opreg.testing.case import Case
from opreg.testing.frame import Frame, Input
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
    case: Case, inputs: Mapping[str, Input], name: str, got: Array, bounds: Bounds, wrong: Array
) -> str:
    with np.errstate(all="ignore"):
        index = _worst(got, bounds, wrong)
        sources = _Sources(case, inputs, name)
        read = [f"{port}={_shown(values[index])}" for port, values in sources.elements().items()]
        read += [
            f"a row of {port} ({_summary(sources.row_at(port, index))})" for port in list(sources.rows())[:1]
        ]
        causes = [] if wrong.all() else list(_cause(wrong, sources))
    text = describe_values(name, got, bounds, wrong, causes)
    return f"{text}\n  from {', '.join(read)}" if read else text


def describe_values(name: str, got: Array, bounds: Bounds, wrong: Array, causes: Sequence[str] = ()) -> str:
    """Without a word on the inputs, as for a gradient."""
    with np.errstate(all="ignore"):
        index = _worst(got, bounds, wrong)
        where = [] if wrong.all() else [*_places(wrong), *causes]
        patterns = "; ".join([*_manner(got, bounds, wrong), *where])
    count = f"{name}: {wrong.sum():,} of {wrong.size:,} elements are wrong"
    lines = [
        f"{count}: {patterns}" if patterns else count,
        f"  worst at {list(map(int, index))}: got {_shown(got[index])}, allowed {_allowed(bounds, index)}",
    ]
    return "\n".join(lines)


def _worst(got: Array, bounds: Bounds, wrong: Array) -> tuple[Any, ...]:
    return np.unravel_index(np.argmax(np.where(wrong, miss(got, bounds), -1)), got.shape)


def miss(got: Array, bounds: Bounds) -> Array:
    """How far each value lies outside its interval, relative to the ends; infinite for a stray NaN."""
    value, lower, upper = (array.astype(np.float64) for array in (got, bounds.lower, bounds.upper))
    least = float(float_info(got.dtype).tiny) if got.dtype.name in FLOATS else 1
    size = np.maximum(np.maximum(abs(lower), abs(upper)), least)
    distance = np.maximum(np.maximum(lower - value, value - upper), 0) / size
    return np.where(np.isnan(distance), np.inf, distance)


class _Sources:
    """The inputs, seen from each element of one output."""

    def __init__(self, case: Case, inputs: Mapping[str, Input], output: str) -> None:
        self.frame, self.shape = Frame(case.op, case.plan), case.plan.tensors[output].shape
        self.output = next(operand for operand in case.op.signature.outputs if operand.name == output)
        self.row_axes = tuple(range(-len(self.frame.reduced), 0))
        self.ports: dict[str, Array] = {}
        self.spans_row = False
        if (
            case.op.spec.semantics is None or case.op.forms
        ):  # there is no telling which elements an output reads
            return
        for port, values in self.frame.input_ports(inputs).items():
            if inputs.get(case.op.port_tensors[port]) is not None and values.size:
                self.ports[port] = values
        targets = self.frame.ports(self.output, np.empty(self.shape, bool))
        self.spans_row = any(map(self._varies_along_row, targets.values()))

    def elements(self) -> dict[str, Array]:
        """Ports that have one value for each output element."""
        single = [port for port in self.ports if self.spans_row or port not in self.rows()]
        return {port: self._spread(self.ports[port]) for port in single}

    def rows(self) -> dict[str, Array]:
        """Ports that vary along the reduced axis, as they are."""
        return {port: values for port, values in self.ports.items() if self._varies_along_row(values)}

    def row_at(self, port: str, index: tuple[Any, ...]) -> Array:
        kept_shape = self.ports[port].shape[: len(self.frame.kept)]
        rows = self.ports[port].reshape(math.prod(kept_shape), -1)
        numbers = np.arange(len(rows)).reshape(kept_shape + (1,) * len(self.row_axes))
        return np.asarray(rows[self._spread(numbers)[index]])

    def conditions(self) -> Iterator[tuple[str, Array, int]]:
        """Each with the output elements that it holds for, and the number of values or rows behind them."""
        singles = {port: self.ports[port] for port in self.elements()}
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

    def _varies_along_row(self, values: Array) -> bool:
        return math.prod(values.shape[len(self.frame.kept) :]) > 1

    def _spread(self, values: Array) -> Array:
        result = np.zeros(self.shape, values.dtype)
        for target in self.frame.ports(self.output, result).values():
            target[...] = values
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
            stretch = f"{first} to {last}" if last > first else first
            yield f"only at index {stretch} of axis {axis}"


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
    facts = [f"{row.size:,} values"]
    if numbers.size:
        facts.append(f"{_shown(numbers.min())} to {_shown(numbers.max())}")
    if numbers.size < row.size:
        facts.append(f"{row.size - numbers.size} NaN")
    return ", ".join(facts)


def _shown(value: Any) -> str:
    if value.dtype == bool or value.dtype.kind in "iu":
        return str(value)
    return str(np.float32(value))


def _allowed(bounds: Bounds, index: tuple[Any, ...]) -> str:
    lower, upper = _shown(bounds.lower[index]), _shown(bounds.upper[index])
    text = lower if lower == upper else f"[{lower}, {upper}]"
    return f"{text} or nan" if bounds.nan[index] and lower != "nan" else text
