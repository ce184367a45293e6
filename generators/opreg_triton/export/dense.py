"""Where things lie in row-major tensors, as expressions in the extents of the spec's axes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from opreg.runtime.dispatch import Dim, Signature, Step, is_parts


class Place(NamedTuple):
    """Of one port. Each product is a list of factors, of which an empty one is 1."""

    tensor: str
    start: Sequence[Sequence[str]]  # products, to be added
    strides: Mapping[str, Sequence[str]]  # by axis


def places_of(signature: Signature, step: Step, extents: Mapping[str, str]) -> dict[str, Place]:
    """By the op's port or temporary, for those that a step uses."""
    used = {access.source for access in (*step.reads, *step.writes)}
    found = {
        name: _place(name, [Dim((axis,)) for axis in axes], 0, 0, extents)
        for name, _, axes in step.temporaries
    }
    for operand in (*signature.inputs, *signature.outputs):
        for port, segment, part, _ in (window for window in operand.windows if window.port in used):
            found[port] = _place(operand.name, operand.shape, segment, part, extents)
    return found


def shapes_of(signature: Signature, step: Step) -> dict[str, tuple[Dim, ...]]:
    """Of the tensors that a function may pass a copy of: those that are always there, and not updated."""
    updated = {output.updates for output in signature.outputs}
    found = {name: tuple(Dim((axis,)) for axis in axes) for name, _, axes in step.temporaries}
    for operand in (*signature.inputs, *signature.outputs):
        is_tensor = operand.default is None and not operand.bare
        if is_tensor and not operand.updates and operand.name not in updated:
            found[operand.name] = operand.shape
    return found


def stacked_place(
    tensor: str, shape: Sequence[Dim], part: int, count: int, extents: Mapping[str, str]
) -> Place:
    """Of one of `count` tensors of this shape, after `torch.stack(..., -2)`."""
    return _place(tensor, [*shape[:-1], Dim((count,)), shape[-1]], 0, part, extents)


def offset_of(moves: Iterable[tuple[str, Sequence[str]]]) -> str:
    """From indices and the factors of their strides: `(n * C + c) * H + h`, worked out in 64 bits."""
    terms: list[str] = []
    position, stride = "", list[str]()
    for index, factors in sorted(moves, key=lambda move: -len(move[1])):
        outer = stride[: len(stride) - len(factors)]
        if position and stride == [*outer, *factors]:
            position = f"{_times(position, outer)} + {index}"
        else:
            terms += [_times(position, stride)] if position else []
            position = f"{index}.to(tl.int64)" if factors else index
        stride = list(factors)
    return " + ".join([*terms, _times(position, stride)])


def _times(position: str, factors: Sequence[str]) -> str:
    return " * ".join([f"({position})" if factors and " + " in position else position, *factors])


def _place(tensor: str, shape: Sequence[Dim], segment: int, part: int, extents: Mapping[str, str]) -> Place:
    start, strides = [], {}
    inner: list[str] = []  # the factors of what one step along a dim passes over
    for whole in reversed(shape):
        start += [[*_factors(before, extents), *inner] for before in whole.segments[:segment]]
        stride = inner
        for factor in reversed((whole.segments[segment] if whole.segments else whole).factors):
            if not is_parts(factor):
                strides[str(factor)] = stride
            elif part and factor != 1:
                start.append([str(part), *stride] if part > 1 else stride)
            stride = [*_factors(Dim((factor,)), extents), *stride]
        inner = [*_factors(whole, extents), *inner]
    return Place(tensor, start, strides)


def _factors(dim: Dim, extents: Mapping[str, str]) -> list[str]:
    if dim.segments:
        return [f"({' + '.join(' * '.join(_factors(each, extents)) or '1' for each in dim.segments)})"]
    return [str(f) if is_parts(f) else extents[str(f)] for f in dim.factors if f != 1]
