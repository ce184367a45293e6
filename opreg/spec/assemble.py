"""Put a spec's declarations and formula together into an `Op`, with every problem found on the way."""

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from opreg.backend import backend_names
from opreg.dtypes import DType
from opreg.errors import SpecError, suggest
from opreg.ir import Graph, Node, Space
from opreg.ir.frontend import FormulaErrors, Translation, translate, unknown_functions
from opreg.ir.syntax import FormulaError, parse
from opreg.op import Op, Variant
from opreg.runtime.dispatch import REST, Dim, Signature, View, bind, dense_strides
from opreg.schedule import layouts_for
from opreg.spec.declarations import combinations, declare
from opreg.spec.document import Document
from opreg.spec.groups import groups_of
from opreg.spec.model import Spec
from opreg.spec.validate import validate

LARGEST_CASE = 2**28  # elements in one tensor


def assemble(document: Document) -> Op:
    spec, signature = _declared(document)
    choices = list({tuple(dtypes.values()): dtypes for dtypes in combinations(signature)}.values())
    translations = _translate_all(spec, signature, choices, document)
    if translations:
        signature = _completed(signature, translations, document)
    elif spec.semantics is not None:
        document.raise_problems()
    else:
        signature = signature._replace(groups=groups_of(signature, None))
    graphs = [_in_space(translation.graph, signature) for translation in translations]
    variants = tuple(
        Variant(_label(signature, dtypes, choices), dtypes, _tensor_dtypes(signature, dtypes), graph)
        for dtypes, graph in zip_longest(choices, graphs)
    )
    for position, case in enumerate(spec.cases):
        try:
            _check_case(signature, variants[0], case)
        except (TypeError, ValueError) as error:
            document.report(("cases", position), str(error))
    document.raise_problems()
    return Op(spec, signature, variants)


def _declared(document: Document) -> tuple[Spec, Signature]:
    try:
        spec = validate(document)
        _check_tiling(spec, document)
        _check_oracle(spec, document)
        return spec, declare(spec, document)
    except SpecError:
        semantics = document.data.get("semantics") if isinstance(document.data, dict) else None
        for error in unknown_functions(semantics) if isinstance(semantics, str) else ():
            document.report(("semantics",), str(error), error.line)
        raise SpecError(document.problems) from None


def _tensor_dtypes(signature: Signature, dtypes: Mapping[str, DType]) -> dict[str, DType]:
    return {o.name: dtypes.get(o.dtype, o.dtype) for o in (*signature.inputs, *signature.outputs)}


def _label(signature: Signature, dtypes: Mapping[str, DType], choices: Sequence[Mapping[str, DType]]) -> str:
    length = next(n for n in range(1, 6) if len({tuple(c.values())[:n] for c in choices}) == len(choices))
    return "-".join(list(dtypes.values())[:length]) or signature.inputs[0].dtype


def _translate_all(
    spec: Spec, signature: Signature, choices: Sequence[Mapping[str, DType]], document: Document
) -> list[Translation]:
    if spec.semantics is None:
        return []
    valid = {name: tensor.valid for name, tensor in spec.inputs.items() if tensor.valid}
    translations = []
    faults: dict[tuple[int, str], list[Mapping[str, DType]]] = {}
    for dtypes in choices:
        try:
            translations.append(translate(spec.semantics, signature, dtypes, valid))
        except FormulaErrors as failure:
            for error in failure.errors:
                faults.setdefault((error.line, str(error)), []).append(dtypes)
    lines = set()
    for (line, message), affected in faults.items():
        when = ", ".join(f"{variable} is {dtype}" for variable, dtype in affected[0].items())
        if len(affected) == len(choices) or line not in lines:
            document.report(
                ("semantics",), message if len(affected) == len(choices) else f"when {when}: {message}", line
            )
        lines.add(line)
    return [] if faults else translations


def _completed(signature: Signature, translations: Sequence[Translation], document: Document) -> Signature:
    """Add what only the formula tells: the reduced axis, the shapes of bare outputs, and what is read."""
    first, graphs = translations[0], [translation.graph for translation in translations]
    reduced = first.reduced
    space = dict.fromkeys(axis for operand in signature.inputs for axis in operand.axes)
    outputs = []
    for output in signature.outputs:
        varies = {reduced in graph.stores[port].along for graph in graphs for port in output.ports}
        loses_axis = output.bare and reduced is not None and varies == {False}
        if reduced in space and loses_axis and Dim((str(reduced),)) not in output.shape:
            document.report(
                ("outputs", output.name), f"give the axes of `{output.name}`, without `{reduced}`"
            )
        elif (
            False in varies
            and not loses_axis
            and reduced
            and (reduced not in space or reduced in output.axes)
        ):
            advice = f"take `{reduced}` out of its type" if reduced in space else "leave its type bare"
            document.report(("outputs", output.name), f"`{output.name}` has one value for each row; {advice}")
        for axis in (axis for axis in space if axis not in (reduced, *output.axes)):
            document.report(
                ("outputs", output.name), f"`{output.name}` lacks axis `{axis}`, which is not reduced"
            )
        outputs.append(output._replace(bare=False, reduced=loses_axis))

    def axes_read(op: str, *prefixes: str) -> tuple[str, ...]:
        names = (node.value for graph in graphs for node in graph.leaves(op))
        return tuple(dict.fromkeys(name.partition("_")[2] for name in names if name.startswith(prefixes)))

    signature = signature._replace(
        outputs=tuple(outputs),
        keepdim=first.keepdim,
        indexed=axes_read("index", "index_"),
        sized=axes_read("scalar", "size_", "count_"),
        needs_elements=first.needs_elements,
    )
    signature = signature._replace(groups=groups_of(signature, reduced))
    return signature._replace(layouts=layouts_for(signature))


def _in_space(graph: Graph, signature: Signature) -> Graph:
    """An axis attribute that is not reduced is no axis of its own: it picks some of `...`."""
    axes = {axis for group in signature.groups for axis in group.axes}
    renamed = {a.name: REST for a in signature.attrs if a.type == "axis" and a.name not in axes}
    copies: dict[Node, Node] = {}
    for node in graph.nodes:
        along = frozenset(axes.intersection(renamed.get(axis, axis) for axis in node.along))
        copies[node] = replace(node, args=tuple(copies[arg] for arg in node.args), along=along)

    outputs = []
    for output in signature.outputs:
        spanned = set(output.axes)
        if all(o.is_unnamed for o in signature.inputs):
            spanned = set(axes)  # the reduced axes are among those of `...`
        if output.reduced:
            spanned.discard(signature.reduced)
        outputs += [(port, frozenset(spanned)) for port in output.ports]
    stores = {port: copies[node] for port, node in graph.stores.items()}
    return Graph(tuple(copies.values()), stores, Space(signature.groups, tuple(outputs)))


def _check_tiling(spec: Spec, document: Document) -> None:
    for backend in (name for name in spec.tiling if name not in backend_names()):
        document.report(
            ("tiling", backend), f"unknown backend `{backend}`{suggest(backend, backend_names())}"
        )


def _check_oracle(spec: Spec, document: Document) -> None:
    if spec.oracle is None:
        return
    try:
        nodes = [node for statement in parse(spec.oracle) for node in ast.walk(statement)]
    except FormulaError as error:
        document.report(("oracle",), f"the oracle is not valid Python: {error}", error.line)
        return
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    for name in (name for name in spec.outputs if name not in assigned):
        document.report(("oracle",), f"the oracle never assigns output `{name}`")


def _check_case(signature: Signature, variant: Variant, case: Mapping[str, Any]) -> None:
    known = signature.parameters
    for attribute in (a for a in signature.attrs if a.sets and a.name in case):
        raise ValueError(f"a case runs in every dtype, so it cannot set `{attribute.name}`")
    for key in (key for key in case if key not in known):
        raise ValueError(f"a case cannot set `{key}`{suggest(key, known)}")
    views: list[View | None] = []
    for operand in signature.inputs:
        shape = case.get(operand.name)
        if shape is not None and not (type(shape) is list and all(type(n) is int and n >= 0 for n in shape)):
            raise ValueError(f"`{operand.name}` must be a shape, such as [72, 71]")
        views.append(
            None
            if shape is None
            else View(variant.tensors[operand.name], (*shape,), dense_strides(shape[:9]))
        )
    attrs = {a.name: variant.dtypes[a.sets] for a in signature.attrs if a.sets}
    attrs |= {a.name: case[a.name] for a in signature.attrs if a.name in case}
    extents = bind(signature, views, attrs).extents.values()
    if math.prod(max(extent, 1) for extent in extents) > LARGEST_CASE:
        raise ValueError(f"this case has more than the limit of {LARGEST_CASE:,} elements")
