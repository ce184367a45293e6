"""The PyTorch binding that every backend's package shares. It is copied into the output.

A backend gives `TorchOp` one function, `prepare(plan, device)`, which returns `launch(tensors)`.
"""

from .calls import Launch, Prepare
from .function import TorchOp

__all__ = ["Launch", "Prepare", "TorchOp"]
