"""Prepare a call of sizes that are new, without planning it again.

A server's calls differ in their number of tokens alone. A regime is the set of sizes for which planning makes
the same choices, and its function comes from one traced planning.
"""

from collections.abc import Callable, Sequence
from typing import Any

from opreg.runtime import dispatch

_MOST_REGIMES = 64
# A trace costs about as much as planning this often. An optimizer, whose attributes change at each step,
# has only a few shapes for each.
_MISSES_BEFORE_TRACING = 8


class Regimes:
    """For calls that differ only in their `numbers`: the extents and strides of their tensors."""

    def __init__(self, numbers: Sequence[int]) -> None:
        self._first = numbers
        self._varies = [False] * len(numbers)
        self._functions: list[Callable[..., Any]] = []  # those in most use come first
        self._misses = 0
        self._is_traceable = True

    def replanned(self, numbers: Sequence[int]) -> Any:
        """What planning would give, or None if no known regime has these numbers."""
        functions = self._functions
        for function in functions:
            if (found := function(*numbers)) is not None:
                if function is not functions[0]:
                    self._functions = _one_place_up(function, functions)
                return found
        return None

    def planned(self, numbers: Sequence[int], prepare: Callable[[Sequence[Any]], Any]) -> Any:
        """What `prepare(numbers)` gives. It may also be called on a list of traced sizes."""
        # Without symbols first, so that a call which is refused gets its own error.
        found = prepare(numbers)
        self._misses += 1
        has_room = len(self._functions) < _MOST_REGIMES
        if self._is_traceable and self._misses >= _MISSES_BEFORE_TRACING and has_room:
            self._trace(numbers, prepare)
        return found

    def _trace(self, numbers: Sequence[int], prepare: Callable[[Sequence[Any]], Any]) -> None:
        self._varies = [was or a != b for was, a, b in zip(self._varies, numbers, self._first, strict=True)]
        trace = dispatch.Trace(numbers, self._varies)
        try:
            self._functions = [trace.function_for(prepare(trace.sizes)), *self._functions]
        except TypeError:  # something needs a real int, so these calls are planned one by one
            self._is_traceable = False


def _one_place_up(
    function: Callable[..., Any], functions: list[Callable[..., Any]]
) -> list[Callable[..., Any]]:
    """A new list, since another thread may be going through the old one."""
    k = functions.index(function)
    return [*functions[: k - 1], function, functions[k - 1], *functions[k + 1 :]]
