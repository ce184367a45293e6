"""Which tensors of a call may share memory."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from .plan import Plan, View
from .signature import ITEMSIZE, Signature

_Term = tuple[int, int]  # a step in bytes, and the most times that it can be taken


def check_overlap(signature: Signature, plan: Plan, addresses: Mapping[str, int]) -> None:
    """Allow an output to share a byte only with the input that it updates, or, in an op of a single plain
    step, with an input that is walked in exactly the same way."""
    written = [output.name for output in signature.outputs if output.name in addresses]
    updates = {output.name: output.updates for output in signature.outputs}
    for name in written:
        for other, address in addresses.items():
            distance = address - addresses[name]
            if other == name or (other == updates[name] and distance == 0):
                continue
            may_alias = distance == 0 and other not in written and not signature.steps
            if may_alias and _walk(plan, name) == _walk(plan, other):
                continue
            if share_memory(plan.tensors[name], plan.tensors[other], distance):
                raise ValueError(f"{signature.name}: output {name} overlaps {other}; pass a separate tensor")


def share_memory(first: View, second: View, distance: int) -> bool:
    """Whether two tensors have a byte in common, if the second starts `distance` bytes after the first."""
    if not -_span(second) < distance < _span(first) or 0 in first.shape or 0 in second.shape:
        return False
    # Count the first tensor's indices forward, and the second's back from its last element. Two elements
    # then meet where the steps of both add up to the address of that last one, give or take their sizes.
    last = distance + _span(second) - ITEMSIZE[second.dtype]
    low, high = last - ITEMSIZE[first.dtype] + 1, last + ITEMSIZE[second.dtype] - 1
    return _can_add_up(_merged([*_terms(first), *_terms(second)]), low, high)


def _walk(plan: Plan, name: str) -> list[Any]:
    ports = [(port.part, port.offset, port.strides) for port in plan.ports.values() if port.tensor == name]
    return [_span(plan.tensors[name]), ITEMSIZE[plan.tensors[name].dtype], ports]


def _terms(view: View) -> list[_Term]:
    return [
        (stride * ITEMSIZE[view.dtype], extent - 1)
        for extent, stride in zip(view.shape, view.strides, strict=True)
        if stride and extent > 1
    ]


@lru_cache(maxsize=4096)
def _span(view: View) -> int:
    """The bytes from a tensor's first element to the end of its last."""
    return _reach(_terms(view)) + ITEMSIZE[view.dtype]


def _reach(terms: Sequence[_Term]) -> int:
    return sum(step * count for step, count in terms)


def _merged(terms: Sequence[_Term]) -> list[_Term]:
    """Fewer terms with the same sums, longest step first: 3 steps of 4 and 2 of 16 are 11 steps of 4."""
    merged: list[_Term] = []
    for step, count in sorted(terms):
        for position, (shorter, times) in enumerate(merged):
            if step % shorter == 0 and step <= shorter * (times + 1):
                merged[position] = (shorter, times + count * step // shorter)
                break
        else:
            merged.append((step, count))
    return merged[::-1]


def _can_add_up(terms: Sequence[_Term], low: int, high: int) -> bool:
    """Whether some choice of steps adds up to a number from `low` to `high`."""
    if not terms:
        return low <= 0 <= high
    # The longer steps give only multiples of their common divisor, and the rest must bridge the gap.
    divisor = 0
    for position, (step, _) in enumerate(terms):
        divisor = math.gcd(divisor, step)
        if high // divisor * divisor < low - _reach(terms[position + 1 :]):
            return False
    (step, count), rest = terms[0], terms[1:]
    fewest = max(-((_reach(rest) - low) // step), 0)
    most = min(high // step, count)
    return any(_can_add_up(rest, low - k * step, high - k * step) for k in range(fewest, most + 1))
