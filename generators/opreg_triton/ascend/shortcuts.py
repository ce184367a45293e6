"""Spare the interpreter its checks of an operator's types, once they have passed for those very types."""

from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

import numpy as np

from opreg.dtypes import Array


def _truncated_quotient(a: Array, b: Array) -> Array:
    return np.asarray((a - np.fmod(a, b)) // b)


# Between two tensors of one of these dtypes, nothing is converted.
_INTEGERS = ("int32", "int64")
_NUMBERS, _BITS = (*_INTEGERS, "fp32"), (*_INTEGERS, "int1")
_OPERATORS: dict[str, tuple[Callable[[Array, Array], Array], Collection[str]]] = {
    "__add__": (np.add, _NUMBERS),
    "__radd__": (lambda a, b: b + a, _NUMBERS),
    "__sub__": (np.subtract, _NUMBERS),
    "__rsub__": (lambda a, b: b - a, _NUMBERS),
    "__mul__": (np.multiply, _NUMBERS),
    "__rmul__": (lambda a, b: b * a, _NUMBERS),
    "__floordiv__": (_truncated_quotient, _INTEGERS),
    "__rfloordiv__": (lambda a, b: _truncated_quotient(b, a), _INTEGERS),
    "__mod__": (np.fmod, _INTEGERS),
    "__rmod__": (lambda a, b: np.fmod(b, a), _INTEGERS),
    "__and__": (np.bitwise_and, _BITS),
    "__or__": (np.bitwise_or, _BITS),
    "__lt__": (np.less, _NUMBERS),
    "__le__": (np.less_equal, _NUMBERS),
    "__gt__": (np.greater, _NUMBERS),
    "__ge__": (np.greater_equal, _NUMBERS),
}


def add_shortcuts(interpreter: Any, tl: Any) -> None:
    @lru_cache(maxsize=4096)
    def constant(number: int) -> Any:
        return tl.semantic.to_tensor(number, interpreter.interpreter_builder)

    def with_shortcut(
        stock: Callable[..., Any], function: Callable[[Array, Array], Array], dtypes: Collection[str]
    ) -> Callable[..., Any]:
        results: dict[tuple[str, str], dict[str, Any]] = {}  # by the operands' types, all but the values

        def run(left: Any, given: Any, **keywords: Any) -> Any:
            right = given.value if type(given) is tl.constexpr else given
            if type(right) is int:
                right = constant(right)
            dtype = left.dtype.name
            if type(right) is not tl.tensor or right.dtype.name != dtype or dtype not in dtypes:
                return stock(left, given, **keywords)
            types = left.type.name, right.type.name
            if types not in results:
                first = stock(left, given, **keywords)
                results[types] = {**vars(first), "handle": None}
                return first
            result = object.__new__(tl.tensor)
            result.__dict__ = results[types].copy()
            result.handle = interpreter.TensorHandle(
                function(left.handle.data, right.handle.data), result.dtype
            )
            return result

        return run

    for name, (function, dtypes) in _OPERATORS.items():
        setattr(tl.tensor, name, with_shortcut(getattr(tl.tensor, name), function, dtypes))
