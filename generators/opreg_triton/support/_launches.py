"""Turn the dispatcher's plan for a call into kernel launches, as plain data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from opreg.runtime import dispatch

from ._arguments import ARRIVALS, INT32_REACH, MAIL, Arguments, Scratch, arguments_for, needs_tensor
from ._axes import Axes
from ._boxes import UNIT, Box, Run, boxes, joined, place
from ._cuda_arguments import CudaArguments
from ._cuda_schedule import combining, folded_columns, on_cuda, partials_at_once
from ._machine import Machine
from ._schedule import Problem, Tiling, ceil_div, on_ascend

POINTWISE_LAYOUTS = ("flat", "tiles", "strided")
REDUCING_LAYOUTS = ("rows", "chunks", "strided", "whole", "kept")  # an op may lack the last two
_REACH_OF_A_PIECE = 2**30


class Family(NamedTuple):
    """The kernels of the dtypes that one text serves."""

    held: Any
    # By dtypes and Ascend architecture, the elements of a tile in each layout.
    tiles: Mapping[str, Mapping[str, tuple[int, ...]]]
    kept: Any = None  # on Ascend alone
    paired: Any = None  # on Ascend, in the held one's place where each `(H, 2)` is dense
    by_row: Any = None  # on Ascend, in its place where an input has one value for several tiles of a row
    streamed: Any = None
    split: tuple[Any, ...] = ()  # one for each stage
    temporaries: Mapping[str, str] = {}  # the dtype or type variable of each
    cooperative: Any = None  # on CUDA alone, from the op's module in `_cuda`
    late: Any = None  # likewise: a held kernel with a rare branch, which loads weights after that
    aligned: Any = None  # likewise: a held kernel with wide loads for rows that start anywhere
    opening: Any = None  # likewise: with `closing`, a split variance in two launches
    closing: Any = None
    by_lane: Any = None  # likewise: in the streamed one's place, for the position of an extreme
    is_online: bool = False  # its loops reduce each trip's tile, which few warps do sooner than many
    renamed: Mapping[str, str] = {}  # by parameter, a scalar whose own name the kernels cannot use
    step: int = 0

    def call(
        self, signature: dispatch.Signature, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int]
    ) -> "Call":
        return Call(Axes(signature), self, plan, machine, budgets or (0, 0, 0))

    @property
    def programs(self) -> dict[str, tuple[Any, ...]]:
        singles = {
            "held": self.held,
            "kept": self.kept,
            "streamed": self.streamed,
            "cooperative": self.cooperative,
        }
        found = {name: (kernel,) for name, kernel in singles.items() if kernel is not None}
        return {**found, "split": self.split} if self.split else found


class Launch(NamedTuple):
    kernel: Any
    programs: int  # a cooperative launch has fewer, if so many cannot run at once
    tiling: Tiling
    args: tuple[Any, ...]
    options: Mapping[str, Any] = {}  # for the compiler, beside those that follow from the tiling
    prelude: Sequence[str] = ()  # on CUDA, lines that go before the kernel's own
    unspecialised: Sequence[str] = ()  # on CUDA, more parameters whose values must not set off a compilation


class Work(NamedTuple):
    launches: list[Launch]
    scratch: dict[str, Scratch]
    programs: tuple[str, ...] = ()  # the one that each step takes


class Call:
    """A plan's runs on the kernels' axes, and the tile that suits them."""

    def __init__(
        self, axes: Axes, family: Family, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int]
    ) -> None:
        self.axes, self.family, self.plan, self.machine = axes, family, plan, machine
        self.numbers = [
            operand.name for operand in axes.signature.inputs if needs_tensor(operand, axes, plan)
        ]
        # The tensors that the kernels read or write.
        self.memory = [
            name
            for name, view in plan.tensors.items()
            if f"{name}_ptr" in family.held.arg_names
            and 0 not in view.shape
            and (name in self.numbers or name not in plan.constants)
        ]
        self.runs, self.surplus = self._arrange()
        # The tile's columns lie along this axis, and its rows along the one before.
        self.last = len(self.runs) - 1
        if not axes.reduces and self.last > 1 and self.runs[-1].extent == 1 and self.last not in axes.masked:
            self.last -= 1
        self.is_paired = self._has_dense_pairs()
        layouts = REDUCING_LAYOUTS if axes.reduces else POINTWISE_LAYOUTS
        self.budgets = dict(zip(layouts, budgets, strict=False))
        if machine.arch == "cuda":
            self.tiling = on_cuda(self._problem(), machine)
        else:
            self.tiling = on_ascend(self._problem(), machine, self.budgets)
        if self.last == 0 and self.tiling.rows:  # a kernel of one axis has no offsets along further rows
            self.tiling = self.tiling._replace(rows=1)

    @property
    def tensors_to_copy(self) -> Sequence[str]:
        """Ascend cannot hold a long row with gaps in it, and a bounded row has no other program."""
        if self.tiling.layout == "strided" and self.tiling.columns > self.budgets["strided"]:
            return list(self.plan.tensors)
        return ()

    @property
    def rows(self) -> Run:
        return self.runs[self.last - 1] if self.last else UNIT

    @property
    def columns(self) -> Run:
        return self.runs[self.last]

    @property
    def share_length(self) -> int:
        trips = ceil_div(self.columns.extent, self.tiling.columns)
        return ceil_div(trips, self.tiling.shares) * self.tiling.columns

    @property
    def cuts(self) -> list[tuple[int, int]]:
        """The extent and the tile of each run that it cuts."""
        tiling = self.tiling
        if tiling.rows is None:
            return [(math.prod(run.extent for run in self.runs), tiling.columns)]
        cuts = [(self.rows.extent, tiling.rows), (self.columns.extent, tiling.columns)]
        if tiling.program == "split":
            cuts.append((self.columns.extent, self.share_length))
        return cuts + [(run.extent, 1) for run in reversed(self.runs[: max(self.last - 1, 0)])]

    @property
    def is_by_row(self) -> bool:
        if self.family.by_row is None or self.machine.arch == "cuda" or self.tiling.rows is None:
            return False
        return self.runs[-1].extent > self.tiling.columns

    def work(self) -> Work:
        row_length = self.columns.extent if self.axes.reduces else 0
        kind = CudaArguments if self.machine.is_cuda else Arguments
        arguments = kind(self.axes, self.plan, self.machine, self.tiling, self.last, row_length)
        if self.family.closing is not None:
            arguments.common["BLOCK_FOLDED"] = folded_columns(self.tiling, self.rows.extent)
        if self.tiling.program == "split":
            launches = self._split(arguments)
        else:
            launches = self._launches(self._kernel(), arguments, self.runs, self.surplus, self.tiling.shares)
        return Work(list(launches), arguments.scratch)

    def _kernel(self) -> Any:
        if self.is_paired:
            return self.family.paired
        if self.is_by_row:
            return self.family.by_row
        if self.tiling.most_lead:
            return self.family.aligned
        if self.tiling.program == "held" and self.family.late is not None and not self.tiling.is_brief:
            return self.family.late
        if self.tiling.program == "streamed" and self.family.by_lane is not None:
            return self.family.by_lane
        (kernel,) = self.family.programs[self.tiling.program]
        return kernel

    def _arrange(self) -> tuple[list[Run], list[Run]]:
        groups = self.axes.signature.groups
        runs = self._runs([group.name for group in groups if not group.reduced])
        if not self.axes.reduces:
            *outer, columns = runs or [UNIT]
            if self.machine.arch == "cuda" and not any(self._transposes(run, columns) for run in outer):
                return place(runs, self.axes)  # a flat tile follows memory
            return place([*self._rows_last(outer, columns), *runs[-1:]], self.axes)

        reduced = [run._replace(is_reduced=True) for run in self._runs([groups[-1].name]) or [UNIT]]
        if self._may_join(reduced):
            reduced = [joined(*reduced)]
        # The innermost run serves unless it is short and another is longer. An empty one leaves no other.
        best = max(reversed(range(len(reduced))), key=lambda k: min(reduced[k].extent, 256) or math.inf)
        columns = reduced.pop(best)
        # A number that must be loaded fills a whole row, since Ascend needs far more room for any other.
        rows_of_numbers = [name for name in self.numbers if len(self.axes.grid) in self.axes.spans[name]]
        columns = columns._replace(strides={**columns.strides, **dict.fromkeys(rows_of_numbers, 1)})
        grid, surplus = place(self._rows_last(runs + reduced if columns.extent else runs, columns), self.axes)
        return [*grid, columns], surplus

    def _may_join(self, reduced: Sequence[Run]) -> bool:
        if len(reduced) != 2 or not self.machine.is_cuda or not self.axes.joins_runs or self.numbers:
            return False
        row = joined(*reduced)
        indices = [name for name in row.jumps if name not in self.plan.tensors]
        counts_in_order = all(row.stride(name) == 1 and not row.jumps[name] for name in indices)
        return counts_in_order and 0 < row.extent < _REACH_OF_A_PIECE

    def _runs(self, groups: Sequence[str]) -> list[Run]:
        """The parts of a tensor have the same strides, so these go by tensor."""
        ports = self.plan.ports.items()
        owners = {name: port.tensor or name for name, port in ports if port.tensor in (None, *self.memory)}
        return [
            Run(run.extent, {owner: run.strides[name] for name, owner in owners.items()})
            for run in dispatch.collapse(self.plan, groups)
            if run.extent != 1
        ]

    def _rows_last(self, runs: Sequence[Run], columns: Run) -> list[Run]:
        """The best run for a tile's rows is one along which an operand is transposed, or else a long one."""

        def fitness(k: int) -> tuple[bool, int, int]:
            return self._transposes(runs[k], columns), min(runs[k].extent, 64), k

        best = max(range(len(runs)), key=fitness, default=0)
        return [*runs[:best], *runs[best + 1 :], *runs[best : best + 1]]

    def _transposes(self, rows: Run, columns: Run) -> bool:
        return any(rows.stride(name) == 1 < columns.stride(name) for name in self.memory)

    def _has_dense_pairs(self) -> bool:
        """Whether the tile's columns step over whole pairs, and over single elements of other operands."""
        if self.family.paired is None or self.machine.arch == "cuda" or not self.machine.has_slices:
            return False
        signature, paired = self.axes.signature, self.axes.paired
        seconds = [operand.ports[1] for operand in signature.operands if operand.name in paired]
        if self.last != len(self.runs) - 1 or any(self.plan.ports[port].offset != 1 for port in seconds):
            return False
        has_pairs = all(self.columns.stride(name) == 2 for name in paired)
        return has_pairs and self._is_dense(self.last, but=paired)

    def _is_dense(self, axis: int, but: Sequence[str] = ()) -> bool:
        """Whether each operand steps by one element along an axis, or has no stride there in the kernel."""
        if axis < 0 or self.runs[axis].extent <= 1:
            return True
        spanning = [name for name in self.memory if axis in self.axes.spans[name] and name not in but]
        moving = [
            name for name in spanning if self.runs[axis].stride(name) or name not in self.axes.broadcasting
        ]
        return all(self.runs[axis].stride(name) == 1 for name in moving)

    def _may_align(self, tensors: Sequence[str]) -> bool:
        """Whether their rows are dense, and have the same lead in both."""
        if self.family.aligned is None or len(tensors) != 2:
            return False
        x, y = tensors
        if self.columns.stride(x) != 1 or self.columns.stride(y) != 1:
            return False
        return all((run.stride(x) - run.stride(y)) % 8 == 0 for run in self.runs)

    def _problem(self) -> Problem:
        rows, columns, reduces = self.rows, self.columns, self.axes.reduces
        varying = [name for name in self.memory if columns.stride(name)]
        others = [*self.surplus, *self.runs[: max(self.last - 1, 0)]]
        matrices = math.prod(run.extent for run in others)
        reads = sum("n_shares" in kernel.arg_names for kernel in self.family.split)
        is_one_run = matrices == rows.extent == 1 and not self.axes.masked and self.axes.runs_on
        problem = Problem(
            matrices=matrices,
            rows=rows.extent,
            columns=columns.extent,
            reads=max(reads, 1) if reduces else 0,
            is_scattered=any(run.is_reduced for run in (*others, rows)),
            dense_columns=self.is_paired or self._is_dense(self.last),
            dense_rows=self._is_dense(self.last - 1),
            is_transposed=self._transposes(rows, columns),
            itemsizes=tuple(
                dispatch.ITEMSIZE[self.plan.tensors[name].dtype] for name in varying or self.memory
            ),
            programs=self.family.programs,
            may_flatten=not reduces
            and is_one_run
            and (self.last == len(self.runs) - 1 or columns.extent == 1),
            may_turn=self.axes.turns,
            branches=self.family.late is not None,
            is_online=self.family.is_online,
            searches=self.family.by_lane is not None,
            is_joined=bool(columns.period),
            may_align=self._may_align(varying),
        )
        if reduces and self.axes.signature.batch_invariant:  # every batch gets the tile of a large one
            return problem._replace(matrices=1, rows=INT32_REACH, is_transposed=False)
        return problem

    def _split(self, arguments: Arguments) -> Iterator[Launch]:
        """A temporary has a partial result for each share, and for each point of the other reduced runs."""
        shares = ceil_div(self.columns.extent, self.share_length)
        outer = [*self.surplus, *self.runs[:-1]]
        results = math.prod(run.extent for run in outer if not run.is_reduced)
        partials = math.prod(run.extent for run in outer if run.is_reduced) * shares
        # They lie so that the tile that combines them is dense along its last axis.
        result_step, partial_step = (partials, 1) if self.tiling.axis == 1 else (1, results)
        steps = []
        for k, run in enumerate(outer):
            inner = math.prod(other.extent for other in outer[k + 1 :] if other.is_reduced == run.is_reduced)
            steps.append(inner * (partial_step * shares if run.is_reduced else result_step))

        arguments.common |= {"share_length": self.share_length, "n_partials": partials}
        kernels = self.family.split
        if self.family.closing is not None and partials == shares and not self.surplus:
            kernels = self.family.opening, self.family.closing
            arguments.common["BLOCK_PARTIALS"] = partials_at_once(self.tiling, partials)
        for name, dtype in self.family.temporaries.items():
            if any(f"{name}_ptr" in kernel.arg_names for kernel in kernels):
                arguments.add_temporary(name, dtype, results * partials, partial_step)
        for kernel in kernels:
            written = [name for name in self.family.temporaries if f"{name}_stride_share" in kernel.arg_names]
            is_shared = "n_shares" in kernel.arg_names
            if self.machine.arch == "cuda":
                arguments.tiling = self.tiling if is_shared else combining(self.tiling, partials)
            if self.axes.may_scatter:
                arguments.broadcasting = arguments.broadcasting.union(self.family.temporaries).difference(
                    written
                )
            runs = []
            for run, step in zip(outer, steps, strict=True):
                # A reader takes all of a result's partials, wherever on the reduced runs it is.
                moving = written if run.is_reduced else self.family.temporaries
                walked = run._replace(strides={**run.strides, **dict.fromkeys(moving, step)})
                runs.append(walked if is_shared or not run.is_reduced else UNIT)
            surplus, grid = runs[: len(self.surplus)], runs[len(self.surplus) :]
            yield from self._launches(
                kernel, arguments, [*grid, self.columns], surplus, shares if is_shared else 1
            )

    def _launches(
        self, kernel: Any, arguments: Arguments, runs: Sequence[Run], surplus: Sequence[Run], shares: int
    ) -> Iterator[Launch]:
        for box in (piece for whole in boxes(runs, surplus) for piece in self._pieces(whole)):
            n_tiles = self._count_tiles(box, arguments.tiling) * shares
            programs = n_tiles
            if self.machine.arch != "cuda":
                programs = ceil_div(n_tiles, ceil_div(n_tiles, self.machine.cores))
            values = arguments.of(box, n_tiles, shares)
            if f"{MAIL}_ptr" in kernel.arg_names:
                values[f"{MAIL}_ptr"] = arguments.more_mail(n_tiles * len(self.family.temporaries))
            if f"{ARRIVALS}_ptr" in kernel.arg_names:
                values |= arguments.for_closing(n_tiles, len(self.family.temporaries))
            args = arguments_for(kernel, values, self.plan, self.family.renamed)
            prelude, unspecialised = arguments.prelude(kernel, values), arguments.unspecialised(values)
            yield Launch(
                kernel, programs, arguments.tiling, args, prelude=prelude, unspecialised=unspecialised
            )

    def _count_tiles(self, box: Box, tiling: Tiling) -> int:
        if tiling.rows is None:
            return ceil_div(box.size, tiling.columns)
        counts = [run.extent for run in box.runs]
        counts[self.last] = 1 if self.axes.reduces else ceil_div(counts[self.last], tiling.columns)
        if self.last:
            counts[self.last - 1] = ceil_div(counts[self.last - 1], tiling.rows)
        return math.prod(counts)

    def _pieces(self, box: Box) -> list[Box]:
        """Ascend compares 64-bit indices one at a time, so a huge box is cut into some that need none."""
        grid = [k for k in range(len(self.axes.grid)) if box.runs[k].extent > 1]
        if not grid or self.machine.arch == "cuda" or self.tiling.rows is None:
            return [box]
        steps = {k: max(box.runs[k].strides.values(), default=0) for k in grid}
        axis = max(grid, key=lambda k: steps[k] * box.runs[k].extent)
        length = _REACH_OF_A_PIECE // max(steps[axis], 1)
        if length and not box.runs[axis].is_pinned(self.axes):
            return box.cut(axis, length)
        return [box]
