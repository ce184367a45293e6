"""torch_npu may keep a tensor in a private format, such as FRACTAL_NZ or NC1HWC0.

Its shape and strides then look as usual, but its memory holds padded blocks in another order.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from opreg.runtime import dispatch

_ND = 2
_BASE_FORMATS = (0, 1, _ND, 30)  # NCHW, NHWC, ND and NCDHW, for which strides do describe memory


def has_private_format(value: Any) -> bool:
    # `torch_npu.get_npu_format` wraps this op, and raises for a format that its enum lacks.
    return isinstance(value, torch.Tensor) and torch.ops.npu.get_npu_format(value) not in _BASE_FORMATS


def launch_or_copy(
    launch: Callable[[list[Any]], None],
    run: Callable[[Sequence[Any], Sequence[Any]], object],
    signature: dispatch.Signature,
    is_private: Callable[[Any], bool],
    tensors: list[Any],
) -> None:
    """Private tensors are copied. Copies have other strides, so `run(inputs, outputs)` plans anew."""
    if not any(map(is_private, tensors)):
        launch(tensors)
        return
    input_count = len(signature.inputs)
    for source in signature.updated.values():
        if is_private(tensors[source]):
            raise ValueError(
                f"{signature.name}: {signature.inputs[source].name} is updated in place, but torch_npu keeps "
                "it in a private format; convert it once, with torch_npu.npu_format_cast(tensor, 2)"
            )
    copies = [_in_base_format(value) if is_private(value) else value for value in tensors]
    run(copies[:input_count], copies[input_count:])
    for output, result in zip(tensors[input_count:], copies[input_count:], strict=True):
        if result is not output:
            output.detach().copy_(result)


def _in_base_format(tensor: Any) -> Any:
    """`clone` may keep the format, and on the 950 `copy_` refuses a private one."""
    return torch.ops.npu.npu_format_cast(tensor.detach(), _ND)
