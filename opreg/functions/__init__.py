"""Every function that a formula can call."""

from opreg.functions import (
    activations,
    basic,
    division,
    exponential,
    hyperbolic,
    moments,
    primitives,
    special,
    trigonometric,
    wholes,
)
from opreg.functions.table import Function

_MODULES = (
    primitives,
    basic,
    moments,
    division,
    exponential,
    trigonometric,
    wholes,
    hyperbolic,
    special,
    activations,
)
FUNCTIONS = {function.name: function for module in _MODULES for function in module.FUNCTIONS}

__all__ = ["FUNCTIONS", "Function"]
