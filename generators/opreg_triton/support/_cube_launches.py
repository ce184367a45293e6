"""Turn the plan of a step that multiplies matrices into launches, as plain data."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import triton.language as tl

from opreg.runtime import dispatch

from ._arguments import (
    INT32_REACH,
    Pointer,
    Scratch,
    arguments_for,
    computed_in,
    dtype_constants,
    zero_stride,
)
from ._axes import ON_950
from ._cube_axes import HAS_TERMS, OUTER_REST, CubeAxes, Needs, descriptor_of, turn_of
from ._cube_schedule import CubeProblem, choose, cores_of, count_tiles
from ._descriptors import Side, matrices_of
from ._launches import Launch, Work
from ._machine import Machine
from ._schedule import Tiling, ceil_div


class CubeFamily(NamedTuple):
    """The kernels of one step, for the dtypes that one text serves."""

    step: int
    axes: CubeAxes
    needs: Needs
    matrix: tuple[str, ...]  # the dtypes, or type variables, in which products take their operands
    # By variants and Ascend architecture, the elements of a matrix that the vector unit computes.
    tiles: Mapping[str, Mapping[str, tuple[int, ...]]]
    streamed: Any
    split: tuple[Any, ...] = ()  # one for each stage
    temporaries: Mapping[str, tuple[str, tuple[str, ...]]] = {}  # the dtype and the tiled axes of each
    renamed: Mapping[str, str] = {}  # by parameter, a scalar whose own name the kernels cannot use
    owners: Mapping[str, str] = {}  # by port, the stem of its parameters' names, if that is not the port's
    described: Mapping[str, tuple[str, ...]] = {}  # by port that CUDA's copy engine may fetch, its axes

    @property
    def programs(self) -> dict[str, tuple[Any, ...]]:
        if self.split:
            return {"streamed": (self.streamed,), "split": self.split}
        return {"streamed": (self.streamed,)}

    def call(
        self, signature: dispatch.Signature, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int]
    ) -> "CubeCall":
        return CubeCall(self, signature, plan, machine, budgets or (0, 0))


class CubeCall:
    """A plan's runs on the kernels' axes, and the tiles that suit them."""

    def __init__(
        self,
        family: CubeFamily,
        signature: dispatch.Signature,
        plan: dispatch.Plan,
        machine: Machine,
        budgets: Sequence[int],
    ) -> None:
        self.family, self.signature, self.plan, self.machine = family, signature, plan, machine
        self.runs, self.surplus = _runs(family.axes, plan)
        self.budgets = dict(zip((f"step {family.step + 1}", "strided"), budgets, strict=False))
        layout = "strided" if self._with_gaps() else next(iter(self.budgets))
        extents = {axis: run.extent for axis, run in self.runs.items()}
        itemsizes = [dispatch.ITEMSIZE[plan.dtypes.get(dtype, dtype)] for dtype in family.matrix]
        self.has_terms = all(extents[axis] > 0 for axis in (*family.axes.outer, family.axes.depth))
        may_split = bool(family.split) and self.has_terms
        self.problem = CubeProblem(
            family.axes, family.needs, extents, max(itemsizes), may_split, has_int8=1 in itemsizes
        )
        judged = self.problem
        if signature.batch_invariant:  # the order of a sum then follows from the row alone
            many = dict.fromkeys(filter(None, (*family.axes.batch, family.axes.rows)), 2**20)
            judged = judged._replace(extents=extents | many, may_split=False)
        self.tiling = choose(judged, machine, self.budgets[layout])._replace(layout=layout)

    @property
    def tensors_to_copy(self) -> Sequence[str]:
        if self._sums_surplus_runs():
            return list(self.plan.tensors)
        # Ascend pads each element that has a gap to 32 bytes, and a nested axis cannot be cut to make room.
        computed = {axis for matrix in self.family.needs.computed for axis in matrix}
        if self.machine.arch == "cuda" or computed.isdisjoint(self.family.axes.nested):
            return ()
        updated = {name for o in self.signature.outputs if o.updates for name in (o.name, o.updates)}
        views = {name: self.plan.tensors[name] for name in self._with_gaps() if name not in updated}
        return [name for name, view in views.items() if view.strides != dispatch.dense_strides(view.shape)]

    @property
    def cuts(self) -> list[tuple[int, int]]:
        """The extent and the tile of each run that is cut."""
        return [(run.extent, self.tiling.blocks.get(axis, 1)) for axis, run in reversed(self.runs.items())]

    def work(self) -> Work:
        if self._sums_surplus_runs():
            raise ValueError("a `dot` along `...` takes two runs of axes at most; expand what it broadcasts")
        scratch: dict[str, Scratch] = {}
        values = {**self._constants(), **self._ports(scratch), **self._temporaries(scratch)}
        values |= self._descriptors(scratch)
        reach = [count_tiles(self.problem, self.tiling.blocks) * self.tiling.shares]
        reach += [each.size for each in scratch.values()]
        reach += [run.extent + 2 * self.tiling.blocks.get(axis, 1) for axis, run in self.runs.items()]
        for name, port in self.plan.ports.items():
            view = self.plan.tensors.get(port.tensor or "", dispatch.View("", (), ()))
            reach.append(
                sum(abs(stride) * extent for extent, stride in zip(view.shape, view.strides, strict=True))
            )
            reach.append(sum(abs(run.strides[name]) * run.extent for run in self.runs.values()))
        values["INDEX"] = tl.int64 if max(reach) >= INT32_REACH // 2 else tl.int32
        return Work(
            [launch for shifted in self._shifted(values) for launch in self._launches(shifted)], scratch
        )

    def _sums_surplus_runs(self) -> bool:
        """A launch for each further run would leave a sum along `...` in pieces."""
        return bool(self.surplus) and OUTER_REST in self.family.axes.outer

    def _with_gaps(self) -> list[str]:
        """The tensors whose tiles are dense along no axis. Ascend moves those through the vector unit."""
        found = []
        for name, port in self.plan.ports.items():
            # Along an axis of one element, even a port that lacks it is given a stride.
            own = [a for a in self.family.axes.tiled if self.runs[a].extent != 1 or a in port.strides]
            strides = [self.runs[axis].strides[name] for axis in own]
            if port.tensor and any(strides) and 1 not in strides:
                found.append(port.tensor)
        return found

    def _constants(self) -> dict[str, Any]:
        axes, plan = self.family.axes, self.plan
        values = dtype_constants(plan)
        values |= {axes.extent(axis): run.extent for axis, run in self.runs.items()}
        values |= {axes.block(axis): block for axis, block in self.tiling.blocks.items()}
        values |= {axes.any_of(axis): self.runs[axis].extent > 0 for axis in axes.nested}
        values[HAS_TERMS] = self.has_terms
        values[ON_950] = self.machine.arch == "a5"
        values["n_shares"] = self.tiling.shares
        return values

    def _ports(self, scratch: dict[str, Scratch]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        zero = zero_stride(self.machine)
        for name, port in self.plan.ports.items():
            owner = self.family.owners.get(name, name)
            values[f"{owner}_ptr"] = self._origin(port, scratch)
            values[f"{owner}_start"] = port.offset
            is_number = port.tensor in self.plan.constants
            for axis, run in self.runs.items():
                stride = 0 if is_number else run.strides[name]
                values[self.family.axes.stride(owner, axis)] = stride or zero
            for k, stride in enumerate(port.subscripts):
                values[f"{owner}_step_{k}"] = zero if is_number else stride or zero
        return values

    def _descriptors(self, scratch: Mapping[str, Scratch]) -> dict[str, Any]:
        """They pay where the tensor cores' widest instructions run: on narrow types, and from 64 rows up."""
        blocks = self.tiling.blocks
        pays = self.problem.itemsize < 4 and blocks.get(self.family.axes.rows or "", 1) >= 64
        is_wanted = pays and self.machine.kind == self.machine.arch == "cuda" and not self.surplus
        values: dict[str, Any] = {}
        for name, axes in self.family.described.items():
            port, owner = self.plan.ports[name], self.family.owners.get(name, name)
            matrices = None
            if is_wanted and port.tensor and f"_{port.tensor}" not in scratch:  # it is no number, nor empty
                runs = {axis: self.runs[axis] for axis in axes}
                sides = [Side(run.extent, run.strides[name], blocks.get(a, 1)) for a, run in runs.items()]
                itemsize = dispatch.ITEMSIZE[self.plan.tensors[port.tensor].dtype]
                matrices = matrices_of(Pointer(port.tensor, port.offset), sides, itemsize)
            values[descriptor_of(owner)] = matrices
            values[turn_of(owner)] = matrices is not None and matrices.is_turned
        return values

    def _origin(self, port: dispatch.Port, scratch: dict[str, Scratch]) -> Pointer | None:
        """None for an input that has its default. Any other number gets a tensor of one element."""
        name = port.tensor
        if name is None:
            return None
        view = self.plan.tensors[name]
        if name in self.plan.constants:
            number = self.plan.constants[name]
            operand = next((operand for operand in self.signature.inputs if operand.name == name), None)
            default = operand.default if operand else None
            if isinstance(default, int | float) and repr(float(default)) == repr(float(number)):
                return None
            is_unrounded = operand is not None and operand.scales and "float" in view.dtype
            scratch[f"_{name}"] = Scratch("float32" if is_unrounded else view.dtype, 1, number)
        elif 0 in view.shape:  # it may have no address
            scratch[f"_{name}"] = Scratch(view.dtype, 1)
        else:
            return Pointer(name, port.offset)
        return Pointer(f"_{name}", 0)

    def _temporaries(self, scratch: dict[str, Scratch]) -> dict[str, Any]:
        """Each has a dense result for each share."""
        if self.tiling.shares == 1:
            return {}
        values: dict[str, Any] = {}
        for port, (dtype, axes) in self.family.temporaries.items():
            size = math.prod(self.runs[axis].extent for axis in (*self.family.axes.batch, *axes))
            name = f"_{port}_{self.family.step}"
            scratch[name] = Scratch(
                computed_in(self.plan.dtypes.get(dtype, dtype)), self.tiling.shares * size
            )
            values[f"{port}_ptr"] = Pointer(name, 0)
        return values

    def _shifted(self, values: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """The values for each point of the runs that the kernels have no axis for."""
        for point in itertools.product(*(range(run.extent) for run in self.surplus)):
            shifted = dict(values)
            for name, port in self.plan.ports.items():
                owner = self.family.owners.get(name, name)
                shift = sum(index * run.strides[name] for index, run in zip(point, self.surplus, strict=True))
                shifted[f"{owner}_start"] += shift
                origin = values[f"{owner}_ptr"]
                if origin and origin.tensor == port.tensor:
                    shifted[f"{owner}_ptr"] = origin._replace(offset=origin.offset + shift)
            yield shifted

    def _launches(self, values: dict[str, Any]) -> Iterator[Launch]:
        for kernel in self.family.programs[self.tiling.program]:
            n_tiles = count_tiles(self.problem, self.tiling.blocks)
            if self.tiling.shares > 1 and not kernel.__name__.endswith("_combine"):
                n_tiles *= self.tiling.shares
            programs = n_tiles
            if self.machine.arch != "cuda":
                programs = ceil_div(n_tiles, ceil_div(n_tiles, cores_of(self.machine)))
            values["n_tiles"] = n_tiles
            args = arguments_for(kernel, values, self.plan, self.family.renamed)
            options = {"num_stages": self.tiling.stages} if self.machine.kind == "cuda" else {}
            tiling = Tiling(
                rows=None,
                columns=0,
                program=self.tiling.program,
                warps=self.tiling.warps,
                layout=self.tiling.layout,
            )
            yield Launch(kernel, programs, tiling, args, options)


def _runs(axes: CubeAxes, plan: dispatch.Plan) -> tuple[dict[str, dispatch.Run], list[dispatch.Run]]:
    """One for each of the kernels' axes, and those of `...` that are left over."""
    found: dict[str, dispatch.Run] = {}
    for axis in axes.all:
        if axis in plan.extents:
            found[axis] = dispatch.Run(plan.extents[axis], _strides(plan, axis, axes))
    if OUTER_REST not in axes.all:
        return found, []
    rest = tuple(axis for axis in plan.extents if axis.startswith(dispatch.REST))
    runs = dispatch.collapse(plan._replace(groups={"rest": rest}), ["rest"])
    runs = sorted(
        [dispatch.Run(1, dict.fromkeys(plan.ports, 0)), *runs], key=lambda run: run.extent or math.inf
    )
    *surplus, found[OUTER_REST], found[dispatch.REST] = runs
    return found, [run for run in surplus if run.extent != 1]


def _strides(plan: dispatch.Plan, axis: str, axes: CubeAxes) -> dict[str, int]:
    """Along an axis of one element any stride would do, but compilers choose their layout by it."""
    strides = {name: port.strides.get(axis, 0) for name, port in plan.ports.items()}
    if plan.extents[axis] == 1 and axis in axes.tiled:
        for name, port in plan.ports.items():
            others = [port.strides[each] for each in port.strides if port.tensor]
            strides[name] = 16 * max(others) if 1 in others else int(bool(port.tensor))
    return strides
