"""What an exported function may call on the host. Each is copied into the files that do."""

from typing import Any

import triton


def _view(tensor: Any, *shape: int) -> Any:
    """The tensor in this shape, with a dense last axis. It is copied only if no view will do."""
    tensor = tensor.resolve_neg().reshape(shape)
    return tensor if tensor.stride(-1) == 1 else tensor.contiguous()


def _repeating_view(tensor: Any, *shape: int) -> Any:
    """The tensor in this shape, with a dense last axis. Any copy holds a repeated row once."""
    tensor = tensor.resolve_neg().reshape(shape)
    if tensor.stride(-1) == 1:
        return tensor
    distinct = tuple(slice(None) if stride else slice(1) for stride in tensor.stride()[:-1])
    return tensor[distinct].contiguous().expand(shape)


def _two_runs(shape: Any, *tensors: Any) -> tuple[int, int]:
    """`shape` as two extents. The second has the last axes, as far as all tensors step over them evenly."""
    inner, steps = 1, [0]
    for axis in range(len(shape) - 1, -1, -1):
        strides = [tensor.stride(axis) for tensor in tensors]
        steps = strides if inner == 1 else steps
        is_even = strides == [step * inner for step in steps]
        if shape[axis] > 1 and (not is_even or (0 in steps and inner >= 4096)):
            break
        inner *= shape[axis] or 1
    return shape.numel() // inner, inner


def _dense(tensor: Any) -> Any:
    """The tensor in row-major order. An empty one may have no address, so it gives way to one element."""
    return tensor.resolve_neg().contiguous() if tensor.numel() else tensor.new_zeros(1)


def _with_width(tensor: Any, width: int) -> Any:
    """The tensor with its last axis cut to this width, or filled up with zeros."""
    if tensor.shape[-1] == width:
        return tensor
    resized = tensor.new_zeros((*tensor.shape[:-1], width))
    resized[..., : tensor.shape[-1]] = tensor[..., :width]
    return resized


def _launch(kernel: Any, cores: int, *args: Any, **options: Any) -> None:
    """The 950's compiler fails on a few kernels as it fuses their loops, or as it doubles their buffers."""
    ways = [{}, {"enable_auto_vectorize_v2": False}, {"multibuffer": False}]
    # Triton remembers no failure, so the way that last worked comes first.
    ways.sort(key=lambda way: way != getattr(kernel, "working_way", {}))
    for way in ways:
        try:
            kernel[(cores,)](*args, **options | way)
        except triton.compiler.errors.MLIRCompilationError:
            if way is ways[-1]:
                raise
        else:
            kernel.working_way = way
            return
