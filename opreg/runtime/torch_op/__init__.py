"""The PyTorch binding that every backend's package shares. It is copied into the output.

A backend gives `TorchOp` one function, `prepare(plan, device)`, which returns `launch(tensors)`.
"""

from .function import Launch, Prepare, TorchOp

__all__ = ["Launch", "Prepare", "TorchOp"]
