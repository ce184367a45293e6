"""One row of the function table: typing, value, error bound and definition, side by side."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from opreg.dtypes import DType, Kind

Value = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Function:
    """A function takes a kind of dtype if it has a value or a definition for that kind.

    With a value it stays one node of the graph, is judged by that value within `ulps`, and is expanded
    only for a target that lacks it. With a definition alone it is expanded at once, and its parts are
    judged. With a value alone it is a primitive.

    A definition is formula text that ends in `return`. It may also use `for name in range(n)`, the
    operands' dtype `T`, and that dtype's `BITS`, `LOWEST` and `HIGHEST`. Its reductions, `index()` and
    `size()` take no axis: they follow the op's.

    `derivatives` has the gradient of each parameter, given `grad`, that of the `result`. Each is an
    expression or a definition, and follows PyTorch where the function has a kink. A function on floats
    that has none is differentiated through its definition.
    """

    signature: str  # such as "var(x, correction=1)"

    real: Value | None = None  # the true value, on float64 arrays
    integer: Value | None = None  # on arrays of the integer dtype itself, so that it wraps
    logical: Value | None = None  # on bool arrays

    floats: str | None = None
    integers: str | None = None
    bools: str | None = None
    derivatives: tuple[str, ...] = ()

    result: DType | None = None  # None: the operands' dtype
    conditions: int = 0  # leading parameters that are bool, whatever the rest are
    commutes: bool = False
    scales: tuple[int, ...] = ()  # operands at which PyTorch keeps a Python number in float32 beside a half
    reduces: bool = False
    counts: bool = True  # for a reduction: a second copy of each element would change its value
    needs_elements: bool = False  # as in PyTorch, it is an error on an empty axis

    ulps: float = 0  # in float32: 0 is exact and 0.5 correctly rounded
    signed: bool = False  # a zero result has IEEE's sign
    breaks: tuple[float, ...] = ()  # arguments, besides zero, at which it turns or stops being defined
    piece: Value | None = None  # labels monotone stretches, where `breaks` cannot list them
    specified: Value | None = None  # on integers: where false, any result is allowed
    domain: Value | None = None  # on floats: where false, the definition gives NaN
    domain_text: str = ""

    @cached_property
    def name(self) -> str:
        return self.signature.partition("(")[0]

    @cached_property
    def parameters(self) -> dict[str, float | None]:
        """Each parameter's default, or None where it has none."""
        parts = [part.partition("=") for part in self.signature[len(self.name) + 1 : -1].split(", ")]
        return {name: ast.literal_eval(default) if default else None for name, _, default in parts}

    def value(self, kind: Kind) -> Value | None:
        return {"float": self.real, "integer": self.integer, "bool": self.logical}[kind]

    def definition(self, kind: Kind) -> str | None:
        return {"float": self.floats, "integer": self.integers, "bool": self.bools}[kind]

    def takes(self, kind: Kind) -> bool:
        return bool(self.value(kind) or self.definition(kind))


def alike(signature: str, definition: str, **details: Any) -> Function:
    """A function with one definition for every dtype."""
    return Function(signature, floats=definition, integers=definition, bools=definition, **details)
