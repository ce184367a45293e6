"""Turn a spec's `semantics` into a graph, for one choice of dtypes and words."""

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opreg.dtypes import INTEGER_RANGES, DType, compute_dtype
from opreg.ir.builder import Builder
from opreg.ir.calls import Caller, Library
from opreg.ir.graph import Graph, Node
from opreg.ir.language import Findings, own_axes
from opreg.ir.respelling import respelt
from opreg.ir.syntax import FormulaError, parse
from opreg.ir.values import Element, Segments, Value, along_of, elements_of
from opreg.ir.wholes import Wholes
from opreg.runtime.dispatch import (
    ALL_AXES,
    REST,
    Attribute,
    Operand,
    Signature,
    Window,
    is_parts,
    scalar_dtypes,
)
from opreg.runtime.dispatch.signature import Expression

LONGEST_NAME = 64


@dataclass(frozen=True)
class Formula:
    """What is the same for all of an op's variants."""

    semantics: str
    signature: Signature
    valid: Mapping[str, Sequence[str]]  # for an input with a valid region: the attributes that bound it
    library: Library
    derived: dict[tuple[DType, Expression], str]  # it gains the scalars that the host must work out


@dataclass(frozen=True)
class Translation:
    """A graph, and what else the formula tells about a call."""

    graph: Graph
    findings: Findings
    wholes: Wholes
    keepdims: Mapping[str, str]  # by output
    lines: Mapping[str, int]  # where each name is last assigned


class FormulaErrors(Exception):
    def __init__(self, errors: Sequence[FormulaError]) -> None:
        self.errors = errors


class _AlreadyReported(Exception):
    """A statement reads a name whose own statement failed."""


def translate(formula: Formula, dtypes: Mapping[str, DType], words: Mapping[str, str]) -> Translation:
    try:
        return Frontend(formula, dtypes, words, Builder()).translate(parse(formula.semantics))
    except FormulaError as error:
        if "\n" not in formula.semantics.strip() and formula.semantics.count(" = ") > 1:
            error = FormulaError(f"{error}; YAML joins lines unless you write `semantics: |`", error.line)
        raise FormulaErrors([error]) from None


def unknown_functions(semantics: str, library: Library) -> list[FormulaError]:
    """What can be said of a formula whose declarations are broken."""
    try:
        nodes = [node for statement in parse(semantics) for node in ast.walk(statement)]
    except FormulaError as error:
        return [error]
    checker = Frontend(Formula(semantics, Signature("", (), ()), {}, library, {}), {}, {}, Builder())
    errors = []
    for node in nodes:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            try:
                fault = checker.unknown_function(node.func.id)
            except FormulaError as error:
                fault = str(error)
            if fault:
                errors.append(FormulaError(fault, node.lineno))
    return errors


def _chooses_axes(signature: Signature) -> bool:
    """Where words choose between formulas, the reduced axes cannot also be left to each call."""
    kinds = {attribute.type for attribute in signature.attrs}
    is_bare = all(o.is_unnamed for o in signature.inputs) and all(
        o.axes == (REST,) for o in signature.outputs
    )
    return is_bare and ("axis" in kinds or "word" not in kinds)


class Frontend(Caller):
    def __init__(
        self, formula: Formula, dtypes: Mapping[str, DType], words: Mapping[str, str], builder: Builder
    ) -> None:
        signature = formula.signature
        findings = Findings(signature, _chooses_axes(signature))
        axes = own_axes(signature, findings.chooses_axes)
        super().__init__(builder, findings, signature, dtypes, words, axes, formula.valid)
        self.library = formula.library
        self.keepdims: dict[str, set[str]] = {}  # by name: the flags of the reductions that give its shape
        self.failed: set[str] = set()
        builder.wholes.bounds, builder.wholes.derived = dict(signature.bounds), formula.derived

        for operand in signature.inputs:
            self.scope[operand.name] = self._loaded(operand)
        for name, dtype in scalar_dtypes(signature, dtypes).items():
            attribute = next(a for a in signature.attrs if a.name == name)
            if attribute.type == "int":
                self.scope[name] = builder.wholes.scalar(name, _span_of(attribute))
            else:
                self.scope[name] = builder.leaf("scalar", dtype, name)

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
                if advice := self._statement_or_respelt(statement):
                    errors.append(FormulaError(advice, statement.lineno))
            except (FormulaError, _AlreadyReported) as error:
                self.failed.update(targets)
                if isinstance(error, FormulaError):
                    errors.append(FormulaError(str(error), statement.lineno))
        for output in self.signature.outputs:
            if output.name in self.failed:
                continue
            try:
                if output.name in lines:
                    stores |= self._stores(output)
                elif not errors:
                    raise FormulaError(f"output `{output.name}` is never assigned")
            except FormulaError as error:
                errors.append(FormulaError(str(error), lines.get(output.name, 1)))
        if errors:
            raise FormulaErrors(errors)
        keepdims = {o.name: flag for o in self.signature.outputs for flag in self.keepdims[o.name]}
        return Translation(self.builder.finish(stores), self.findings, self.builder.wholes, keepdims, lines)

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            name, elements = target.id, elements_of(value)
            if not name.isascii() or len(name) > LONGEST_NAME:
                raise FormulaError(f"`{name}` must be ASCII, and at most {LONGEST_NAME} characters long")
            if name in self.signature.parameters:
                raise FormulaError(f"`{name}` is an input or attribute; give the new value a name of its own")
            for k, element in enumerate(elements):
                if (node := self.node_of(element)) and node.op != "const":
                    self.builder.names.setdefault(node, f"{name}_{k}" if len(elements) > 1 else name)
            self.keepdims[name] = self.flags
        super().assign(target, value)

    def look_up(self, name: str) -> Value:
        if name in self.failed:
            raise _AlreadyReported
        self.flags |= self.keepdims.get(name, set())
        return super().look_up(name)

    def cast(self, value: Element, dtype: DType) -> Element:
        source = self.findings.loaded_from.get(value)
        return value if source and self._dtype_of(source) == dtype else super().cast(value, dtype)

    def _loaded(self, operand: Operand) -> Value:
        # Any axis of a bare input may be the one that is chosen at the call.
        chosen = {ALL_AXES, *self.axes} if self.findings.chooses_axes else set()
        dtype = compute_dtype(self._dtype_of(operand))
        segments: dict[int, list[Element]] = {}
        for window in operand.windows:
            load = self.builder.leaf("load", dtype, window.port, frozenset({*window.axes, *chosen}))
            self.findings.loaded_from[load] = operand
            self.findings.stored[load] = self._dtype_of(operand)
            segments.setdefault(window.segment, []).append(load)
        values = [tuple(parts) if len(parts) > 1 else parts[0] for parts in segments.values()]
        return Segments(tuple(values)) if len(values) > 1 else values[0]

    def _statement_or_respelt(self, statement: ast.stmt) -> str | None:
        """If a line is written as for PyTorch, go on as if it were right, and return what to write."""
        try:
            self._statement(statement)
        except FormulaError:
            if not (found := respelt(statement, self)):
                raise
            better, reasons = found
            self._statement(better)
            return f"{reasons}. Write `{ast.unparse(better)}`"
        return None

    def _statement(self, statement: ast.stmt) -> None:
        if not (isinstance(statement, ast.Assign) and len(statement.targets) == 1):
            raise FormulaError("each line of a formula is one assignment, such as `y = x + 1`")
        self.builder.line, self.flags = ast.unparse(statement), set()
        self.assign(statement.targets[0], self.evaluate(statement.value))

    def _dtype_of(self, operand: Operand) -> DType:
        return self.dtypes.get(operand.dtype, operand.dtype)

    def _stores(self, output: Operand) -> dict[str, Node]:
        name, value, windows = output.name, self.scope[output.name], output.windows
        flags, reduced = sorted(self.keepdims[name]), {a for axes in self.findings.reduced for a in axes}
        if len(flags) > 1 and not reduced <= along_of(value):
            raise FormulaError(f"`{name}` follows both `{flags[0]}` and `{flags[1]}` as `keepdim`; use one")
        count = windows[-1].segment + 1
        if output.bare and count > 1 and not isinstance(value, Segments):
            if isinstance(value, tuple):
                raise FormulaError(f"`{name}` has parts; give its axes, as in `T[N, (2, H)]`")
            whole = output._replace(shape=())  # it has its value's axes, and not the segments of an input
            return {name: self._stored(whole, whole.windows[0], elements_of(value)[0])}
        segments = value.values if isinstance(value, Segments) else (value,) * count
        if len(segments) != count:
            raise FormulaError(f"`{name}` is declared with {count} segments, but gets {len(segments)}")
        stores: dict[str, Node] = {}
        for number, segment in enumerate(segments):
            own = [window for window in windows if window.segment == number]
            parts = elements_of(segment) * (1 if isinstance(segment, tuple) else len(own))
            if len(parts) != len(own):
                raise FormulaError(f"`{name}` is declared with {len(own)} parts, but gets {len(parts)}")
            stores |= {w.port: self._stored(output, w, part) for w, part in zip(own, parts, strict=True)}
        return stores

    def _stored(self, output: Operand, window: Window, value: Element) -> Node:
        dtype = self._dtype_of(output)
        if not isinstance(value, Node):
            value = self.builder.coerce(value, compute_dtype(dtype))
        if value.dtype != compute_dtype(dtype):
            found = "a float" if value.dtype == "float32" else value.dtype
            raise FormulaError(
                f"`{output.name}` is {dtype} but gets {found}; write `cast(..., {output.dtype})`"
            )
        for axis in value.along:
            if axis.isdigit() and is_parts(int(axis)):  # in a type, so short a literal means parts
                raise FormulaError(
                    f"`{output.name}` has the axis of `topk(..., {axis})`; make k an int attribute"
                )
        takes_its_axes = output.bare and len(output.windows) == 1
        chosen = {ALL_AXES, *self.axes} if self.findings.chooses_axes else set()
        if not takes_its_axes and (missing := sorted(value.along - chosen - set(window.axes))):
            raise FormulaError(
                f"`{output.name}` varies along `{missing[0]}`, which its type lacks; reduce it"
            )
        if value.op == "cast" and value.args[0].dtype == dtype:
            return value.args[0].args[0]  # storing rounds it anyway
        return value


def _span_of(attribute: Attribute) -> tuple[int, int]:
    """What the declaration tells of an int attribute."""
    low, high = INTEGER_RANGES["int32"]
    least, most = attribute.min, attribute.max
    if attribute.choices:
        least, most = min(attribute.choices), max(attribute.choices)
    if isinstance(least, str):  # an axis
        least = 0
    if least is not None and low < least <= high:
        low = math.floor(least)
    if isinstance(most, int | float) and low <= most < high:
        high = math.ceil(most)
    return low, high
