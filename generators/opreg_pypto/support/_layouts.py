"""From a call's strided tensors to what a kernel takes: contiguous tensors of two to four axes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opreg.runtime import dispatch

from ._forms import Form, Tiling, fit

MAX_ELEMENTS = 2**31 - 1


class Layout(NamedTuple):
    """The axes of a kernel's tensors.

    `groups` says what each axis covers. Neighbours that cover the same groups take a run each, so that an
    operand can broadcast along one of them. An axis that covers nothing has one element.
    """

    groups: tuple[tuple[str, ...], ...]
    spans: Mapping[str, tuple[int, ...]]  # by tensor: the axes along which it may have several elements
    reduced: int | None = None
    inner: bool = False  # the last axis takes the runs that lie, in memory, within the axis before it
    broadcasting: tuple[str, ...] = ()  # tensors that a call may give with fewer axes
    parts: Mapping[str, int] = {}  # by tensor that has parts: the axis that they lie along

    @property
    def is_interleaved(self) -> bool:
        return not self.groups[-1]


class Window(NamedTuple):
    """A tensor's elements in the kernel's order, as `sizes` and `strides`, and the `shape` that it sees."""

    tensor: str | None
    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    shape: tuple[int, ...]
    spans: tuple[bool, ...]

    @property
    def is_dense(self) -> bool:
        return self.strides == dispatch.dense_strides(self.sizes)


class Arrangement(NamedTuple):
    """A call in a layout."""

    layout: Layout
    runs: Sequence[Sequence[dispatch.Run]]  # by axis

    @property
    def extents(self) -> list[int]:
        return [math.prod(run.extent for run in runs) for runs in self.runs]

    def form(self, tiling: Tiling, can_split: bool) -> Form:
        layout = self.layout
        return fit(
            self.extents, layout.reduced, tiling, interleaved=layout.is_interleaved, held=not can_split
        )

    def window(self, name: str, plan: dispatch.Plan) -> Window:
        """For a port, or a tensor with parts. For any other name, only the shape has a meaning."""
        parts_axis = self.layout.parts.get(name)
        if parts_axis is None:
            ports = [name] if name in plan.ports else []
        else:
            ports = [port for port in plan.ports if plan.ports[port].tensor == name]
        steps: list[tuple[int, int]] = []
        shape, spans = [], []
        for axis, runs in enumerate(self.runs):
            along = [(run.extent, run.strides[ports[0]] if ports else 0) for run in runs]
            is_spanned = axis in self.layout.spans[name]
            if is_spanned and name in self.layout.broadcasting and axis != parts_axis:
                is_spanned = not along or any(stride for _, stride in along)
            if not is_spanned:
                along = []
            if axis == parts_axis:
                along.insert(0, (len(ports), plan.ports[ports[1]].offset))
            steps += along
            shape.append(math.prod(size for size, _ in along))
            spans.append(is_spanned or axis == parts_axis)
        if math.prod(shape) > MAX_ELEMENTS:
            raise ValueError(
                f"{name} has {math.prod(shape)} elements, and PyPTO takes at most {MAX_ELEMENTS}"
            )
        sizes, strides = tuple(size for size, _ in steps), tuple(stride for _, stride in steps)
        tensor, offset = plan.ports[ports[0]][:2] if ports else (None, 0)
        return Window(tensor, offset, sizes, strides, tuple(shape), tuple(spans))


def arrange(layouts: Sequence[Layout], plan: dispatch.Plan) -> tuple[int, Arrangement]:
    """Which of a family's layouts a call takes, and how. The second serves if its inner axis has a run."""
    last = Arrangement(layouts[-1], _runs_by_axis(layouts[-1], plan))
    if len(layouts) == 1 or last.runs[-1]:
        return len(layouts) - 1, last
    return 0, Arrangement(layouts[0], _runs_by_axis(layouts[0], plan))


def _runs_by_axis(layout: Layout, plan: dispatch.Plan) -> list[list[dispatch.Run]]:
    def runs_of(groups: Sequence[str]) -> list[dispatch.Run]:
        return [run for run in dispatch.collapse(plan, groups) if run.extent != 1]

    found: list[list[dispatch.Run]] = [[] for _ in layout.groups]
    for groups in set(layout.groups):
        axes = [axis for axis, covered in enumerate(layout.groups) if covered == groups]
        runs = runs_of(groups)
        if layout.inner and groups == layout.groups[-1]:
            stored = [name for name, port in plan.ports.items() if port.tensor]
            widest = max(reversed(stored), key=lambda name: len(plan.ports[name].strides))
            step = runs_of(layout.groups[-2])[-1:]
            limit = step[0].strides[widest] if step else math.inf
            inner = found[axes.pop()] = [run for run in runs if 0 < run.strides[widest] < limit]
            runs = [run for run in runs if not any(run is taken for taken in inner)]
        while runs and len(axes) > 1:
            found[axes.pop()] = [runs.pop()]
        found[axes[0]] = runs
    return found
