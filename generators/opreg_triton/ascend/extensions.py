"""Teach the interpreter what triton-ascend adds to the language. The vendor's own checks still run first."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def add_extensions(interpreter: Any, tl: Any) -> None:
    from triton.triton_patch.language import semantic

    _add_slices(interpreter, tl, semantic)
    _add_hints(interpreter, tl, semantic)
    interpreter.interpreter_builder.create_gather = lambda source, index, axis: interpreter.TensorHandle(
        np.take_along_axis(source.data, index.data, axis), source.dtype.scalar
    )


def _add_slices(interpreter: Any, tl: Any, semantic: Any) -> None:
    builder, plain = interpreter.interpreter_builder, tl.core._constexpr_to_value
    extract, insert, element = semantic.extract_slice, semantic.insert_slice, semantic.get_element

    def tensors(values: Sequence[Any]) -> list[Any]:
        """Compiled, a literal or a loop's index is a constexpr or a tensor. Here it is a Python int."""
        return [tl.semantic.to_tensor(value, builder) for value in values]

    def create_extract_slice(whole: Any, *window: Any) -> Any:
        return interpreter.TensorHandle(whole.data[_indices(whole.data.shape, *window)], whole.dtype.scalar)

    def create_insert_slice(whole: Any, part: Any, offsets: Any, sizes: Any, strides: Any) -> Any:
        if list(part.data.shape) != sizes or part.dtype.scalar != whole.dtype.scalar:
            raise ValueError(
                f"insert_slice needs a {whole.dtype.scalar} tile of shape {sizes}, "
                f"not a {part.dtype.scalar} tile of shape {list(part.data.shape)}"
            )
        result = whole.clone()
        result.data[_indices(whole.data.shape, offsets, sizes, strides)] = part.data
        return result

    def create_extract_scalar(whole: Any, offsets: Any) -> Any:
        ones = [1] * len(offsets)
        data = create_extract_slice(whole, offsets, ones, ones).data
        return interpreter.TensorHandle(data.reshape(1), whole.dtype.scalar)

    builder.create_extract_slice = create_extract_slice
    builder.create_insert_slice = create_insert_slice
    builder.create_extract_scalar = create_extract_scalar
    semantic.extract_slice = lambda whole, offsets, sizes, strides, _: extract(
        whole, tensors(offsets), [*map(plain, sizes)], [*map(plain, strides)], builder
    )
    semantic.insert_slice = lambda whole, part, offsets, sizes, strides, _: insert(
        whole, part, tensors(offsets), [*map(plain, sizes)], [*map(plain, strides)], builder
    )
    semantic.get_element = lambda whole, indices, _: element(whole, tensors(indices), builder)


def _indices(
    shape: Sequence[int], offsets: Sequence[Any], sizes: Sequence[int], strides: Sequence[int]
) -> Any:
    """A slice's elements, for NumPy to index with. On a chip, one past the tile is another buffer's."""
    ramps = []
    for extent, offset, size, stride in zip(shape, offsets, sizes, strides, strict=True):
        ramp = offset.data.item() + np.arange(int(size)) * int(stride)
        if ramp[0] < 0 or ramp[-1] >= extent:
            raise IndexError(f"elements {ramp[0]} to {ramp[-1]} do not all lie in a tile's axis of {extent}")
        ramps.append(ramp)
    return np.ix_(*ramps)


def _add_hints(interpreter: Any, tl: Any, semantic: Any) -> None:
    """Hints change no value, except the one that makes a cast saturate."""
    builder, cast = interpreter.interpreter_builder, semantic.cast

    def saturating_cast(
        value: Any, dtype: Any, _: Any, rounding: str | None = None, overflow_mode: str | None = None
    ) -> Any:
        result = cast(value, dtype, builder, rounding, overflow_mode)
        if overflow_mode != "saturate" or not result.dtype.is_int() or result.dtype.is_bool():
            return result
        limits = np.iinfo(result.handle.data.dtype)
        wide = builder.cast_impl(value.handle, tl.float64).data
        data = np.where(
            wide > limits.max, limits.max, np.where(wide < limits.min, limits.min, result.handle.data)
        )
        return tl.tensor(interpreter.TensorHandle(data.astype(limits.dtype), result.dtype), result.type)

    semantic.cast = saturating_cast
    semantic.compile_hint = lambda *_: None
    tl.parallel = tl.range
