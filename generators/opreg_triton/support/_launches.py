"""Turn the dispatcher's plan for a call into kernel launches, as plain data."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import triton.language as tl

from opreg.runtime import dispatch

from ._machine import Machine
from ._schedule import Problem, Tiling, ceil_div, choose

POINTWISE_LAYOUTS = ("flat", "tiles", "strided")
REDUCING_LAYOUTS = ("rows", "chunks", "strided")
MAIL = "the mail"  # not an identifier, so no port has this name
_LARGEST_GRID = 2**31 - 1
_WORTH_A_LAUNCH = 2**20  # elements


class Kernels(NamedTuple):
    """The kernels for dtypes that share a formula, and what their parameters stand for."""

    tiled: Any
    ports: tuple[str, ...]
    # By dtypes and Ascend architecture, the elements of a tile in each layout.
    budgets: Mapping[str, Mapping[str, tuple[int, ...]]]
    scalars: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    streamed: Any = None
    reductions: tuple[tuple[int, str], ...] = ()  # the pass and the dtype of each
    reads: int = 0  # passes that go over the row


class Pointer(NamedTuple):
    tensor: str
    offset: int


class Launch(NamedTuple):
    kernel: Any
    programs: int
    tiling: Tiling
    args: tuple[Any, ...]


class Work(NamedTuple):
    launches: list[Launch]
    scratch: dict[str, tuple[str, int]]  # dtype and elements; only MAIL must start as zeros


class _Axis(NamedTuple):
    extent: int
    strides: Mapping[str, int]  # by port; one that is missing is 0
    is_reduced: bool = False


_UNIT = _Axis(1, {})


def work_for(
    kernels: Kernels, plan: dispatch.Plan, outputs: Sequence[str], machine: Machine, budgets: Sequence[int]
) -> Work:
    layouts = REDUCING_LAYOUTS if kernels.reads else POINTWISE_LAYOUTS
    call = _Call(kernels, plan, outputs, machine)
    axes = call.arrange()
    tiling = choose(call.problem(axes), machine, dict(zip(layouts, budgets, strict=True)))
    launches = call.streamed(axes, tiling) if tiling.streams else call.tiled(axes, tiling)
    return Work(list(launches), call.scratch)


class _Call:
    def __init__(
        self, kernels: Kernels, plan: dispatch.Plan, outputs: Sequence[str], machine: Machine
    ) -> None:
        self.kernels, self.plan, self.machine = kernels, plan, machine
        self.scratch: dict[str, tuple[str, int]] = {}
        self.origins: dict[str, Pointer | float | None]
        self.origins = {name: self._origin(plan.ports[name]) for name in kernels.ports}
        self.memory = {name: at.tensor for name, at in self.origins.items() if isinstance(at, Pointer)}
        self.written = {name for name, tensor in self.memory.items() if tensor in outputs}

    def _origin(self, port: dispatch.Port) -> Pointer | float:
        if port.tensor is None:
            return port.offset
        if 0 in self.plan.tensors[port.tensor].shape:  # it may have no address
            return 0
        return self.plan.constants.get(port.tensor, Pointer(port.tensor, port.offset))

    def arrange(self) -> list[_Axis]:
        """The plan's axes in the kernel's order, which ends in the tile's rows and columns."""
        plan = self.plan
        axes = [
            _Axis(
                extent,
                {name: (*p.kept, *p.reduced)[k] for name, p in plan.ports.items()},
                k >= len(plan.kept),
            )
            for k, extent in enumerate(plan.kept + plan.reduced)
        ]
        # The innermost axis serves unless it is short and another is longer.
        reduced = range(len(axes) - 1, len(plan.kept) - 1, -1)
        columns = axes.pop(max(reduced, key=lambda k: min(axes[k].extent, 256) or math.inf, default=-1))
        if not plan.reduced and self.machine.arch == "cuda" and not self._transposes(axes[-1:], columns):
            return [*(axes or [_UNIT]), columns]  # a flat tile follows memory
        fitness = [
            (self._transposes([axis], columns), min(axis.extent, 64), k) for k, axis in enumerate(axes)
        ]
        rows = axes.pop(max(fitness)[-1]) if axes else _UNIT
        return [*axes, rows, columns]

    def _transposes(self, rows: Sequence[_Axis], columns: _Axis) -> bool:
        return any(
            axis.strides.get(name) == 1 < columns.strides[name] for axis in rows for name in self.memory
        )

    def problem(self, axes: Sequence[_Axis]) -> Problem:
        *outer, rows, columns = axes
        varying = [tensor for name, tensor in self.memory.items() if columns.strides[name]]
        dtypes = [self.plan.tensors[tensor].dtype for tensor in varying or self.memory.values()]
        return Problem(
            matrices=math.prod(axis.extent for axis in outer),
            rows=rows.extent,
            columns=columns.extent,
            reads=self.kernels.reads,
            is_scattered=columns.extent > 0 and any(axis.is_reduced for axis in axes[:-1]),
            dense_columns=all(columns.strides[name] <= 1 for name in self.memory),
            dense_rows=all(rows.strides.get(name, 0) <= 1 for name in self.memory),
            is_transposed=self._transposes([rows], columns),
            itemsizes=tuple(dispatch.ITEMSIZE[dtype] for dtype in dtypes),
        )

    def tiled(self, axes: Sequence[_Axis], tiling: Tiling) -> Iterator[Launch]:
        """One visit to each tile."""
        if not axes[-1].extent:
            axes = _kept(axes)
        parts = max(ceil_div(axes[-1].extent, tiling.columns), 1)
        for box, shifts in _boxes(axes, self.machine.arch == "cuda" and tiling.rows is None):
            n0, n1, n2, n3 = (axis.extent for axis in box)
            if tiling.rows is None:
                size = n0 * n1 * n2 * n3
                divisors = [
                    n if size > inner else None for n, inner in ((n1, n1 * n2 * n3), (n2, n2 * n3), (n3, n3))
                ]
                yield self._launch(
                    _unwrapped(box), shifts, tiling, ceil_div(size, tiling.columns), [size, None, *divisors]
                )
                continue
            count = n0 * n1 * ceil_div(n2, tiling.rows) * parts
            geometry: list[Any] = [None, parts if parts > 1 else None, n1 if n0 * n1 > 1 else None, n2, n3]
            if self.kernels.reads > 1:
                mail = Pointer(MAIL, self.scratch.get(MAIL, ("", 0))[1]) if parts > 1 else None
                if mail:
                    boxes = len(self.kernels.reductions) * count // parts
                    self.scratch[MAIL] = "int64", mail.offset + boxes * (parts + 1)
                geometry.append(mail)
            yield self._launch(box, shifts, tiling, count, geometry)

    def streamed(self, axes: Sequence[_Axis], tiling: Tiling) -> Iterator[Launch]:
        """All passes in one launch if a program has its rows to itself, and otherwise a launch for each."""
        passes = [number for number, _ in self.kernels.reductions]
        partials = [f"partial {k}" for k in range(len(passes))]
        length = ceil_div(ceil_div(axes[-1].extent, tiling.columns), tiling.parts) * tiling.columns
        parts = ceil_div(axes[-1].extent, length)
        results = math.prod(axis.extent for axis in axes if not axis.is_reduced)
        slots = math.prod(axis.extent for axis in axes[:-1] if axis.is_reduced) * parts
        if slots == 1:
            self.origins |= dict.fromkeys(partials)
            yield from self._passes(axes, tiling, 2 ** (max(passes) + 2) - 1, 1, None, None)
            return

        # The partial results lie so that the tile that combines them is dense along its last axis.
        result_step, slot_step = (slots, 1) if tiling.axis == 1 else (1, results)
        steps, to_result = [], []
        for k, axis in enumerate(axes):
            inner = [a.extent for a in axes[k + 1 : -1] if a.is_reduced == axis.is_reduced]
            step = math.prod(inner) * (slot_step * parts if axis.is_reduced else result_step)
            steps.append(step if k < len(axes) - 1 else slot_step)
            to_result.append(steps[-1] if k == len(axes) - 1 or not axis.is_reduced else 0)
        for name, (_, dtype) in zip(partials, self.kernels.reductions, strict=True):
            self.scratch[name] = _computed_in(self.plan.dtypes.get(dtype, dtype)), results * slots

        for number in range(max(passes) + 2):
            known = {name: at for name, at in zip(partials, passes, strict=True) if at <= number}
            self.origins |= {name: Pointer(name, 0) if name in known else None for name in partials}
            self.written = self.written - set(partials) | {name for name in known if known[name] == number}
            walked = [
                axis._replace(
                    strides={
                        **axis.strides,
                        **{n: (steps if known[n] == number else to_result)[k] for n in known},
                    }
                )
                for k, axis in enumerate(axes)
            ]
            if number < self.kernels.reads:
                yield from self._passes(walked, tiling, 2**number, parts, length, slots)
            else:
                yield from self._passes(_kept(walked), tiling, 2**number, 1, None, slots)

    def _passes(
        self,
        axes: Sequence[_Axis],
        tiling: Tiling,
        passes: int,
        parts: int,
        length: int | None,
        slots: int | None,
    ) -> Iterator[Launch]:
        for box, shifts in _boxes(axes):
            n0, n1, n2, n3 = (axis.extent for axis in box)
            count = n0 * n1 * ceil_div(n2, tiling.rows or 1) * parts
            geometry = [
                length,
                parts if parts > 1 else None,
                n1 if n0 * n1 > 1 else None,
                n2,
                n3,
                slots,
                passes,
            ]
            yield self._launch(box, shifts, tiling, count, geometry)

    def _launch(
        self,
        box: Sequence[_Axis],
        shifts: Mapping[str, int],
        tiling: Tiling,
        count: int,
        geometry: Sequence[Any],
    ) -> Launch:
        """The arguments, in the order of the kernel's parameters."""
        args: list[Any] = []
        reach = 2 * tiling.columns * (tiling.rows or 1) + max(count, *(axis.extent for axis in box))
        is_lone_row = self.machine.arch == "cuda" and self.kernels.reads and box[2].extent == tiling.axis == 1
        for name, origin in self.origins.items():
            strides: list[int | None] = [axis.strides.get(name) or None for axis in box]
            if is_lone_row and strides[3]:
                strides[2] = strides[3] * box[3].extent  # a single row is read as one of many would be
            if name in self.written:  # a store needs an address for each lane
                for k in (3,) if tiling.rows is None else (2, 3):
                    strides[k] = strides[k] or int(box[k].extent <= 1)
            if isinstance(origin, Pointer):
                origin = origin._replace(offset=origin.offset + shifts.get(name, 0))
            elif origin is not None and self.plan.ports[name].tensor is None:
                origin += shifts.get(name, 0)
            args += [origin, *strides]
            reach = max(reach, sum(abs(s or 0) * axis.extent for s, axis in zip(strides, box, strict=True)))

        programs = min(count, _LARGEST_GRID if self.machine.arch == "cuda" else self.machine.cores)
        span = ceil_div(count, programs)
        args += [self.plan.scalars[name] for name in self.kernels.scalars]
        args += [None, None] if self.machine.arch == "cuda" and span == 1 else [count, span]
        args += [*geometry, tiling.rows, tiling.columns, *[tiling.axis] * bool(self.kernels.reads)]
        args.append(tl.int64 if reach >= 2**31 else tl.int32)
        args += [getattr(tl, self.plan.dtypes[name].replace("bool", "int1")) for name in self.kernels.types]
        kernel = self.kernels.streamed if tiling.streams else self.kernels.tiled
        return Launch(kernel, ceil_div(count, span), tiling, tuple(map(_number, args)))


def _number(value: Any) -> Any:
    """Bools travel as integers, since not every Triton passes a bool argument correctly."""
    return int(value) if isinstance(value, bool) else value


def _computed_in(dtype: str) -> str:
    return "float32" if "float" in dtype else "int64" if dtype == "int64" else "int32"


def _kept(axes: Sequence[_Axis]) -> list[_Axis]:
    """Visit each result once, however many rows it has."""
    return [*(axis._replace(extent=1) if axis.is_reduced else axis for axis in axes[:-1]), axes[-1]]


def _boxes(axes: Sequence[_Axis], aligns: bool = False) -> Iterator[tuple[list[_Axis], dict[str, int]]]:
    """Cover the axes with boxes of four, each with its ports' offsets, by looping over the shortest."""
    surplus = sorted(range(len(axes) - 2), key=lambda k: axes[k].extent)[: max(len(axes) - 4, 0)]
    box = [*[_UNIT] * 2, *(axis for k, axis in enumerate(axes) if k not in surplus)][-4:]
    for position in itertools.product(*(range(axes[k].extent) for k in surplus)):
        shifts = {
            name: sum(i * axes[k].strides.get(name, 0) for i, k in zip(position, surplus, strict=True))
            for name in axes[-1].strides
        }
        yield from _aligned(box, shifts) if aligns else [(box, shifts)]


def _aligned(box: list[_Axis], shifts: dict[str, int]) -> list[tuple[list[_Axis], dict[str, int]]]:
    """CUDA's wide accesses need a size that 16 divides, so a large box's tail gets its own launch."""
    size = math.prod(axis.extent for axis in box)
    if size < _WORTH_A_LAUNCH or size % 16 == 0:
        return [(box, shifts)]
    k, axis = next((k, axis) for k, axis in enumerate(box) if axis.extent > 1)
    body = axis.extent // 16 * 16
    pieces = [
        (body, shifts),
        (axis.extent - body, {n: s + body * axis.strides[n] for n, s in shifts.items()}),
    ]
    return [([*box[:k], axis._replace(extent=n), *box[k + 1 :]], moved) for n, moved in pieces if n]


def _unwrapped(box: Sequence[_Axis]) -> list[_Axis]:
    """The box for indices that run on: each stride leaves out what the next axis has covered by then."""
    axes = [axis._replace(extent=math.prod(a.extent for a in box[: k + 1])) for k, axis in enumerate(box)]
    for k, (axis, inner) in enumerate(itertools.pairwise(box)):
        strides = {
            n: axis.strides.get(n, 0) - inner.extent * inner.strides.get(n, 0) for n in box[-1].strides
        }
        axes[k] = _Axis(axes[k].extent, strides if axes[k].extent > 1 else {})
    return axes
