"""The functions that an exported file's checks may call. Each is copied into the files that do."""

from collections.abc import Sequence
from typing import Any

import torch


def _in_base_format(value: Any) -> Any:
    """torch_npu may keep a tensor in blocks, as FRACTAL_NZ does, which its strides do not describe."""
    is_on_npu = isinstance(value, torch.Tensor) and value.device.type == "npu"
    if is_on_npu and torch.ops.npu.get_npu_format(value) not in (0, 1, 2, 30):
        return torch.ops.npu.npu_format_cast(value, 2)  # ND; those four are plain
    return value


def _claimed(name: str, tensor: Any) -> Any:
    """An input that is updated in place."""
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"{name} is updated in place, so it must be a tensor")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise RuntimeError(f"{name} is updated in place, so it may require grad only under torch.no_grad()")
    covered = 1
    for stride, extent in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if extent > 1 and stride < covered and tensor.numel():
            raise ValueError(f"{name} is updated in place, so its elements must not overlap")
        covered += (extent - 1) * stride
    torch.autograd.graph.increment_version(tensor)
    return tensor


def _row_major(tensor: Any) -> Any:
    return tensor.resolve_neg().contiguous()


def _apart(value: Any, *updated: Any) -> Any:
    """An input that an update could overwrite is copied first."""
    if isinstance(value, torch.Tensor) and [each for each in updated if _may_overlap(value, each)]:
        return value.clone()
    return value


def _may_overlap(first: Any, second: Any) -> bool:
    """Not if they lie apart: in all of memory, or within each row, as the parts of a split do."""
    if not (first.numel() and second.numel()):
        return False
    for period in [2**64, *(stride * first.itemsize for stride in first.stride() if stride)]:
        distance = (second.data_ptr() - first.data_ptr()) % period
        if _bytes_within(period, first) <= distance <= period - _bytes_within(period, second):
            return False
    return True


def _bytes_within(period: int, tensor: Any) -> int:
    """From its first element to the end of its last, if whole periods do not count."""
    count = tensor.itemsize
    for extent, stride in zip(tensor.shape, tensor.stride(), strict=True):
        count += (extent - 1) * (stride * tensor.itemsize % period)
    return int(count)


def _require(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is None:
            raise TypeError(f"{name} is required")


def _check(name: str, tensor: Any, dtypes: Any, device: Any = None, shape: Any = None) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"{name} must be a torch tensor")
    if tensor.dtype not in dtypes:
        raise TypeError(f"{name} is {tensor.dtype}, not {' or '.join(map(str, dict.fromkeys(dtypes)))}")
    if device is not None and tensor.device != device:
        raise ValueError(f"{name} is on {tensor.device}, but must be on {device}")
    if shape is not None and tensor.shape != shape:
        raise ValueError(f"{name} has shape {list(tensor.shape)}, but must have {list(shape)}")


def _first_tensor(*values: Any) -> Any:
    for value in values:
        if isinstance(value, torch.Tensor):
            return value
    raise TypeError("at least one input of each type must be a tensor")


def _as_tensor(name: str, value: Any, dtype: Any, device: Any, rounded: bool = True) -> Any:
    """A number for a float input becomes a float32 tensor, `rounded` to `dtype` on the way or not."""
    if isinstance(value, torch.Tensor):
        _check(name, value, [dtype], device)
        return value
    if dtype.is_floating_point:
        return torch.tensor(value, dtype=dtype if rounded else torch.float32).to(device, torch.float32)
    number = torch.tensor(value).to(dtype)
    if number.item() != value:
        raise ValueError(f"{name} is {value}, which {dtype} cannot hold")
    return number.to(device)


def _expanded(
    name: str, tensor: Any, shape: Sequence[int], exact: Sequence[int] = (), leading: int = 0
) -> Any:
    """A view of this shape. Missing axes go after the `leading` ones; the `exact` ones do not broadcast."""
    own = [*tensor.shape[:leading], *[1] * (len(shape) - tensor.ndim), *tensor.shape[leading:]]
    fits = len(own) == len(shape) and not [axis for axis in exact if own[axis] != shape[axis]]
    if not fits or [axis for axis, extent in enumerate(own) if extent not in (1, shape[axis])]:
        raise ValueError(f"{name} has shape {list(tensor.shape)}, which does not fit {list(shape)}")
    return tensor.reshape(own).expand(tuple(shape))


def _lined_up(axis: int, *operands: Any) -> Any:
    """An operand of lower rank starts at `axis` of the highest. At -1 they end together."""
    if axis == -1:
        return operands
    ranks = sorted(x.ndim for x in operands if x is not None)
    lowest, highest = ranks[0], ranks[-1]
    if not 0 <= axis <= highest - lowest:
        raise ValueError(f"axis is {axis}, but must be -1 or from 0 to {highest - lowest}")
    return [x if x is None else x.reshape((*x.shape, *[1] * (highest - x.ndim - axis))) for x in operands]


def _chosen_axes(name: str, chosen: Any, rank: int) -> tuple[int, ...]:
    """In order, and counted from 0. None, or an empty tuple, chooses all."""
    is_many = chosen is None or isinstance(chosen, (tuple, list))
    numbers = list(chosen or range(rank)) if is_many else [chosen]
    if [number for number in numbers if not hasattr(number, "__index__")]:
        raise TypeError(f"{name} is {chosen!r}, but must be an integer, a tuple of them, or None")
    limit = rank or 1
    axes = {int(number) % limit for number in numbers if -limit <= number < limit}
    if len(axes) < len(numbers):
        raise ValueError(f"{name} is {chosen}, but must name each axis once, from {-limit} to {limit - 1}")
    return tuple(sorted(axes)) if rank else ()


def _with_axis(shape: Sequence[int], position: int, extent: int) -> tuple[int, ...]:
    position %= len(shape) + 1
    return (*shape[:position], extent, *shape[position:])
