"""torch_npu may keep a tensor in a private format, such as FRACTAL_NZ or NC1HWC0.

Its shape and strides then look as usual, but its memory holds padded blocks in another order.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from opreg.runtime import dispatch

_ND = 2
_BASE_FORMATS = (0, 1, _ND, 30)  # NCHW, NHWC, ND and NCDHW, for which strides do describe memory


def has_private_format(value: Any) -> bool:
    # `torch_npu.get_npu_format` wraps this op, and raises for a format that its enum lacks.
    return isinstance(value, torch.Tensor) and torch.ops.npu.get_npu_format(value) not in _BASE_FORMATS


class Minded(NamedTuple):
    """A launch on an NPU. A tensor's format is no part of the key of a prepared call, so this looks at it."""

    launch: Callable[[list[Any]], None]
    run: Callable[..., object]  # takes inputs, attributes and outputs, and plans anew
    signature: dispatch.Signature
    attrs: Sequence[Any]
    is_private: Callable[[Any], bool]

    def __call__(self, tensors: list[Any]) -> None:
        signature, count = self.signature, len(self.signature.inputs)
        if not any(map(self.is_private, tensors)):
            self.launch(tensors)
            return
        for source in signature.updated.values():
            if self.is_private(tensors[source]):
                raise ValueError(
                    f"{signature.name}: {signature.inputs[source].name} is updated in place, but torch_npu "
                    "keeps it in a private format; convert it once, with torch_npu.npu_format_cast(tensor, 2)"
                )
        copies = [_in_base_format(value) if self.is_private(value) else value for value in tensors]
        self.run(copies[:count], self.attrs, copies[count:])
        for output, result in zip(tensors[count:], copies[count:], strict=True):
            if result is not output:
                output.detach().copy_(result)


def _in_base_format(tensor: Any) -> Any:
    """`clone` may keep the format, and on the 950 `copy_` refuses a private one."""
    return torch.ops.npu.npu_format_cast(tensor.detach(), _ND)
