"""Turn the plan of one step into kernel launches, as plain data."""

import copy
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import triton.language as tl

from opreg.runtime import dispatch

from . import _blocks
from ._arguments import (
    INT32_REACH,
    Pointer,
    Scratch,
    arguments_for,
    computed_in,
    dtype_constants,
    zero_stride,
)
from ._axes import Axis
from ._boxes import UNIT, Run, boxes
from ._launches import Launch, Work
from ._machine import Machine
from ._schedule import NARROWEST, Tiling, ceil_div, power_of_two
from ._step_axes import PARTIAL, SHARE, StepAxes, block_of, place_of

_HAS_ATOMICS = ("float32", "int32", "int64")


class Nest(NamedTuple):
    """The kernels of one step, for the variants that one text serves."""

    step: int
    # By variants and Ascend architecture, the elements of a tile that is dense, and of one that is not.
    # There may be a third: the longest row that a tile holds with a single buffer.
    tiles: Mapping[str, Mapping[str, tuple[int, ...]]]
    held: Any = None
    streamed: Any = None
    split: tuple[Any, ...] = ()  # one for each stage
    temporaries: Mapping[str, str] = {}  # between those stages: the dtype or type variable of each
    atomic: Any = None  # on CUDA alone, from the op's module in `_cuda`
    indexed: tuple[str, ...] = ()  # the axes along which a subscript varies. Ascend takes these by one
    shifted: tuple[str, ...] = ()  # the axes along which a load is shifted
    windows: tuple[tuple[str, str, str], ...] = ()  # each such axis, a port, and its axis if that differs
    is_online: bool = False  # its loops reduce each trip's tile, which few warps do sooner than many
    optional: Mapping[str, float] = {}  # the inputs whose pointer may be None, and their value then
    renamed: Mapping[str, str] = {}  # by parameter, a scalar whose own name the kernels cannot use

    @property
    def programs(self) -> dict[str, tuple[Any, ...]]:
        singles = {"held": self.held, "streamed": self.streamed, "atomic": self.atomic}
        found = {name: (kernel,) for name, kernel in singles.items() if kernel is not None}
        return {**found, "split": self.split} if self.split else found

    def call(
        self, signature: dispatch.Signature, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int]
    ) -> "NestCall":
        return NestCall(StepAxes(signature, self.step), self, plan, machine, budgets)


class NestCall:
    """A step's runs on its kernels' axes, and the tile that suits them."""

    tensors_to_copy = ()

    def __init__(
        self, axes: StepAxes, nest: Nest, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int]
    ) -> None:
        self.axes, self.nest, self.plan, self.machine = axes, nest, plan, machine
        self.budgets = dict(
            zip((f"step {nest.step + 1}", "strided", "whole"), budgets or (0, 0), strict=False)
        )
        self.runs, self.surplus = self._arrange()
        self.extents = {axis: run.extent for axis, run in self.runs.items()}
        written = [plan.tensors[str(plan.ports[access.port].tensor)] for access in axes.step.writes]
        is_atomic = nest.atomic is not None and all(view.dtype in _HAS_ATOMICS for view in written)
        self.grid = [*axes.by_one, *axes.grid] if is_atomic else axes.grid

        loops = self._loops() if machine.arch == "cuda" else self._without_shifted_rows(self._loops())
        dense, strided, *_ = self.budgets
        layout = dense if not loops.order or self._is_dense(loops.order[0]) else strided
        if machine.arch == "cuda":
            tile = _blocks.on_cuda(loops, machine)
        else:
            tile = _blocks.on_ascend(loops, machine, self.budgets[layout])
        if layout == dense and (
            whole := _blocks.whole_row(loops, machine, tile, self.budgets.get("whole", 0))
        ):
            tile, layout = whole, "whole"
        if self._is_scattered():
            tile = tile._replace(program="split")
        self.tile = tile._replace(program="atomic") if is_atomic else tile
        self.tiling = Tiling(
            rows=None,
            columns=tile.elements,
            program=self.tile.program,
            shares=tile.shares,
            warps=_blocks.warps_for(tile, loops),
            layout=layout,
            double_buffered=layout != "whole",
        )
        self.stages = _blocks.stages_for(tile, loops) if machine.is_cuda else 1
        self.kernels = nest.programs[self.tile.program]
        self.tiles_each = self.dealt(tile.trips(self.extents, self.grid))

    def in_stretches(self, axis: Axis, longest: int, stretch: int) -> "NestCall":
        """With each program taking a stretch of the grid's outermost axis, in tiles of a bounded length."""
        call, block = copy.copy(self), min(self.tile.blocks.get(axis, 1), longest)
        blocks = {**self.tile.blocks, axis: block}
        call.tile = self.tile._replace(blocks={each: length for each, length in blocks.items() if length > 1})
        inner = [each for each in self.grid if each != axis]
        call.tiles_each = stretch // block * call.tile.trips(self.extents, inner)
        return call

    @property
    def cuts(self) -> list[tuple[int, int]]:
        """The extent and the tile of each axis."""
        return [(self.extents[axis], self.tile.blocks.get(axis, 1)) for axis in self.axes.looped]

    def work(self) -> Work:
        scratch: dict[str, Scratch] = {}
        origins = self._origins(scratch)
        if self.tile.program == "split":
            launches = self._split(origins, scratch)
        else:
            launches = self._launches(self.kernels[0], origins, self.runs, self.surplus, self.tile.blocks)
        return Work(list(launches), scratch)

    def dealt(self, n_tiles: int) -> int:
        """The tiles of one program."""
        return 1 if self.machine.arch == "cuda" else ceil_div(n_tiles, self.machine.cores)

    def _arrange(self) -> tuple[dict[Axis, Run], list[Run]]:
        """A run for each axis, and those of `...` that are left over, for the host to loop over."""
        plan, owners = self.plan, self.axes.owners
        strides: dict[str, dict[str, int]] = {}  # by the spec's axis, and then by owner
        for name, port in plan.ports.items():
            subscripts = zip(self.axes.accesses[name].subscripts, port.subscripts, strict=True)
            for axis, stride in (*port.strides.items(), *subscripts):
                strides.setdefault(axis, {})[owners[name]] = stride
        rest = self.axes.of([dispatch.REST])
        runs = {
            axis: Run(plan.extents[axis.covers[0]], strides.get(axis.covers[0], {}), axis in self.axes.row)
            for axis in self.axes.all
            if axis not in rest
        }
        if not set(rest) & set(self.axes.all):
            return runs, []
        spelt = tuple(axis for axis in plan.extents if axis.startswith(dispatch.REST))
        collapsed = [
            Run(
                run.extent,
                {owners[port]: step for port, step in run.strides.items()},
                rest[0] in self.axes.row,
            )
            for run in dispatch.collapse(plan._replace(groups={"rest": spelt}), ["rest"])
        ]
        if any(run.extent == 0 for run in collapsed):
            collapsed = [run for run in collapsed if run.extent == 0][:1]
        *surplus, outer, inner = [UNIT, UNIT, *collapsed]
        return {**runs, **dict(zip(rest, (outer, inner), strict=True))}, surplus[2:]

    def _is_scattered(self) -> bool:
        """Whether the host loops over runs of the row, so that several launches add to one result."""
        if not any(run.is_reduced for run in self.surplus):
            return False
        if not self.nest.split:
            raise ValueError("the axes that `topk` chooses along do not merge; pass contiguous tensors")
        return True

    def _loops(self) -> _blocks.Loops:
        """Each tensor votes, with its bytes, for the axis along which its elements are closest."""
        axes = [axis for axis in (*self.grid, *self.axes.row) if self.extents[axis] > 1]
        if self.machine.arch != "cuda":
            axes = [axis for axis in axes if axis.covers[0] not in self.nest.indexed]
        if self.axes.signature.batch_invariant and self.axes.row:
            return self._invariant_loops()
        votes = dict.fromkeys(axes, 0)
        heaviest, itemsize, leader = 0, 4, ""
        for name, port in self.plan.ports.items():
            owner = self.axes.owners[name]
            moving = [axis for axis in self.axes.looped if self.runs[axis].stride(owner)]
            if port.tensor is None or not set(moving) & set(axes):
                continue
            closest = min(moving, key=lambda axis: self.runs[axis].stride(owner))
            if port.subscripts:
                moving += [axis for axis in self.axes.looped if axis.covers[0] in self.nest.indexed]
            width = dispatch.ITEMSIZE[self.plan.tensors[port.tensor].dtype]
            elements = math.prod(self.extents[axis] for axis in set(moving))
            if closest in votes:
                votes[closest] += elements * width
            if (elements, -width) >= (heaviest, -itemsize):
                heaviest, itemsize, leader = elements, width, owner
        most = max(votes.values(), default=0)
        rivals = sorted((axis for axis in axes if 4 * votes[axis] >= most > 0), key=lambda axis: -votes[axis])
        others = [axis for axis in axes if axis not in rivals]
        others.sort(key=lambda axis: (not self.runs[axis].stride(leader), self.runs[axis].stride(leader)))
        programs = self.nest.programs.keys() - ({"held"} if self._is_scattered() else set())
        order = [*rivals, *others]
        # By read, the bytes from one element of a tile to the next: 0 if it does not vary along the tile.
        widths = [
            dispatch.ITEMSIZE[self.plan.tensors[port.tensor].dtype]
            if order and self.runs[order[0]].stride(self.axes.owners[name])
            else 0
            for name, port in self.plan.ports.items()
            if port.tensor and self.axes.accesses[name] in self.axes.step.reads
        ]
        return _blocks.Loops(
            self.extents,
            self.grid,
            self.axes.row,
            order,
            programs,
            is_transposed=len(rivals) > 1,
            itemsize=itemsize,
            widths=widths,
            is_online=self.nest.is_online,
        )

    def _without_shifted_rows(self, loops: _blocks.Loops) -> _blocks.Loops:
        """Before ascendnpu-ir 1.2.0, a load of several rows that start past the first lane misplaces them."""
        if not loops.order or loops.order[0].covers[0] not in self.nest.shifted:
            return loops
        held = [] if "streamed" in loops.programs else [axis for axis in loops.order if axis in loops.row]
        return loops._replace(order=held or loops.order[:1], is_transposed=False)

    def _invariant_loops(self) -> _blocks.Loops:
        """A tile spans the row alone, or else none of it. So no extent of the grid bears on a row's sums."""
        free = [axis for axis in self.axes.looped if axis.covers[0] not in self.nest.indexed]
        spanned = [axis for axis in free if axis in self.axes.row] or [a for a in free if a in self.grid]
        order = [axis for axis in reversed(spanned) if self.extents[axis] > 1]
        programs = self.nest.programs.keys() - ({"held"} if self._is_scattered() else set())
        return _blocks.Loops(self.extents, self.grid, self.axes.row, order, programs, is_invariant=True)

    def _is_dense(self, axis: Axis) -> bool:
        """Whether each tensor that the kernels move along an axis steps by one element there."""
        kernel = next(iter(self.nest.programs.values()))[0]
        owners = [
            self.axes.owners[name]
            for name, port in self.plan.ports.items()
            if port.tensor and not self._is_left_out(port.tensor)
        ]
        moved = [owner for owner in owners if f"{owner}_stride_{axis.label}" in kernel.arg_names]
        strides = [self.runs[axis].stride(owner) for owner in moved]
        for window, port, stepped in self.nest.windows:
            if window in axis.covers:
                strides.append(self.runs[self.axes.of([stepped])[0]].stride(self.axes.owners[port]))
        return all(stride == 1 for stride in strides)

    def _is_left_out(self, tensor: str) -> bool:
        is_optional = tensor in self.nest.optional and tensor in self.plan.constants
        return is_optional and repr(float(self.plan.constants[tensor])) == repr(self.nest.optional[tensor])

    def _origins(self, scratch: dict[str, Scratch]) -> dict[tuple[str, str], Pointer | None]:
        """By source and owner. A number, or a tensor that may have no address, gets one element."""
        origins: dict[tuple[str, str], Pointer | None] = {}
        # The stand-in for an empty axis comes with a subscripted port, and serves the others too.
        for name, port in sorted(self.plan.ports.items(), key=lambda item: len(item[1].subscripts)):
            key = self.axes.accesses[name].source, self.axes.owners[name]
            if port.tensor is None or self._is_left_out(port.tensor):
                origins[key] = None
                continue
            view = self.plan.tensors[port.tensor]
            origins[key] = Pointer(port.tensor, port.offset)
            if port.tensor in self.plan.constants or 0 in view.shape:
                dtype = "float32" if "float" in view.dtype else view.dtype
                scratch[f"_{port.tensor}"] = Scratch(dtype, 1, self.plan.constants.get(port.tensor))
                origins[key] = Pointer(f"_{port.tensor}", 0)
        return origins

    def _split(
        self, origins: Mapping[tuple[str, str], Pointer | None], scratch: dict[str, Scratch]
    ) -> Iterator[Launch]:
        """A temporary has a partial result for each share, and for each launch along the row."""
        blocks, shares = dict(self.tile.blocks), self.tile.shares
        launched = [run for run in self.surplus if run.is_reduced]
        partials = shares * math.prod(run.extent for run in launched)
        # The partials take the place of the row's innermost axis in the tile, and lie in memory likewise.
        inner = next((axis for axis in blocks if axis in self.axes.row), None)
        order = [PARTIAL if axis == inner else axis for axis in blocks if axis == inner or axis in self.grid]
        order += [axis for axis in (PARTIAL, *self.grid) if axis not in order]
        runs = {**self.runs, PARTIAL: Run(partials, {}), SHARE: Run(shares, {})}
        names, size = self.nest.temporaries, 1

        def stepping(run: Run, stride: int, temporaries: Sequence[str] = tuple(names)) -> Run:
            return run._replace(strides={**run.strides, **dict.fromkeys(temporaries, stride)})

        for axis in order:
            runs[axis], size = stepping(runs[axis], size), size * runs[axis].extent
        runs[SHARE] = runs[SHARE]._replace(strides=runs[PARTIAL].strides)
        steps, along_row = [], shares * runs[PARTIAL].stride(next(iter(names)))
        for run in self.surplus:
            if run.is_reduced:
                steps.append(along_row)
                along_row *= run.extent
            else:
                steps.append(size)
                size *= run.extent

        origins = dict(origins)
        for name, dtype in names.items():
            own = f"_{name}_of_{self.nest.step}"
            scratch[own] = Scratch(computed_in(self.plan.dtypes.get(dtype, dtype)), size)
            origins[name, name] = Pointer(own, 0)
        for kernel in self.nest.split:
            is_shared = SHARE.extent in kernel.arg_names
            written = [name for name in names if f"{name}_stride_{SHARE.label}" in kernel.arg_names]
            # A reader takes all of a result's partials, wherever on the row it is.
            surplus = [
                stepping(run, step, written if run.is_reduced else list(names))
                for run, step in zip(self.surplus, steps, strict=True)
                if is_shared or not run.is_reduced
            ]
            yield from self._launches(kernel, origins, runs, surplus, blocks, inner, size)

    def _launches(
        self,
        kernel: Any,
        origins: Mapping[tuple[str, str], Pointer | None],
        runs: Mapping[Axis, Run],
        surplus: Sequence[Run],
        blocks: Mapping[Axis, int],
        partials_like: Axis | None = None,
        reach: int = 0,
    ) -> Iterator[Launch]:
        n_tiles = self.tile.trips(self.extents, self.grid)
        tiles_each = self.tiles_each
        if SHARE.extent in kernel.arg_names:
            n_tiles *= self.tile.shares
            tiles_each = self.dealt(n_tiles)
        values: dict[str, Any] = {**dtype_constants(self.plan), "tiles_each": tiles_each, "RANK": len(blocks)}
        values["STAGES"] = self.stages
        places = {axis: len(blocks) - 1 - k for k, axis in enumerate(blocks)}
        if partials_like:
            block = power_of_two(runs[PARTIAL].extent, 2, blocks[partials_like])
            is_innermost = self.machine.arch != "cuda" and places[partials_like] == len(blocks) - 1
            blocks = {**blocks, PARTIAL: max(block, NARROWEST) if is_innermost else block}
            places[PARTIAL] = places[partials_like]
        zero = zero_stride(self.machine)
        owners = {owner for _, owner in origins}
        for axis, run in runs.items():
            values |= {axis.extent: run.extent, block_of(axis): blocks.get(axis, 1)}
            values |= {f"{owner}_stride_{axis.label}": run.stride(owner) or zero for owner in owners}
            values[place_of(axis)] = places.get(axis)
        padded = {axis: run._replace(extent=run.extent + blocks.get(axis, 1)) for axis, run in runs.items()}
        values["INDEX"] = _index_type(list(padded.values()), owners, max(reach, n_tiles + tiles_each))
        values["ROW_INDEX"] = _index_type([padded[axis] for axis in self.axes.row], owners, 0)

        for box in boxes((), surplus):
            for (source, owner), origin in origins.items():
                shift = values[f"{owner}_start"] = box.shifts.get(owner, 0)
                values[f"{source}_ptr"] = origin and origin._replace(offset=origin.offset + shift)
            args = arguments_for(kernel, values, self.plan, self.nest.renamed)
            yield Launch(kernel, ceil_div(n_tiles, tiles_each), self.tiling, args)


def _index_type(runs: Sequence[Run], owners: Collection[str], reach: int) -> Any:
    """32 bits if they hold every offset along these runs. Ascend compares 64 one element at a time."""
    reaches = [sum(abs(run.stride(owner)) * run.extent for run in runs) for owner in owners]
    return tl.int64 if max(reach, *reaches, *(run.extent for run in runs)) >= INT32_REACH else tl.int32
