"""Which tensors of a call may share memory."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .plan import Plan, View
from .signature import ITEMSIZE, Signature

_Term = tuple[int, int]  # a step in bytes, and the most times that it can be taken


class Neighbours(NamedTuple):
    """The tensors of a call that must share no byte. Each is known by its position among the plan's."""

    op: str
    names: tuple[str, ...]
    views: tuple[View, ...]
    spans: tuple[int, ...]
    pairs: tuple[tuple[int, int, bool], ...]  # an output, another tensor, and whether they may be one

    def check(self, addresses: Sequence[Any]) -> None:
        op, names, views, spans, pairs = self
        for output, other, may_be_one in pairs:
            distance = addresses[other] - addresses[output]
            if not -spans[other] < distance < spans[output] or (may_be_one and distance == 0):
                continue
            if share_memory(views[output], views[other], distance):
                found = f"output {names[output]} overlaps {names[other]}"
                raise ValueError(f"{op}: {found}; pass a separate tensor")


def neighbours_of(signature: Signature, plan: Plan, has_address: Sequence[bool]) -> Neighbours:
    """An output may share a byte only with the input that it updates, or, in an op of a single plain step,
    with an input that is walked in exactly the same way."""
    names, views, count = tuple(plan.tensors), tuple(plan.tensors.values()), len(signature.inputs)
    present = [k for k, is_present in enumerate(has_address) if is_present]
    pairs = []
    for output in (k for k in present if k >= count):
        for other in (k for k in present if k != output):
            may_be_one = names[other] == signature.outputs[output - count].updates
            if other < count and not signature.steps:
                may_be_one = may_be_one or _walk(plan, names[output]) == _walk(plan, names[other])
            pairs.append((output, other, may_be_one))
    return Neighbours(signature.name, names, views, tuple(map(_span, views)), tuple(pairs))


def check_overlap(signature: Signature, plan: Plan, addresses: Mapping[str, int]) -> None:
    neighbours = neighbours_of(signature, plan, [name in addresses for name in plan.tensors])
    neighbours.check([addresses.get(name) for name in plan.tensors])


@lru_cache(maxsize=4096)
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
