"""The variables of an exported function on torch tensors, and expressions for its dtypes and shapes."""

import math
import re
from collections.abc import Iterable, Sequence

from opreg.emit.names import PYTHON_RESERVED, Names
from opreg.emit.spelling import python_expression, python_literal
from opreg.op import Op, Variant
from opreg.runtime.dispatch import REST, Dim, Operand
from opreg.runtime.dispatch.arguments import default_of


class Terms:
    """It starts with no dtype or extent. `Checks` adds each when it writes the line that binds it."""

    module = "torch"  # an export for another library of arrays overrides this, and the five methods below

    def __init__(self, op: Op, variants: Sequence[Variant], taken: Iterable[str]) -> None:
        self.signature, self.variants = op.signature, variants
        self.names = Names([*PYTHON_RESERVED, "torch", "math", *taken])  # for further variables
        self.dtypes: dict[str, str] = {}  # by type variable
        self.extents: dict[str, str] = {}  # by named axis
        self.rest = self.names.fresh("shape" if self._is_unnamed else "batch")  # the shape of `...`
        self.chosen: dict[str, str] = {}  # by axis attribute, or ALL_AXES: positions in `rest`, ascending
        self.device = self.names.fresh("device")

    def spelt(self, dtype: str) -> str:
        return f"torch.{dtype}"

    def dtype_of(self, tensor: str) -> str:
        return f"{tensor}.dtype"

    def dtype_or(self, value: str, otherwise: str) -> str:
        return f'getattr({value}, "dtype", {otherwise})'

    def count_of(self, tensor: str) -> str:
        return f"{tensor}.numel()"

    def on(self, device: str) -> str:
        """The argument, after others, that puts a tensor on a device."""
        return f", {device}"

    def dtype(self, operand: Operand) -> str:
        return self.dtypes.get(operand.dtype, self.spelt(operand.dtype))

    def default(self, operand: Operand) -> str:
        """An expression for the number that an optional input stands for."""
        dtypes = dict.fromkeys(variant.tensors[operand.name] for variant in self.variants)
        values = {dtype: _number(default_of(operand, dtype)) for dtype in dtypes}
        if len(set(values.values())) == 1:
            return next(iter(values.values()))
        listed = ", ".join(f"{self.spelt(dtype)}: {value}" for dtype, value in values.items())
        return f"{{{listed}}}[{self.dtype(operand)}]"

    def size(self, axis: str) -> str:
        """An expression for the elements along a named axis, or along those that are chosen at the call."""
        if axis in self.chosen:
            return f"math.prod([{self.rest}[_k] for _k in {self.chosen[axis]}])"
        axes = dict(self.signature.products).get(axis, [axis])
        counts = [f"math.prod({self.rest})" if each == REST else self.extents[each] for each in axes]
        return counts[0] if len(counts) == 1 else f"({' * '.join(counts)})"

    def has_words(self, variant: Variant) -> str:
        """A condition that holds in the calls that choose this variant's words."""
        return " and ".join(f'{name} == "{word}"' for name, word in variant.words.items())

    def scalar(self, name: str) -> str:
        """An expression for what a `scalar` node reads."""
        for derived in self.signature.derived:
            if derived.name == name:
                value = python_expression(derived.expression)
                value = re.sub(r"\bsize_\w+", lambda size: self.scalar(size[0]), value)
                return f"float({value})" if derived.dtype == "float32" else value
        for axis in self.signature.sized:
            if name in (f"size_{axis}", f"count_{axis}"):
                size = self.size(axis)
                if name.startswith("size"):
                    return size
                return f"float{size}" if size.startswith("(") else f"float({size})"
        return name

    def shape(self, dims: Sequence[Dim]) -> str:
        """An expression for a declared shape."""
        if len(dims) == 1 and dims[0].is_rest:
            return self.rest
        words = [f"*{self.rest}" if dim.is_rest else self.extent_of(dim) for dim in dims]
        return f"({words[0]},)" if len(words) == 1 else f"({', '.join(words)})"

    def _placed_shape(self, dims: Sequence[Dim]) -> str:
        for dim in dims:
            if dim.at:
                others = self.shape([each for each in dims if each != dim])
                return f"_with_axis({others}, {dim.at}, {self.extent_of(dim)})"
        return self.shape(dims)

    def extent_of(self, dim: Dim) -> str:
        return " + ".join(self._product(each.factors) for each in dim.segments or [dim])

    def _product(self, factors: Sequence[str | int]) -> str:
        return " * ".join(str(f) if isinstance(f, int) else self.extents[f] for f in factors)

    @property
    def _is_unnamed(self) -> bool:
        return all(operand.is_unnamed for operand in self.signature.inputs)

    def _may_be_number(self, operand: Operand) -> bool:
        return operand.bare and len(self.signature.inputs) > 1

    def _is_tensor(self, operand: Operand) -> bool:
        return operand.default is None and not self._may_be_number(operand)

    def _broadcasts(self, dim: Dim) -> bool:
        return dim.broadcasts and len(self.signature.inputs) > 1

    def _tensor_among(self, operands: Sequence[Operand]) -> str:
        sure = [operand.name for operand in operands if self._is_tensor(operand)]
        return sure[0] if sure else f"_first_tensor({', '.join(operand.name for operand in operands)})"


def _number(value: float) -> str:
    if isinstance(value, float) and math.isinf(value):
        return "math.inf" if value > 0 else "-math.inf"
    return python_literal(value)
