"""Functions that NumPy lacks, or computes to an accuracy that depends on the CPU."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def _rounded(function: Callable[..., Any]) -> Callable[..., Array]:
    """Works in float64, and rounds once to float32."""

    def rounded(*operands: Any) -> Array:
        # Full copies, since NumPy takes short cuts for a broadcast exponent, and they differ at -0 and -inf.
        arrays = np.broadcast_arrays(*(np.asarray(operand, np.float32) for operand in operands))
        return np.asarray(function(*(array.astype(np.float64) for array in arrays)), np.float32)

    return rounded


exp = _rounded(np.exp)
exp2 = _rounded(np.exp2)
expm1 = _rounded(np.expm1)
log = _rounded(np.log)
log2 = _rounded(np.log2)
log10 = _rounded(np.log10)
log1p = _rounded(np.log1p)
hypot = _rounded(np.hypot)
sin = _rounded(np.sin)
cos = _rounded(np.cos)
tan = _rounded(np.tan)
asin = _rounded(np.arcsin)
acos = _rounded(np.arccos)
atan = _rounded(np.arctan)
atan2 = _rounded(np.arctan2)
sinh = _rounded(np.sinh)
cosh = _rounded(np.cosh)
tanh = _rounded(np.tanh)
asinh = _rounded(np.arcsinh)
acosh = _rounded(np.arccosh)
atanh = _rounded(np.arctanh)
pow = _rounded(np.power)
rsqrt = _rounded(lambda x: 1 / np.sqrt(x))
erf = _rounded(np.vectorize(math.erf, otypes=[float]))
erfc = _rounded(np.vectorize(math.erfc, otypes=[float]))


def quotient(a: Any, b: Any) -> Array:
    """Integer division that truncates."""
    return np.asarray((a - np.fmod(a, b)) // b)


def sum(x: Array, axes: tuple[int, ...]) -> Array:
    return np.asarray(x.sum(axes, np.float64 if x.dtype == np.float32 else x.dtype, keepdims=True), x.dtype)


def dot(a: Array, b: Array, axes: tuple[int, ...]) -> Array:
    """`sum(a * b, axes)` without the array of products. float64 holds a sum of int8 products exactly."""
    shape = list(np.broadcast_shapes(a.shape, b.shape))
    for axis in axes:
        shape[axis] = 1
    operands: list[Any] = []
    for x in (a, b):
        operands += [x.squeeze().astype(np.float64), _long_axes(x.shape)]
    total = np.reshape(np.einsum(*operands, _long_axes(shape), optimize=True), shape)
    return total.astype(np.int64).astype(np.int32) if a.dtype == np.int8 else total.astype(np.float32)


def _long_axes(shape: Sequence[int]) -> list[int]:
    """Counted from the end, as broadcasting lines them up."""
    return [len(shape) - k for k, extent in enumerate(shape) if extent != 1]


def amax(x: Array, axes: tuple[int, ...]) -> Array:
    lowest = -np.inf if x.dtype == np.float32 else np.iinfo(x.dtype).min
    return np.asarray(x.max(axes, keepdims=True, initial=lowest))


def amin(x: Array, axes: tuple[int, ...]) -> Array:
    highest = np.inf if x.dtype == np.float32 else np.iinfo(x.dtype).max
    return np.asarray(x.min(axes, keepdims=True, initial=highest))
