"""Say how an output is wrong: how much of it, the worst element, and what the wrong ones have in common."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from opreg.dtypes import Array
from opreg.runtime.arrays import port_array, with_constants
from opreg.testing.acceptance import Bounds
from opreg.testing.case import Case
from opreg.testing.memory import is_poison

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
        read = ", ".join(f"{port}={_shown(values[index])}" for port, values in sources.elements().items())
        patterns = "; ".join(_patterns(got, wrong, sources))
    lines = [
        f"{name}: {wrong.sum():,} of {wrong.size:,} elements are wrong" + f": {patterns}" * bool(patterns),
        f"  worst at {list(map(int, index))}: got {_shown(got[index])}, allowed {_allowed(bounds, index)}",
    ]
    return "\n".join(lines + [f"  from {read}"] * bool(read))


def miss(got: Array, bounds: Bounds) -> Array:
    """How far each value lies outside its interval, relative to the interval's size; infinite for a stray NaN."""
    value, lower, upper = (array.astype(np.float64) for array in (got, bounds.lower, bounds.upper))
    size = np.maximum(np.maximum(abs(lower), abs(upper)), np.finfo(np.float32).tiny)
    return np.asarray(
        np.nan_to_num(np.maximum(np.maximum(lower - value, value - upper), 0) / size, nan=np.inf)
    )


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

    def conditions(self) -> Iterator[tuple[str, Array]]:
        for text, test in _CONDITIONS.items():
            for port, values in self.elements().items():
                yield f"only where {port} {text}", test(values.astype(np.float64))
            for port in self.ports if self.row_axes else ():
                holds = test(port_array(self.plan, port, self.tensors).astype(np.float64))
                yield (
                    f"only in rows where some {port} {text}",
                    self._spread(holds.any(self.row_axes, keepdims=True)),
                )

    def _spread(self, values: Array) -> Array:
        result = np.zeros(self.plan.tensors[self.output].shape, values.dtype)
        for target in self.targets:
            port_array(self.plan, target, {self.output: result})[...] = values
        return result


def _patterns(got: Array, wrong: Array, sources: _Sources) -> Iterator[str]:
    if is_poison(got)[wrong].all():
        yield "never written"
    if wrong.all():
        return
    for axis, extent in enumerate(got.shape):
        hit = np.flatnonzero(wrong.any(tuple(other for other in range(got.ndim) if other != axis)))
        first, last = int(hit[0]), int(hit[-1])
        # A few wrong elements always lie somewhere: a place counts only if they fill much of it.
        if last - first + 1 < extent and wrong.take(range(first, last + 1), axis).mean() > 0.25:
            tail = next(
                (extent % 2**k for k in range(2, 20) if extent > 2**k and extent % 2**k >= extent - first), 0
            )
            if tail and 2 * len(hit) > tail:
                yield f"only the last partial tile of axis {axis} (from index {extent - tail})"
            else:
                yield f"only at index {first}{f' to {last}' * (last > first)} of axis {axis}"
    for text, holds in sources.conditions():
        if holds[wrong].all() and holds.mean() ** wrong.sum() < 0.02:  # unlikely by chance
            yield text
            return


def _shown(value: Any) -> str:
    if value.dtype == bool or value.dtype.kind in "iu":
        return str(value)
    return str(np.float32(value))


def _allowed(bounds: Bounds, index: tuple[Any, ...]) -> str:
    lower, upper = _shown(bounds.lower[index]), _shown(bounds.upper[index])
    text = lower if lower == upper else f"[{lower}, {upper}]"
    return f"{text} or nan" if bounds.nan[index] and lower != "nan" else text
