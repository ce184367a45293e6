"""How to say which original a spec replaces, and with what to call both."""

from collections.abc import Callable
from typing import NamedTuple

import torch


class Kernel(NamedTuple):
    spec: str
    file: str  # in the engine's package
    function: str
    calls: Callable  # yields the arguments of each call, by the names of the spec
    # Calls the original, where that does not take those arguments: a bare kernel also needs a grid,
    # strides and its outputs.
    launch: Callable | None


class Kernels(list):
    def replacing(self, file, function, launch=None):
        """For a generator of calls that has the name of the spec."""
        return lambda calls: self.append(Kernel(calls.__name__, file, function, calls, launch))


def normal(*shape):
    return torch.randn(shape)


def ints(*values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype)


def between(low, high, *shape, dtype=torch.int32):
    return torch.randint(low, high, shape, dtype=dtype)
