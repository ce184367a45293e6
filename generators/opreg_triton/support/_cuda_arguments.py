"""What a launch tells CUDA's compiler beyond the values of its parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import triton.language as tl

from opreg.runtime import dispatch

from ._arguments import Arguments, Pointer
from ._boxes import Box, Run
from ._prelude import common_factor, lanes_in_use, tail_apart

_SMALL = 2**30  # an extent that a tile can be added to in int32


class CudaArguments(Arguments):
    def of(self, box: Box, n_tiles: int, shares: int) -> dict[str, Any]:
        values = super().of(box, n_tiles, shares)
        if self.tiling.rows is None and values["INDEX"] == tl.int32:
            values |= self._divisors(values)
        # A lane's place in its row becomes part of the instruction only if the sum cannot wrap.
        if self.axes.reduces and self.tiling.program == "held" and self.tiling.axis == 1:
            values["INDEX"] = tl.int64
        return values

    def unspecialised(self, values: Mapping[str, Any]) -> list[str]:
        """The counts that vary from call to call, and have no bearing on how rows are loaded."""
        if not self.axes.reduces:
            return []
        if self.tiling.axis == 0 or self._shares_one_row(values):
            return ["n_partials"]
        return ["n_partials", self.axes.all[-2].extent]

    def prelude(self, kernel: Any, values: Mapping[str, Any]) -> list[str]:
        numbers = {name: values[name] for name in kernel.arg_names if _is_variable(values.get(name))}
        if self.tiling.rows is None:
            lines = common_factor(_strides(numbers, list(self.plan.tensors)), {}) if self.part_step else []
            return lines + (tail_apart(kernel, "size") if numbers.get("size", 0) % 16 else [])

        row = self.axes.all[-1].extent
        if self._shares_one_row(values):
            return tail_apart(kernel, row) if numbers.get(row, 0) % 16 else []

        if self.tiling.most_lead:
            return lanes_in_use(row, numbers[row], self.tiling.columns, self.tiling.most_lead)

        # Without a weight, a row may have a new length at each call. A brief one is not worth compiling for.
        has_weight = (len(self.axes.all) - 1,) in self.spans.values()
        is_unprepared = self.tiling.is_brief and not has_weight
        if is_unprepared and self.tiling.axis == 1:
            return []
        lines = self._alignment(kernel, values, numbers)
        if self.axes.reduces and self.tiling.axis == 0:
            lines += self._signs(values, numbers)
        if is_unprepared:
            return lines
        if self.axes.reduces and self.tiling.program == "held" and row in numbers:
            lines += lanes_in_use(row, numbers[row], self.tiling.columns)
        return lines

    def _signs(self, values: Mapping[str, Any], numbers: Mapping[str, int]) -> list[str]:
        """Across memory each load has an offset of its own, which is cheaper if it cannot be negative."""
        *outer, rows, row = (axis.extent for axis in self.axes.all)
        strides = [f"{name}_stride_{self.axes.all[-1].label}" for name in self.plan.tensors]
        lines = [
            f"tl.assume({name} > 0)" for name in (*strides, *outer, rows, row) if numbers.get(name, 0) > 0
        ]
        is_one_batch = outer and outer[-1] in numbers and all(values[extent] == 1 for extent in outer[:-1])
        if (
            is_one_batch and 0 < numbers.get(rows, 0) < _SMALL and "n_shares" not in numbers
        ):  # spares a division
            lines.append(f"tl.assume({rows} < {_SMALL})")
            lines.append(f"tl.assume(tl.program_id(0) // tl.cdiv({rows}, BLOCK_ROWS) < {outer[-1]})")
        return lines

    def _shares_one_row(self, values: Mapping[str, Any]) -> bool:
        """As in a sum of a whole tensor. Its kernels take the extent as a bound, and never as a count."""
        is_one_row = all(values[axis.extent] == 1 for axis in self.axes.grid)
        return is_one_row and self.tiling.program == "split" and self.axes.may_scatter

    def _alignment(self, kernel: Any, values: Mapping[str, Any], numbers: Mapping[str, int]) -> list[str]:
        """Of the tensors that span the axis along which memory runs. Transposed ones have their own."""
        dense = self.last if self.tiling.axis == 1 else self.last - 1
        tensors = [name for name in self.plan.tensors if dense in self.spans[name]]
        transposed = [name for name in tensors if self._is_transposed(name, values)]
        upright = [name for name in tensors if name not in transposed]
        lines = self._factor(kernel, values, numbers, upright, dense)
        if transposed:
            lines += self._factor(kernel, values, numbers, transposed, dense - 1)
        return lines

    def _is_transposed(self, tensor: str, values: Mapping[str, Any]) -> bool:
        """Whether a pointwise tile's rows lie side by side in it, and its columns apart."""
        if self.axes.reduces or not self.last:
            return False
        rows, columns = self.axes.all[self.last - 1 : self.last + 1]
        is_apart = _is_variable(values.get(f"{tensor}_stride_{columns.label}"))
        return is_apart and values.get(f"{tensor}_stride_{rows.label}") == 1

    def _factor(
        self,
        kernel: Any,
        values: Mapping[str, Any],
        numbers: Mapping[str, int],
        tensors: Sequence[str],
        dense: int,
    ) -> list[str]:
        steps = _strides(numbers, tensors)
        if (extent := self.axes.all[dense].extent) in numbers:
            steps[extent] = numbers[extent]
        pointers = {
            f"{name}_ptr": dispatch.ITEMSIZE[self.plan.tensors[name].dtype]
            for name in tensors
            if isinstance(values[f"{name}_ptr"], Pointer) and f"{name}_ptr" in kernel.arg_names
        }
        return common_factor(steps, pointers, self.tiling.widest_load)

    def _divisors(self, values: Mapping[str, Any]) -> dict[str, tuple[int, int, int]]:
        """Neighbours in a flat tile share a division only if the compiler knows that they lie in one row."""
        names = [axis.extent for axis in self.axes.all if _is_variable(values[axis.extent])]
        if not names or self.axes.masked:
            return {}
        is_shared = self.part_step % 2 == 0 if self.part_step else values[names[-1]] % 16 == 0
        return {} if is_shared else {name: with_reciprocal(values[name]) for name in names}

    def stride(self, name: str, runs: Sequence[Run], axis: int) -> Any:
        """Where a joined run jumps, it is a tuple for `tiles.step`."""
        run = runs[axis]
        if not run.jumps.get(name):
            return super().stride(name, runs, axis)
        period = run.period if run.period % 16 == 0 else with_reciprocal(run.period)
        return run.stride(name), run.jumps[name], period


def with_reciprocal(divisor: int) -> tuple[int, int, int]:
    """With `m` and `s` such that `i // divisor` is `(i * m) >> s` for any `i` below 2**31.

    None of them is ever 1, which Triton cannot compile in a tuple within a tuple.
    """
    shift = 31 + (divisor - 1).bit_length()
    return divisor, (1 << shift) // divisor + 1, shift


def _strides(numbers: Mapping[str, int], tensors: Sequence[str]) -> dict[str, int]:
    starts = tuple(f"{tensor}_stride_" for tensor in tensors)
    return {name: number for name, number in numbers.items() if name.startswith(starts)}


def _is_variable(value: Any) -> bool:
    """Whether it is an integer that Triton does not compile into the kernel."""
    return isinstance(value, int | dispatch.Size) and value not in (0, 1)
