"""The values that a launch offers, by the name of the parameter. A kernel takes those that it names."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import triton.language as tl

from opreg.runtime import dispatch

from ._axes import ON_950, Axes
from ._boxes import Box, Run, running_on
from ._machine import Machine
from ._schedule import Tiling

MAIL, ARRIVALS, POSTS = "_mail", "_arrivals", "_posts"  # no name in a spec starts so
INT32_REACH = 2**31


class Pointer(NamedTuple):
    tensor: str
    offset: int


class Scratch(NamedTuple):
    """A tensor that each call allocates."""

    dtype: str
    size: int
    fill: float | None = None


class Arguments:
    def __init__(
        self, axes: Axes, plan: dispatch.Plan, machine: Machine, tiling: Tiling, last: int, row_length: int
    ) -> None:
        """The tile's columns lie along the axis `last`. `row_length` is 0 if nothing is reduced."""
        self.axes, self.plan, self.tiling, self.last = axes, plan, tiling, last
        self.on_gpu = machine.kind == "cuda"
        self.zero = zero_stride(machine)
        self.scratch: dict[str, Scratch] = {}
        self.spans = dict(axes.spans)
        # Those whose strides may be None: index ports too, and temporaries in the stages that read them.
        self.broadcasting = axes.broadcasting | (axes.spans.keys() - plan.tensors.keys())
        self.origins: dict[str, Pointer | float | None] = {}
        self.common: dict[str, Any] = {"AXIS": tiling.axis, "KEPT": tiling.kept, **dtype_constants(plan)}
        self.common[ON_950] = machine.arch == "a5"
        for operand in axes.signature.operands:
            self.origins[operand.name] = self._origin(operand, row_length)
            if len(operand.ports) > 1:
                self.common[f"{operand.name}_stride_part"] = plan.ports[operand.ports[1]].offset

    def add_temporary(self, name: str, dtype: str, size: int, partial_step: int) -> None:
        self.scratch[name] = Scratch(computed_in(self.plan.dtypes.get(dtype, dtype)), size)
        self.origins[name] = Pointer(name, 0)
        self.spans[name] = tuple(range(len(self.axes.grid)))
        self.common |= {f"{name}_stride_share": partial_step, f"{name}_stride_partial": partial_step}

    def more_mail(self, words: int) -> Pointer:
        used = self.scratch[MAIL].size if MAIL in self.scratch else 0
        self.scratch[MAIL] = Scratch("int64", used + words, 0)
        return Pointer(MAIL, used)

    def for_closing(self, n_tiles: int, most_sums: int) -> dict[str, Pointer]:
        """What `_shares.py` needs."""
        self.scratch[ARRIVALS] = Scratch("int32", n_tiles)
        self.scratch[POSTS] = Scratch("float32", n_tiles * most_sums * (self.tiling.rows or 1))
        return {f"{name}_ptr": Pointer(name, 0) for name in (ARRIVALS, POSTS)}

    def of(self, box: Box, n_tiles: int, shares: int) -> dict[str, Any]:
        values = {**self.common, "n_tiles": n_tiles, "n_shares": shares, **self._extents(box)}
        values |= {"BLOCK_ROWS": self.tiling.rows, self.axes.block: self.tiling.columns}
        is_flat = self.tiling.rows is None
        runs = running_on(box.runs, self.axes) if is_flat and self.axes.runs_on else box.runs
        reach = max(n_tiles, box.size if is_flat else 0, *(run.extent for run in runs))
        reach += 2 * self.tiling.columns * (self.tiling.rows or 1)
        for name, span in self.spans.items():
            origin, shift = self.origins.get(name), box.shifts.get(name, 0)
            values[f"{name}_ptr"] = origin._replace(offset=shift) if isinstance(origin, Pointer) else origin
            values[f"{name}_start"] = shift
            for k in span:
                values[f"{name}_stride_{self.axes.all[k].label}"] = self.stride(name, runs, k)
            reach = max(reach, sum(run.reach(name) for run in runs))
        reach = max([reach, *(scratch.size for scratch in self.scratch.values())])
        values |= {name: tl.constexpr(dispatch.fixed(values[name])) for name in self._widths(values)}
        return {**values, "INDEX": tl.int64 if reach >= INT32_REACH else tl.int32}

    def unspecialised(self, values: Mapping[str, Any]) -> list[str]:
        return []

    def prelude(self, kernel: Any, values: Mapping[str, Any]) -> list[str]:
        return []

    @property
    def part_step(self) -> int:
        """The distance between a tensor's parts, such as the halves of a head. It is 0 without any."""
        return next((value for name, value in self.common.items() if name.endswith("_stride_part")), 0)

    def _widths(self, values: Mapping[str, Any]) -> list[str]:
        """Triton widens a load only if 16 divides its extent and strides, or it knows their values.

        Half a head, as in rope, may be any number. A model has few such widths to compile for.
        """
        if not self.on_gpu or self.axes.reduces or self.part_step % 16 == 0:
            return []
        names = [name for name in values if "_stride_" in name or name == self.axes.all[-1].extent]
        numbers = {name: values[name] for name in names if not isinstance(values[name], tl.constexpr | None)}
        return [name for name, value in numbers.items() if 1 < value <= 2 * self.part_step and value % 16]

    def _origin(self, operand: dispatch.Operand, row_length: int) -> Pointer | float | None:
        name, view = operand.name, self.plan.tensors[operand.name]
        if 0 in view.shape:  # it may have no address
            self.scratch[f"_{name}"] = Scratch(view.dtype, 1)
        elif needs_tensor(operand, self.axes, self.plan):
            dtype = "float32" if "float" in view.dtype else view.dtype
            self.scratch[f"_{name}"] = Scratch(dtype, max(row_length, 1), self.plan.constants[name])
        elif name in self.plan.constants:
            return _number(self.plan.constants[name]) if name in self.axes.broadcasting else None
        else:
            return Pointer(name, 0)
        return Pointer(f"_{name}", 0)

    def _extents(self, box: Box) -> dict[str, int | None]:
        """An extent that `tiles.locate` need not divide by is None."""
        extents: list[int | None] = [run.extent for run in box.runs]
        if not self.axes.reduces:
            outermost = next((k for k, run in enumerate(box.runs) if run.extent > 1), len(extents) - 1)
            if self.tiling.rows is None:
                unused = [*range(outermost + 1)]
            else:
                unused = [*range(min(outermost + 1, self.last - 1)), *range(self.last + 1, len(extents))]
            for k in set(unused) - self.axes.masked:
                extents[k] = None
        named = {axis.extent: extent for axis, extent in zip(self.axes.all, extents, strict=True)}
        return {**named, "size": box.size if self.tiling.rows is None else None}

    def stride(self, name: str, runs: Sequence[Run], axis: int) -> Any:
        run = runs[axis]
        if name in self.broadcasting:
            return run.stride(name) or None if run.extent > 1 else None
        if run.extent > 1:
            return run.stride(name) or self.zero
        # Any stride would do, but compilers choose their layout by it: make the tile look dense.
        if self.tiling.rows is None:
            return 1 if axis == len(runs) - 1 else self.zero
        if axis not in (self.last - 1, self.last):
            return self.zero
        if (axis == self.last) == (self.tiling.axis == 1):
            return 1
        innermost = runs[self.last if self.tiling.axis == 1 else self.last - 1]
        return innermost.stride(name) * innermost.extent or 1


def needs_tensor(operand: dispatch.Operand, axes: Axes, plan: dispatch.Plan) -> bool:
    """Whether an input is given as a number that the kernels can only load."""
    name = operand.name
    if name not in plan.constants:
        return False
    if name in axes.broadcasting:
        return len(operand.ports) > 1
    return "float" not in plan.tensors[name].dtype or repr(plan.constants[name]) != repr(
        axes.optional.get(name)
    )


def dtype_constants(plan: dispatch.Plan) -> dict[str, Any]:
    return {
        f"DTYPE_{variable}": getattr(tl, dtype if "float" in dtype else computed_in(dtype))
        for variable, dtype in plan.dtypes.items()
    }


def arguments_for(
    kernel: Any, values: Mapping[str, Any], plan: dispatch.Plan, renamed: Mapping[str, str]
) -> tuple[Any, ...]:
    """A parameter that is not among the `values` is one of the plan's scalars."""
    return tuple(
        values[name] if name in values else _number(plan.scalars[renamed.get(name, name)])
        for name in kernel.arg_names
    )


def zero_stride(machine: Machine) -> Any:
    """Upstream's Triton compiles a constexpr into the kernel, as both do with None and 1."""
    return tl.constexpr(0) if machine.kind == "cuda" else 0


def _number(value: Any) -> Any:
    """Bools travel as integers, since not every Triton passes a bool argument correctly."""
    return int(value) if isinstance(value, bool) else value


def computed_in(dtype: str) -> str:
    if "float" in dtype:
        return "float32"
    return "int64" if dtype == "int64" else "int32"
