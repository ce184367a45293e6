"""Complete a signature with what only the formula tells: the reduced axis, bare outputs, and what is read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from opreg.dtypes import DType
from opreg.ir import Graph, Node, Space
from opreg.ir.frontend import Translation
from opreg.ir.wholes import LONGEST_AXIS
from opreg.runtime.dispatch import REST, Check, Derived, Dim, Operand, Signature
from opreg.runtime.dispatch.signature import Expression
from opreg.runtime.dispatch.wholes import names_in
from opreg.spec.document import Document
from opreg.spec.groups import groups_of


def completed(
    signature: Signature,
    by_variant: Mapping[str, Translation],
    derived: Mapping[tuple[DType, Expression], str],
    document: Document,
) -> Signature:
    translations = list(by_variant.values())
    scaling = {name for each in translations for name in each.scaling}
    signature = signature._replace(
        inputs=tuple(operand._replace(scales=operand.name in scaling) for operand in signature.inputs),
        outputs=tuple(_output(operand, signature, translations, document) for operand in signature.outputs),
        needs_elements=translations[0].needs_elements,
        broadcast_reductions=tuple({r: None for each in translations for r in each.broadcast_reductions}),
    )
    signature = _with_wholes(signature, by_variant, derived)
    signature = signature._replace(groups=groups_of(signature, translations[0].reduced))
    return _with_int32_bounds(signature, translations)


def _output(
    output: Operand, signature: Signature, translations: Sequence[Translation], document: Document
) -> Operand:
    def report(message: str) -> None:
        document.report(("outputs", output.name), message)

    name, reduced = output.name, translations[0].reduced
    axes = dict.fromkeys(axis for operand in signature.inputs for axis in operand.axes)
    for axis in axes:
        if axis not in (reduced, *output.axes):
            report(f"`{name}` lacks axis `{axis}`, which is not reduced")
    if reduced is None:
        return output._replace(bare=False)

    varies = {reduced in each.graph.stores[port].along for each in translations for port in output.ports}
    if output.bare and varies == {False}:
        if reduced in axes and Dim((reduced,)) not in output.shape:
            report(f"give the axes of `{name}`, without `{reduced}`")
        return output._replace(bare=False, reduced=True, keepdim=translations[0].keepdims.get(name))
    if False in varies and reduced not in axes:
        report(f"`{name}` has one value for each row; leave its type bare")
    elif False in varies and reduced in output.axes:
        report(f"`{name}` has one value for each row; take `{reduced}` out of its type")
    return output._replace(bare=False)


def _with_wholes(
    signature: Signature,
    by_variant: Mapping[str, Translation],
    derived: Mapping[tuple[DType, Expression], str],
) -> Signature:
    """Add the indices and sizes that are read, and the host's part of the arithmetic on them."""

    def unless_all(variants: Sequence[str]) -> tuple[str, ...]:
        return () if len(variants) == len(by_variant) else tuple(variants)

    readers: dict[str, list[str]] = {}
    checkers: dict[Expression, list[str]] = {}
    for variant, translation in by_variant.items():
        for node in translation.graph.nodes:
            if node.op in ("index", "scalar"):
                readers.setdefault(node.value, []).append(variant)
        for expression in translation.checked:
            checkers.setdefault(expression, []).append(variant)
    scalars = [
        Derived(name, dtype, expression, unless_all(readers.pop(name)))
        for (dtype, expression), name in derived.items()
        if name in readers
    ]
    expressions = [*(each.expression for each in scalars), *checkers]
    on_host = [name for expression in expressions for name in names_in(expression)]
    sizes = _axes([*readers], "size_", "count_") | _axes(on_host, "size_", "index_")
    return signature._replace(
        indexed=tuple(_axes([*readers], "index_")),
        sized=tuple(sizes),
        derived=tuple(scalars),
        checks=tuple(Check(expression, unless_all(variants)) for expression, variants in checkers.items()),
    )


def _with_int32_bounds(signature: Signature, translations: Sequence[Translation]) -> Signature:
    """Bound each axis whose size, or a count along which, a kernel holds in int32."""
    scalars = [node.value for each in translations for node in each.graph.leaves("scalar")]
    axes = {*_axes(scalars, "size_"), *(axis for each in translations for axis in each.summed)}
    unbounded = sorted(axes - {*signature.indexed, *dict(signature.bounds)})
    return signature._replace(bounds=(*signature.bounds, *((axis, LONGEST_AXIS) for axis in unbounded)))


def _axes(names: Sequence[str], *prefixes: str) -> dict[str, None]:
    return {name.partition("_")[2]: None for name in names if name.startswith(prefixes)}


def in_space(graph: Graph, signature: Signature) -> Graph:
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
