"""Put a spec's declarations and formula together into an `Op`, with every problem found on the way."""

import ast
import math
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from opreg.backend import backend_names
from opreg.dtypes import DType
from opreg.errors import SpecError, suggest
from opreg.ir.frontend import FormulaErrors, Translation, translate, unknown_functions
from opreg.ir.syntax import FormulaError, parse
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Signature, View, bind, dense_strides
from opreg.runtime.dispatch.signature import Expression
from opreg.spec.completion import completed, in_space
from opreg.spec.declarations import combinations, declare
from opreg.spec.document import Document
from opreg.spec.groups import groups_of
from opreg.spec.model import Spec
from opreg.spec.validate import validate

LARGEST_CASE = 2**28  # elements in one tensor


def assemble(document: Document) -> Op:
    spec, signature = _declared(document)
    choices = list({tuple(dtypes.values()): dtypes for dtypes in combinations(signature)}.values())
    derived: dict[tuple[DType, Expression], str] = {}
    translations = _translate_all(spec, signature, choices, derived, document)
    if translations:
        by_variant = {"-".join(d.values()): each for d, each in zip(choices, translations, strict=True)}
        signature = completed(signature, by_variant, derived, document)
    elif spec.semantics is not None:
        document.raise_problems()
    else:
        signature = signature._replace(groups=groups_of(signature, None))
    graphs = [in_space(translation.graph, signature) for translation in translations]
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
    spec: Spec,
    signature: Signature,
    choices: Sequence[Mapping[str, DType]],
    derived: dict[tuple[DType, Expression], str],
    document: Document,
) -> list[Translation]:
    if spec.semantics is None:
        return []
    valid = {name: tensor.valid for name, tensor in spec.inputs.items() if tensor.valid}
    translations = []
    faults: dict[tuple[int, str], list[Mapping[str, DType]]] = {}
    for dtypes in choices:
        try:
            translations.append(translate(spec.semantics, signature, dtypes, valid, derived))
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
