"""From a call's strided tensors to what a kernel takes: contiguous tensors of two to four axes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from opreg.runtime import dispatch

from ._forms import Form, Tiling, fit, tile_for_matrices, view_for_matrices

MAX_ELEMENTS = 2**31 - 1
MAX_TABLE_ROWS = 2**30  # a view of them all is a power of two
MAX_MATRIX_COLUMNS = 65535
POSITIONS = "_positions"  # a tensor that counts along the row, for scans

Size = TypeVar("Size")
Frame = tuple[int | None, ...]  # for each dimension of a value, the kernel's axis that lies along it


class Table(NamedTuple):
    """A tensor that a kernel reads or writes by row number: `start`, plus each subscript times its stride."""

    subscripts: Mapping[str, str]  # by the name of its stride: the spec's axis
    place: tuple[int, int]  # the first and last dimension of a value along which the row number may vary
    folded: tuple[int, ...] = ()  # the kernel's axes that count rows too
    start: str = ""  # the index that does that counting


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
    by_one: tuple[int, ...] = ()  # a view takes one element of these axes
    ordered: tuple[int, ...] = ()  # each trip along these goes on from the one before
    tables: Mapping[str, Table] = {}
    # In a kernel with a matrix product, each value is a matrix, and a tensor is a stack of them.
    frames: Mapping[str, Frame] = {}  # by tensor
    held: tuple[int, ...] = ()  # the products' inner axes
    operands: tuple[str, ...] = ()  # the tensors that the cube unit reads as they are
    multiplied: tuple[str, ...] = ()  # those that it may load straight from their own memory
    ports: Mapping[str, str] = {}  # by a further name, for a port that is read in a second frame

    @property
    def is_interleaved(self) -> bool:
        return not self.groups[-1] and not self.frames

    def frame(self, name: str) -> Frame:
        return self.frames[name] if self.frames else tuple(range(len(self.groups)))

    def matrix(self, name: str, sizes: Sequence[Size], one: Size) -> list[Size]:
        """Of sizes by axis, those along the rows and the columns of a tensor's matrices."""
        return [sizes[k] if k is not None and k in self.spans[name] else one for k in self.frame(name)]

    def stacked(self, name: str) -> list[int]:
        """The axes along which a tensor's matrices are stacked."""
        return [axis for axis in self.spans[name] if axis not in self.frame(name)]

    def dims(self, name: str) -> list[list[int] | None]:
        """The axes in each dimension of a tensor. None stands for a table's rows."""
        own = [[axis] if axis is not None and axis in self.spans[name] else [] for axis in self.frame(name)]
        dims: list[list[int] | None] = [self.stacked(name) + own[0], *own[1:]]
        if name in self.tables:
            first, last = self.tables[name].place
            dims[first : last + 1] = [None]
        return dims if len(dims) > 1 else [[], *dims]

    def form(self, extents: Sequence[int], tiling: Tiling, can_split: bool) -> Form:
        if self.frames:
            view = view_for_matrices(extents, self.held, self.by_one)
            return Form(view, tile_for_matrices(tiling.elements), 1)
        interleaved = self.is_interleaved
        return fit(
            extents, self.reduced, tiling, interleaved=interleaved, held=not can_split, by_one=self.by_one
        )


class Window(NamedTuple):
    """A tensor's elements in the kernel's order, as `sizes` and `strides`, and the `shape` that it sees."""

    tensor: str | None
    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    shape: tuple[int, ...]
    spans: tuple[bool, ...]  # for each axis of each dimension, whether this call gives it

    @property
    def is_dense(self) -> bool:
        steps = zip(self.sizes, self.strides, dispatch.dense_strides(self.sizes), strict=True)
        return 0 in self.sizes or all(size == 1 or stride == dense for size, stride, dense in steps)


Steps = list[tuple[int, int]]  # sizes, each with its stride


class Arrangement(NamedTuple):
    """A call in a layout."""

    layout: Layout
    runs: Sequence[Sequence[dispatch.Run]]  # by axis

    @property
    def extents(self) -> list[int]:
        return [math.prod(run.extent for run in runs) for runs in self.runs]

    def window(self, name: str, plan: dispatch.Plan) -> Window:
        """For a port, a tensor with parts, or an index. For any other name, only the shape has a meaning."""
        layout, parts_axis = self.layout, self.layout.parts.get(name)
        if parts_axis is None:
            ports = [port for port in [layout.ports.get(name, name)] if port in plan.ports]
        else:
            ports = [port for port in plan.ports if plan.ports[port].tensor == name]
        tensor, offset = plan.ports[ports[0]][:2] if ports else (None, 0)
        steps: Steps = []
        shape, spans = [], []
        for dim, axes in enumerate(layout.dims(name)):
            along = [(len(ports), plan.ports[ports[1]].offset)] if dim == parts_axis else []
            spans += [dim == parts_axis] if axes == [] else []
            for axis in axes or ():
                own = self._steps(name, axis, ports[0] if ports else None, plan)
                stays_put = bool(own) and not any(stride for _, stride in own)
                spans.append(not (stays_put and self._may_lack(name, axis)))
                along += own if spans[-1] else []
            if axes is None:
                along = self._rows(name, plan)[0]
            steps += along
            shape.append(math.prod(size for size, _ in along))
        self._check_limits(name, shape)
        sizes, strides = tuple(size for size, _ in steps), tuple(stride for _, stride in steps)
        if name == POSITIONS:
            strides = dispatch.dense_strides(sizes)
        return Window(tensor, offset, sizes, strides, tuple(shape), tuple(spans))

    def strides(self, plan: dispatch.Plan) -> dict[str, int]:
        """What each subscript of each table is multiplied by."""
        found: dict[str, int] = {}
        for name, table in self.layout.tables.items():
            found |= zip(table.subscripts, self._rows(name, plan)[1], strict=False)
        return found

    def _steps(self, name: str, axis: int, port: str | None, plan: dispatch.Plan) -> Steps:
        for owner, table in self.layout.tables.items():
            if name == table.start:
                skipped = len(table.subscripts) + sum(len(self.runs[k]) for k in table.folded if k < axis)
                strides = self._rows(owner, plan)[1][skipped:]
                return [(run.extent, stride) for run, stride in zip(self.runs[axis], strides, strict=False)]
        return [(run.extent, run.strides[port] if port else 0) for run in self.runs[axis]]

    def _may_lack(self, name: str, axis: int) -> bool:
        layout = self.layout
        if name not in layout.broadcasting or axis == layout.parts.get(name):
            return False
        return layout.stacked(name)[:1] in ([], [axis])

    def _rows(self, name: str, plan: dispatch.Plan) -> tuple[Steps, list[int]]:
        """The walk over a table's rows, and the rows that each subscript and each folded run steps over."""
        table, port = self.layout.tables[name], self.layout.ports.get(name, name)
        extents = [max(plan.extents[axis], 1) for axis in table.subscripts.values()]
        steps = list(zip(extents, plan.ports[port].subscripts, strict=True))
        steps += [step for axis in table.folded for step in self._steps(name, axis, port, plan)]
        dims = self.layout.dims(name)
        width = math.prod(self.extents[axis] for axes in dims[dims.index(None) :] for axis in axes or ()) or 1
        if not any(dims[: dims.index(None)]) and all(stride % width == 0 for _, stride in steps):
            # The rows may lie apart, as those of one half of `[P, (2, R)]` do. What lies between is rows too.
            strides = [stride // width for _, stride in steps]
            last = sum(max(size - 1, 0) * stride for (size, _), stride in zip(steps, strides, strict=True))
            if last == 0 or self._has_dense_rows(name, plan):
                return [(last + 1, width)], strides
        order = sorted(range(len(steps)), key=lambda k: -steps[k][1])
        packed = dict(zip(order, dispatch.dense_strides([steps[k][0] for k in order]), strict=True))
        return [steps[k] for k in order], [packed[k] for k in range(len(steps))]

    def _has_dense_rows(self, name: str, plan: dispatch.Plan) -> bool:
        port = self.layout.ports.get(name, name)
        steps = [step for axis in self.layout.spans[name] for step in self._steps(name, axis, port, plan)]
        return tuple(stride for _, stride in steps) == dispatch.dense_strides([size for size, _ in steps])

    def _check_limits(self, name: str, shape: Sequence[int]) -> None:
        limits = [(math.prod(shape), "elements", MAX_ELEMENTS)]
        if name in self.layout.tables:
            limits.append((shape[self.layout.dims(name).index(None)], "rows to index", MAX_TABLE_ROWS))
        if name in self.layout.operands:
            limits.append((shape[-1], "columns for the cube unit", MAX_MATRIX_COLUMNS))
        for count, what, most in limits:
            if count > most:
                raise ValueError(f"{name} has {count} {what}, and PyPTO takes at most {most}")


def arrange(layouts: Sequence[Layout], plan: dispatch.Plan) -> tuple[int, Arrangement]:
    """Which of a family's layouts a call takes, and how. The second serves if its inner axis has a run."""
    last = Arrangement(layouts[-1], _runs_by_axis(layouts[-1], plan))
    if len(layouts) == 1 or last.runs[-1]:
        return len(layouts) - 1, last
    return 0, Arrangement(layouts[0], _runs_by_axis(layouts[0], plan))


def _runs_by_axis(layout: Layout, plan: dispatch.Plan) -> list[list[dispatch.Run]]:
    def runs_of(groups: Sequence[str]) -> list[dispatch.Run]:
        alone = {name: (name,) for name in groups if name not in plan.groups}  # axes, out of their group
        runs = dispatch.collapse(plan._replace(groups=plan.groups | alone), groups)
        return [run for run in runs if run.extent != 1]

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


def stages_for(kernels: Any, extents: Sequence[int], shares: int) -> list[Any]:
    """What a call launches, of the launcher's `Kernels` or the generator's `Programs`."""
    last = [kernels.combine] if kernels.combine else []
    if 0 in extents:  # PyPTO takes no empty tensor, and these stages need none
        return next((list(stages) for axis, stages in kernels.empty.items() if not extents[axis]), last)
    if shares > 1:
        return [*kernels.split, *last]
    return [kernels.targets, kernels.held] if kernels.targets else [kernels.held]
