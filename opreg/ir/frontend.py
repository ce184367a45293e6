"""Turn a spec's `semantics` into a graph, for one choice of dtypes."""

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from opreg.dtypes import INTEGER_RANGES, DType, compute_dtype
from opreg.errors import suggest
from opreg.functions import Function
from opreg.ir.builder import Builder
from opreg.ir.formula import Element, Interpreter, Value
from opreg.ir.graph import Graph, Node
from opreg.ir.reductions import read_call
from opreg.ir.syntax import FormulaError, parse
from opreg.ir.wholes import Whole
from opreg.runtime.dispatch import ALL_AXES, REST, Attribute, Operand, Reduction, Signature, scalar_dtypes
from opreg.runtime.dispatch.signature import Expression

LONGEST_NAME = 64


@dataclass(frozen=True)
class Translation:
    """A graph, and what else the formula tells about a call."""

    graph: Graph
    reduced: str | None
    keepdims: Mapping[str, str]  # by output
    needs_elements: bool
    scaling: frozenset[str]  # the inputs that it multiplies or divides by
    broadcast_reductions: tuple[Reduction, ...]
    checked: tuple[Expression, ...]
    summed: frozenset[str]


class FormulaErrors(Exception):
    def __init__(self, errors: Sequence[FormulaError]) -> None:
        self.errors = errors


class _AlreadyReported(Exception):
    """A statement reads a name whose own statement failed."""


def translate(
    semantics: str,
    signature: Signature,
    dtypes: Mapping[str, DType],
    valid: Mapping[str, Sequence[str]],
    derived: dict[tuple[DType, Expression], str],
) -> Translation:
    """`valid` gives, for an input with a valid region, the attributes that bound its last axes.

    `derived` gains the scalars that the host must work out. An op's variants share it, and so their names.
    """
    try:
        frontend = _Frontend(signature, dtypes, valid)
        frontend.builder.wholes.derived = derived
        return frontend.translate(parse(semantics))
    except FormulaError as error:
        raise FormulaErrors([error]) from None


def unknown_functions(semantics: str) -> list[FormulaError]:
    """What can be said of a formula whose declarations are broken."""
    try:
        nodes = [node for statement in parse(semantics) for node in ast.walk(statement)]
    except FormulaError as error:
        return [error]
    checker = _Frontend(Signature("", (), ()), {}, {})
    called = [node.func for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)]
    return [
        FormulaError(fault, name.lineno) for name in called if (fault := checker.unknown_function(name.id))
    ]


class _Frontend(Interpreter):
    def __init__(self, signature: Signature, dtypes: Mapping[str, DType], valid: Mapping[str, Sequence[str]]):
        chosen = {a.name: dtypes[a.sets] for a in signature.attrs if a.sets}
        super().__init__(Builder(), {}, {**dtypes, **chosen})
        self.signature, self.valid = signature, valid
        self.forms |= {"unbind": self._unbind, "stack": self._stack, "valid": self._valid}
        self.named_axes = {axis for o in signature.inputs for axis in o.axes} - {REST}
        self.axis_attrs = {a.name for a in signature.attrs if a.type == "axis"}
        self.reduced: str | None = None
        self.keepdims: dict[str, set[str]] = {}  # by name: the flags of the reductions that give its shape
        self.flags: set[str] = set()  # likewise for the expression at hand
        self.scaling: set[str] = set()
        self.broadcast_reductions: dict[Reduction, None] = {}
        self.needs_elements = False
        self.failed: set[str] = set()
        self.loaded_from: dict[Element, Operand] = {}
        self.builder.wholes.bounds = dict(signature.bounds)
        # Names that start with _ are inner steps of the library.
        self.functions = {name: function for name, function in self.functions.items() if name[0] != "_"}

        # Any axis of a bare input may be the one that is chosen at the call.
        chosen_at_call = {ALL_AXES, *self.axis_attrs}
        for operand in signature.inputs:
            along = frozenset({*operand.axes, *chosen_at_call})
            dtype = compute_dtype(self._dtype_of(operand))
            parts = tuple(self.builder.leaf("load", dtype, port, along) for port in operand.ports)
            self.loaded_from |= dict.fromkeys(parts, operand)
            self.scope[operand.name] = parts if len(parts) > 1 else parts[0]
        for name, dtype in scalar_dtypes(signature, dtypes).items():
            attribute = next(a for a in signature.attrs if a.name == name)
            if attribute.type == "int":
                self.scope[name] = self.builder.wholes.scalar(name, _span_of(attribute))
            else:
                self.scope[name] = self.builder.leaf("scalar", dtype, name)

    def translate(self, statements: Sequence[ast.stmt]) -> Translation:
        errors: list[FormulaError] = []
        lines: dict[str, int] = {}
        stores: dict[str, Node] = {}
        for statement in statements:
            targets = [
                n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store
            ]
            lines |= dict.fromkeys(targets, statement.lineno)
            try:
                self._statement(statement)
            except (FormulaError, _AlreadyReported) as error:
                self.failed.update(targets)
                if isinstance(error, FormulaError):
                    errors.append(FormulaError(str(error), statement.lineno))
        for output in (o for o in self.signature.outputs if o.name not in self.failed):
            try:
                if output.name in lines:
                    stores |= self._stores(output)
                elif not errors:
                    raise FormulaError(f"output `{output.name}` is never assigned")
            except FormulaError as error:
                errors.append(FormulaError(str(error), lines.get(output.name, 1)))
        if errors:
            raise FormulaErrors(errors)
        return Translation(
            self.builder.finish(stores),
            self.reduced,
            {o.name: flag for o in self.signature.outputs for flag in self.keepdims[o.name]},
            self.needs_elements,
            frozenset(self.scaling),
            tuple(self.broadcast_reductions),
            tuple(self.builder.wholes.checked),
            frozenset(self.builder.wholes.summed),
        )

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            name = target.id
            if not name.isascii() or len(name) > LONGEST_NAME:
                raise FormulaError(f"`{name}` must be ASCII, and at most {LONGEST_NAME} characters long")
            if name in self.signature.parameters:
                raise FormulaError(f"`{name}` is an input or attribute; give the new value a name of its own")
            parts = (
                {f"{name}_{k}": v for k, v in enumerate(value)} if isinstance(value, tuple) else {name: value}
            )
            for part_name, part in parts.items():
                if (node := self.node_of(part)) and node.op != "const":
                    self.builder.names.setdefault(node, part_name)
            self.keepdims[name] = self.flags
        super().assign(target, value)

    def look_up(self, name: str) -> Value:
        if name in self.failed:
            raise _AlreadyReported
        if name not in self.scope and name in self.named_axes | self.axis_attrs:
            raise FormulaError(f"`{name}` is an axis; write `size({name})` or `index({name})` for a value")
        self.flags |= self.keepdims.get(name, set())
        return super().look_up(name)

    def cast(self, value: Element, dtype: DType) -> Element:
        if value in self.loaded_from and self._dtype_of(self.loaded_from[value]) == dtype:
            return value
        return super().cast(value, dtype)

    def call(self, name: str, *args: Value) -> Value:
        for position in self.functions[name].scales:
            parts = _parts(args[position])
            self.scaling.update(self.loaded_from[part].name for part in parts if part in self.loaded_from)
        return super().call(name, *args)

    def axis(self, *args: ast.expr) -> str:
        known = self.named_axes | self.axis_attrs
        if len(args) != 1:
            raise FormulaError("name one axis, as in `index(C)` or `size(dim)`")
        if (name := ast.unparse(args[0])) not in known:
            advice = suggest(name, known) or "; name it in an input's type, or add an attribute of type axis"
            raise FormulaError(f"unknown axis `{name}`{advice}")
        return name

    def arguments(
        self, function: Function, args: Sequence[ast.expr], keywords: dict[str, ast.expr]
    ) -> list[Value]:
        if not function.reduces:
            return super().arguments(function, args, keywords)
        call = read_call(function, args, keywords, {a.name for a in self.signature.attrs if a.type == "bool"})
        outer, self.flags = self.flags, set()  # a reduction's shape does not follow those inside it
        values = super().arguments(function, call.args, call.keywords)
        self.flags = outer | {call.keepdim} if call.keepdim else outer
        self._reduce_along(self.axis(call.axis) if call.axis else ALL_AXES, function, values[0])
        return values

    def _reduce_along(self, axis: str, function: Function, operand: Value) -> None:
        if axis == ALL_AXES and not all(operand.is_unnamed for operand in self.signature.inputs):
            raise FormulaError(
                f"name the axis, as in `{function.name}(x, H)`; only bare inputs reduce over all"
            )
        if self.reduced not in (None, axis):
            raise FormulaError(f"an op reduces along one axis, and this one already uses `{self.reduced}`")
        for part in _parts(operand):
            if not (isinstance(part, Node | Whole) and axis in part.along):
                raise FormulaError(f"the operand of `{function.name}` does not vary along `{axis}`")
            if inputs := self._broadcast_inputs(part, axis):
                self.broadcast_reductions[Reduction(function.name, inputs, function.counts)] = None
        self.reduced, self.builder.over = axis, frozenset([axis])
        self.needs_elements |= function.needs_elements

    def _broadcast_inputs(self, operand: Node | Whole, axis: str) -> tuple[str, ...]:
        """The inputs through which a value varies along an axis, if a call might broadcast them all."""
        pending, seen = [operand], set()
        while pending:
            value = pending.pop()
            if value not in seen and axis in value.along:
                seen.add(value)
                pending += value.args if isinstance(value, Node) else (*value.conditions, *value.operands)
        leaves = [v for v in seen if not (v.args if isinstance(v, Node) else v.function)]
        if any(leaf not in self.loaded_from for leaf in leaves):  # an index spans the whole axis
            return ()
        reduced = {self.loaded_from[leaf] for leaf in leaves}
        spanning = [o for o in self.signature.inputs if axis in o.axes or o.is_unnamed]
        dims = [dim for o in reduced for dim in o.shape if axis in dim.axes or o.is_unnamed]
        if reduced.issuperset(spanning) or not all(dim.broadcasts for dim in dims):
            return ()
        return tuple(o.name for o in spanning if o in reduced)

    def _statement(self, statement: ast.stmt) -> None:
        if not (isinstance(statement, ast.Assign) and len(statement.targets) == 1):
            raise FormulaError("each line of a formula is one assignment, such as `y = x + 1`")
        self.builder.line, self.flags = ast.unparse(statement), set()
        self.assign(statement.targets[0], self.evaluate(statement.value))

    def _dtype_of(self, operand: Operand) -> DType:
        return self.dtypes.get(operand.dtype, operand.dtype)

    def _stores(self, output: Operand) -> dict[str, Node]:
        ports, value = output.ports, self.scope[output.name]
        parts = value if isinstance(value, tuple) else (value,) * len(ports)
        if len(flags := sorted(self.keepdims[output.name])) > 1 and not all(self._is_row(p) for p in parts):
            raise FormulaError(
                f"`{output.name}` follows both `{flags[0]}` and `{flags[1]}` as `keepdim`; use one"
            )
        if len(parts) != len(ports):
            raise FormulaError(f"`{output.name}` is declared with {len(ports)} parts, but gets {len(parts)}")
        return {port: self._stored(output, part) for port, part in zip(ports, parts, strict=True)}

    def _is_row(self, value: Element) -> bool:
        return isinstance(value, Node | Whole) and self.reduced in value.along

    def _stored(self, output: Operand, value: Element) -> Node:
        dtype = self._dtype_of(output)
        if not isinstance(value, Node):
            value = self.builder.coerce(value, compute_dtype(dtype))
        if value.dtype != compute_dtype(dtype):
            found = "a float" if value.dtype == "float32" else value.dtype
            raise FormulaError(
                f"`{output.name}` is {dtype} but gets {found}; write `cast(..., {output.dtype})`"
            )
        if missing := sorted((value.along & {REST, *self.named_axes}) - set(output.axes)):
            raise FormulaError(
                f"`{output.name}` varies along `{missing[0]}`, which its type lacks; reduce it"
            )
        if value.op == "cast" and value.args[0].dtype == dtype:
            return value.args[0].args[0]  # storing rounds it anyway
        return value

    def _unbind(self, *args: ast.expr) -> Value:
        if len(args) != 1 or not isinstance(parts := self.evaluate(args[0]), tuple):
            raise FormulaError(
                "`unbind` takes one tensor with a short literal axis, such as `T[..., (2, H)]`"
            )
        return parts

    def _stack(self, *args: ast.expr) -> Value:
        items = args[0].elts if len(args) == 1 and isinstance(args[0], ast.List | ast.Tuple) else args
        parts = [part for part in map(self.evaluate, items) if not isinstance(part, tuple)]
        if len(parts) < max(len(items), 2):
            raise FormulaError("`stack` takes two or more values that have no parts themselves")
        return tuple(parts)

    def _valid(self, *args: ast.expr) -> Value:
        name = ", ".join(map(ast.unparse, args))
        if name not in self.valid:
            raise FormulaError(
                f"`valid` takes an input that declares a `valid` region{suggest(name, self.valid)}"
            )
        operand = next(o for o in self.signature.inputs if o.name == name)
        bounds = zip(operand.shape[-len(self.valid[name]) :], self.valid[name], strict=True)
        inside = [
            self.call("lt", self.builder.wholes.index(str(dim)), self.scope[bound]) for dim, bound in bounds
        ]
        return reduce(lambda a, b: self.call("bitwise_and", a, b), inside)


def _parts(value: Value) -> tuple[Element, ...]:
    return value if isinstance(value, tuple) else (value,)


def _span_of(attribute: Attribute) -> tuple[int, int]:
    """What the declaration tells of an int attribute. An axis as its `min` tells only its sign."""
    low, high = INTEGER_RANGES["int32"]
    least = (
        min(attribute.choices)
        if attribute.choices
        else 0
        if isinstance(attribute.min, str)
        else attribute.min
    )
    most = max(attribute.choices) if attribute.choices else attribute.max
    if isinstance(least, int | float) and low < least <= high:
        low = math.floor(least)
    if isinstance(most, int | float) and low <= most < high:
        high = math.ceil(most)
    return low, high
