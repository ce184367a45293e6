"""How Triton spells a formula's arithmetic."""

import math

import numpy as np

from opreg.dtypes import HALVES, INTEGER_RANGES
from opreg.emit import Names, float32_digits
from opreg.emit.forms import ARITHMETIC, BITWISE, COMPARISONS, Binding, Form, Text, call, infix, prefix
from opreg.emit.infix import InfixWalker
from opreg.emit.walker import Quotes
from opreg.ir import Node
from opreg.ir.graph import PRODUCTS
from opreg.lower import lower_definition
from opreg.schedule import Let, Store, schedule
from opreg_triton.lowering import converts_to
from opreg_triton.target import HANDWRITTEN, HELPERS, TRITON

_OPERATORS = {
    **ARITHMETIC,
    **COMPARISONS,
    **BITWISE,
    "div": infix("/", Binding.PRODUCT),
    "shift_left": infix("<<", Binding.BITWISE),
    "shift_right": infix(">>", Binding.BITWISE),
    "bitwise_not": prefix("~"),
}
_INTEGER_ORDER = {"lt": "less", "le": "at_most"}
_WIDE_COMPARISONS = {"lt": "wide_less", "le": "wide_at_most", "eq": "wide_equal"}
_NOT_EQUAL = infix("!=", Binding.COMPARISON)._replace(mirrored="{1} != {0}")
_CAST = Form("{0}.to({type})", needs=(Binding.ATOM,))
# From an integer to a half type. Without the addition, Triton merges the two roundings into one.
_SECOND_CAST = Form("({0} + 0.0).to({type})", needs=(Binding.SUM,))
_FACTOR_OR_NAN = Form(
    "{1} * tl.where({0}, 1.0, {2})", Binding.PRODUCT, (Binding.CHOICE, Binding.PRODUCT, Binding.CHOICE)
)


class Speller(InfixWalker):
    functions = "fn."  # the module of the helpers

    def type_name(self, node: Node) -> str:
        if node.variable:
            return f"DTYPE_{node.variable}"
        return "tl.int1" if node.dtype == "bool" else f"tl.{node.dtype}"

    def form(self, node: Node) -> Form:
        if node.op in _WIDE_COMPARISONS and any(map(_may_be_int64, node.args)):
            return self.helper(_WIDE_COMPARISONS[node.op], 2)
        if node.op in _INTEGER_ORDER and node.operand_dtype in INTEGER_RANGES:
            return self.helper(_INTEGER_ORDER[node.op], 2)
        if node.op == "where" and self.may_choose_by_scalar(node):
            return _FACTOR_OR_NAN if self._is_factor_or_nan(node) else self.helper("choose", 3)
        if node.op in _OPERATORS and (node.op, node.dtype) != ("neg", "float32"):
            return _OPERATORS[node.op]
        if helper := HELPERS.get((node.op, node.operand_dtype)):
            return self.helper(helper, len(node.args))
        if node.op in HANDWRITTEN:
            return self.helper(node.op, len(node.args))
        return call(f"tl.{node.op}", len(node.args))

    def helper(self, name: str, arity: int) -> Form:
        """An export may write a short one out, so this need not be a call."""
        return call(self.functions + name, arity)

    def calling(self, helper: str, *operands: str) -> Text:
        """The operands are code of any binding."""
        texts = [Text(code, Binding.ATOM if code.isidentifier() else Binding.CHOICE) for code in operands]
        return self.helper(helper, len(operands)).of(*texts)

    def may_be_scalar(self, load: Node) -> bool:
        """Whether a call may give one number for it, whatever its axes."""
        return False

    def may_choose_by_scalar(self, choice: Node) -> bool:
        """Whether some call may give a `where` one condition for a whole tile of results."""
        condition = choice.args[0]
        if condition.along != choice.along:
            return True
        deciding, every = (
            {node for node in self.stage.graph.needed_for([root]) if node.op in ("load", "index")}
            for root in (condition, choice)
        )
        tiles = {node for node in deciding if node.op == "index" or not self.may_be_scalar(node)}
        if deciding in (every, tiles):
            return False
        return not any(node.along >= choice.along for node in tiles)

    def _is_factor_or_nan(self, choice: Node) -> bool:
        """As a rope's gathered angle is. One more product changes no bit, and costs less than `choose`."""
        graph, otherwise = self.stage.graph, choice.args[2]
        if otherwise.op != "const" or not math.isnan(otherwise.value) or choice in graph.roots:
            return False
        return all(node.op in PRODUCTS for node in graph.readers(choice))

    def _is_widened_again(self, cast: Node) -> bool:
        """One that is still stored goes to another dtype, since a store implies the cast to its own."""
        graph = self.stage.graph
        if cast.dtype not in HALVES or cast.operand_dtype != "float32":
            return False
        return cast in graph.roots or any(node.op == "cast" for node in graph.readers(cast))

    def _rounded(self, cast: Node, is_second: bool) -> Text:
        """The helper reads bits, so a product must have left the cube."""
        value = self.typed(cast.args[0])
        if self.stage.graph.derives_from(cast, "dot"):
            value = self.helper("fetched", 1).spell(cast, [value], "")
        if is_second:
            value = Text(f"{value.within(Binding.SUM)} + 0.0", Binding.SUM)
        return self.helper("rounded", 2).spell(cast, [value, Text(self.type_name(cast))], "")

    def expression(self, node: Node) -> Text:
        first = node.args[0]
        if node.op == "wrap":
            value, (lowest, mask) = self.typed(first), (arg.value for arg in node.args[1:])
            if not lowest:
                return Text(f"{value.within(Binding.PREFIX)} & {mask}", Binding.BITWISE)
            return Text(f"(({value.within(Binding.SUM)} + {-lowest}) & {mask}) - {-lowest}", Binding.SUM)
        if converts_to(node):
            is_second = node.dtype in HALVES and first.op == "cast" and first.operand_dtype in INTEGER_RANGES
            if self._is_widened_again(node):
                return self._rounded(node, is_second)
            form = _SECOND_CAST if is_second else _CAST
            return form.spell(node, [self.typed(first)], self.type_name(node))
        if node.op == "bitwise_not" and first.op == "eq" and first in self._inlined:
            unequal = self.helper("wide_unequal", 2) if any(map(_may_be_int64, first.args)) else _NOT_EQUAL
            return unequal.spell(first, self.operands(first), "")
        return super().expression(node)

    def operands(self, node: Node) -> list[Text]:
        """A bare literal takes the dtype of a tensor beside it. Two of them are float32 or int32."""
        if node.op not in (*_OPERATORS, "where", "maximum", "minimum") or len(node.args) == 1:
            return [self.typed(arg) for arg in node.args]
        *condition, a, b = node.args
        first = self.bare(a)
        if a.op == b.op == "const":
            if not condition or a.dtype not in ("float32", "int32") or a.variable:
                first = self.typed(a)
            elif a.dtype == "float32" and first.code.lstrip("-").isdigit():
                first = first._replace(code=f"{first.code}.0")
        return [*map(self.typed, condition), first, self.bare(b)]

    def literal(self, node: Node) -> str:
        value = node.value
        if node.dtype != "float32":
            return str(value)
        if not math.isfinite(value):
            return f'float("{value}")'
        if abs(value) == float(np.finfo("float32").max):  # its shortest digits would be a float64 to Triton
            return repr(float(value))
        fraction, exponent = math.frexp(value)
        if fraction == 0.5 and not -10 < exponent < 20:
            return f"2.0**{exponent - 1}"
        return str(int(value)) if value == int(value) and abs(value) < 2**24 else float32_digits(value)

    def bare(self, node: Node) -> Text:
        """Triton drops the sign of a literal zero, and takes a subnormal one for a float64."""
        is_float = node.op == "const" and node.dtype == "float32"
        if is_float and abs(node.value) < np.finfo("float32").tiny and repr(float(node.value)) != "0.0":
            return self.typed(node)
        return self.text(node)

    def typed(self, node: Node) -> Text:
        if node.op != "const":
            return self.text(node)
        full = f"tl.full((), {self.literal(node)}, {self.type_name(node)})"
        return Text(f"{self.functions}neg({full})" if repr(node.value) == "-0.0" else full)


class _Definition(Speller):
    functions = ""

    def may_be_scalar(self, load: Node) -> bool:
        return True

    def load(self, let: Let) -> list[str]:
        return []  # a parameter

    def store(self, store: Store) -> list[str]:
        return [f"return {self.typed(store.node).code}"]


def _may_be_int64(node: Node) -> bool:
    return node.dtype == "int64" or (node.dtype in INTEGER_RANGES and node.variable is not None)


def definition(name: str, dtype: str) -> list[str]:
    """The body of a function's helper."""
    (stage,) = schedule(lower_definition(name, dtype, TRITON)).held.stages
    return _Definition(stage, Quotes(), Names(["tl", "float", *HANDWRITTEN, *HELPERS.values()])).walk()
