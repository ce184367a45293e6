"""Hand guarded arrays to a function on torch tensors, on any device."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from opreg.dtypes import Array
from opreg.testing.judge import Kernel
from opreg.testing.memory import buffer_of


def to_torch(array: Array, device: object = "cpu") -> Any:
    """A copy with the same strides, and with the same bytes around it."""
    buffer, start = buffer_of(array)
    storage = torch.tensor(buffer, device=str(device)).untyped_storage()
    empty = torch.empty(0, dtype=getattr(torch, array.dtype.name), device=str(device))
    return empty.set_(
        storage, start // array.itemsize, array.shape, [s // array.itemsize for s in array.strides]
    )


def copy_back(tensor: Any, array: Array) -> None:
    """The reverse of `to_torch`, for all those bytes."""
    buffer, _ = buffer_of(array)
    if buffer.flags.writeable:
        buffer[...] = (
            torch.empty(0, dtype=torch.uint8, device=tensor.device)
            .set_(tensor.untyped_storage())
            .cpu()
            .numpy()
        )


def torch_kernel(function: Callable[..., object], device: object = "cpu") -> Kernel:
    """A kernel for `check_case` that calls `function(**inputs, **attrs, out=...)`."""

    def kernel(
        inputs: Mapping[str, Array | None], attrs: Mapping[str, Any], outputs: Mapping[str, Array]
    ) -> None:
        arrays = {name: array for name, array in {**inputs, **outputs}.items() if array is not None}
        tensors = {name: to_torch(array, device) for name, array in arrays.items()}
        out = tuple(tensors[name] for name in outputs)
        function(**{name: tensors.get(name) for name in inputs}, **attrs, out=out if len(out) > 1 else out[0])
        for name, array in arrays.items():
            copy_back(tensors[name], array)

    return kernel
