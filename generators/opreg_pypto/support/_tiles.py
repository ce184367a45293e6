"""What a program calls while PyPTO records it: the loops over views, and the loads and stores of one view."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pypto

from ._forms import Form

_HALVES = (pypto.DT_FP16, pypto.DT_BF16)
_BYTES = (pypto.DT_INT8, pypto.DT_UINT8)  # they convert only to and from float16


def to_integer(value: pypto.Tensor, dtype: pypto.DataType) -> pypto.Tensor:
    return pypto.cast(value, dtype, pypto.CastMode.CAST_TRUNC)


def copysign(magnitude: pypto.Tensor, sign: pypto.Tensor) -> pypto.Tensor:
    # On a board the instruction masks both operands in place, so it gets copies. The factor is one that
    # no formula is likely to share, since PyPTO merges equal operations.
    return pypto.copysign(pypto.abs(magnitude), sign * 1.0009765625)


def dynamic(form: Form) -> Any:
    """The annotation of a program's tensors: every extent arrives at run time."""
    return pypto.Tensor([pypto.DYNAMIC] * len(form.view))


def each(form: Form, /, **tensors: pypto.Tensor) -> Iterator["Tile"]:
    """Loops over the views of a call. If the rows are streamed, `Tile.sweep` has the loop along them."""
    extents: list[Any] = [1] * len(form.view)
    for name, window in form.windows:
        shape = tensors[name].shape
        if window.parts > 1:
            shape[-1] //= window.parts
        for axis in window.axes:
            if isinstance(extents[axis], int):
                extents[axis] = shape[axis]
    whole = Tile(form, tensors, extents, list(form.view), [0] * len(extents), extents)
    looped = [axis for axis, n in enumerate(extents) if axis != form.reduced and not isinstance(n, int)]
    for tile in whole.split(looped):
        yield tile.row if form.streamed else tile


@dataclass(frozen=True, eq=False)
class Tile:
    """One view of the iteration space: `shape` elements from `origin`, of which `valid` exist."""

    form: Form
    tensors: dict[str, pypto.Tensor]
    extents: list[Any]
    shape: list[int]
    origin: list[Any]
    valid: list[Any]

    def split(self, axes: list[int], **options: bool) -> Iterator["Tile"]:
        if not axes:
            pypto.set_vec_tile_shapes(*self.form.tile)
            yield self
            return
        axis, extent, step = axes[0], self.extents[axes[0]], self.form.view[axes[0]]
        for start in pypto.loop(0, extent, step, **options):
            yield from self._along(axis, step, start, pypto.min(extent - start, step)).split(axes[1:])

    def load(self, name: str) -> pypto.Tensor:
        """A tensor's part of this view, broadcast to the view's shape, in the dtype that it computes in."""
        if self.tensors[name].dtype == pypto.DT_INT64:  # it cannot be broadcast, so it arrives whole
            return pypto.view(self.tensors[name], self.shape, self._origin(name), valid_shape=self.valid)
        value = self._view(name)
        if value.dtype in _HALVES:
            value = pypto.cast(value, pypto.DT_FP32)
        elif value.dtype in _BYTES:
            wide = to_integer(pypto.cast(value, pypto.DT_FP16), pypto.DT_INT16)
            # The CPU verifier reads uint8 as signed.
            value = pypto.bitwise_and(wide, 255) if value.dtype == pypto.DT_UINT8 else wide
        return self.spread(value, self._valid(name))

    def store(self, name: str, value: pypto.Tensor) -> None:
        tensor = self.tensors[name]
        if tensor.dtype in _HALVES:
            value = pypto.cast(value, tensor.dtype, pypto.CastMode.CAST_RINT)
        elif tensor.dtype in _BYTES:
            value = to_integer(pypto.cast(value, pypto.DT_FP16), tensor.dtype)
        pypto.assemble(value, self._origin(name), tensor)

    def full(self, value: float, dtype: pypto.DataType = pypto.DT_FP32) -> pypto.Tensor:
        # A scalar may not be infinite or NaN, and code generation prints -0.0 as the integer -0.
        if math.isnan(value):
            return self.full(math.inf) * 0.0
        if math.isinf(value):
            return self.full(math.copysign(2.0**127, value)) * 2.0
        if value == 0 and math.copysign(1, value) < 0:
            return -self.full(0.0)
        if dtype == pypto.DT_BOOL:
            return pypto.gt(self.full(float(value)), 0.0)
        if dtype == pypto.DT_INT16:  # documented, but code generation rejects it
            return to_integer(self.full(float(value)), dtype)
        return pypto.full(self.shape, value, dtype, valid_shape=self.valid)

    def spread(self, value: pypto.Tensor, valid: list[Any] | None = None) -> pypto.Tensor:
        """Broadcasts a value, by default a reduction's result, one axis at a time as PyPTO requires."""
        shape, valid = list(value.shape), list(valid or self.row.valid)
        for axis in reversed(range(len(shape))):
            if shape[axis] != self.shape[axis]:
                shape[axis], valid[axis] = self.shape[axis], self.valid[axis]
                value = pypto.expand_clone(value, shape, valid_shape=valid)
        return value

    def prelu(self, value: pypto.Tensor, slope: str) -> pypto.Tensor:
        """`where(value >= 0, value, slope * value)`: one instruction, if each column has its own slope."""
        if len(self.shape) != 2 or dict(self.form.windows)[slope].axes != (1,) or self.shape[1] == 1:
            return pypto.where(pypto.ge(value, 0.0), value, self.load(slope) * value)
        slopes = pypto.cast(self._view(slope), pypto.DT_FP32)
        return pypto.prelu(value, pypto.reshape(slopes, self.shape[1:], valid_shape=self.valid[1:]))

    def count(self, flags: pypto.Tensor) -> pypto.Tensor:
        """The sum of int32 zeros and ones. Only float32 has a sum, and that is exact over one view."""
        total = pypto.sum(pypto.cast(flags, pypto.DT_FP32), self.axis, keepdim=True)
        return to_integer(total, pypto.DT_INT32)

    @property
    def axis(self) -> int:
        """The reduced axis."""
        assert self.form.reduced is not None
        return self.form.reduced

    @property
    def row(self) -> "Tile":
        """The view that holds one value for each of this view's rows."""
        return self._along(self.axis, 1, 0, 1)

    def sweep(self) -> Iterator["Tile"]:
        """Loops along the reduced axis."""
        # Trips of the outer loops share the memory of what is carried, so they must not overlap.
        if not self.form.empty:
            yield from self.split([self.axis], submit_before_loop=True)

    def finish(self) -> Iterator["Tile"]:
        """A loop of one trip, for what follows the last sweep."""
        for _ in pypto.loop(1, submit_before_loop=True):
            yield from self.split([])

    def carried(self, value: pypto.Tensor) -> pypto.Tensor:
        """A value from another loop, which has forgotten how much of it is valid."""
        return pypto.view(value, self.shape, [0] * len(self.shape), valid_shape=self.valid)

    def _along(self, axis: int, size: int, start: Any, length: Any) -> "Tile":
        shape, origin, valid = list(self.shape), list(self.origin), list(self.valid)
        shape[axis], origin[axis], valid[axis] = size, start, length
        return replace(self, shape=shape, origin=origin, valid=valid)

    def _view(self, name: str) -> pypto.Tensor:
        shape = self._spanned(name, self.shape, 1)
        return pypto.view(self.tensors[name], shape, self._origin(name), valid_shape=self._valid(name))

    def _valid(self, name: str) -> list[Any]:
        return self._spanned(name, self.valid, 1)

    def _origin(self, name: str) -> list[Any]:
        origin, window = self._spanned(name, self.origin, 0), dict(self.form.windows)[name]
        if window.part:
            origin[-1] += self.tensors[name].shape[-1] // window.parts * window.part
        return origin

    def _spanned(self, name: str, values: list[Any], elsewhere: int) -> list[Any]:
        axes = dict(self.form.windows)[name].axes
        return [value if axis in axes else elsewhere for axis, value in enumerate(values)]
