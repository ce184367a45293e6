"""Rewrites of a lowered graph that reach more of PTO-ISA's own instructions."""

from collections.abc import Collection, Mapping

from opreg.dtypes import HALVES, INTEGER_RANGES, ITEMSIZE, DType
from opreg.ir import LEAVES, Graph, Node, match
from opreg.ir.builder import Builder
from opreg.lower.carry import rebuild

PARTIAL = "partial"

# A float maximum has become its NaN-safe recipe by now, so TPARTMAX and TPARTMIN get integers only.
_COMBINED = {"kAdd": "a + b", "kMul": "a * b", "kMax": "maximum(a, b)", "kMin": "minimum(a, b)"}
_REGIONS = ("(i < m) & (j < n)", "i < m")
_LOW_BITS_SUFFICE = ("add", "sub", "mul", "bitwise_and", "bitwise_or", "bitwise_not", "where")


def wrapped_dtype(wrap: Node) -> DType:
    lowest, mask = (arg.value for arg in wrap.args[1:])
    return next(dtype for dtype, limits in INTEGER_RANGES.items() if limits == (lowest, lowest + mask))


def without_needless_narrowing(graph: Graph, port_dtypes: Mapping[str, DType]) -> Graph:
    """Drops wraps whose high bits nothing reads, and roundings of what was loaded in that very dtype.

    A store wraps anyway, so without these the narrow dtypes mostly share the kernel of the wide one.
    """
    bytes_read = dict.fromkeys(graph.nodes, 0)
    for port, node in graph.stores.items():
        bytes_read[node] = max(bytes_read[node], ITEMSIZE[port_dtypes[port]])
    for node in reversed(graph.nodes):
        read = bytes_read[node] if node.op in _LOW_BITS_SUFFICE else ITEMSIZE["int64"]
        for arg in node.args:
            bytes_read[arg] = max(
                bytes_read[arg], ITEMSIZE[wrapped_dtype(node)] if node.op == "wrap" else read
            )

    def is_needless(node: Node) -> bool:
        if node.op == "wrap":
            return bytes_read[node] <= ITEMSIZE[wrapped_dtype(node)]
        if node.op != "cast" or node.operand_dtype not in HALVES:
            return False
        rounded = node.args[0].args[0]
        return rounded.op == "load" and port_dtypes[rounded.value] == node.operand_dtype

    if not any(map(is_needless, graph.nodes)):
        return graph
    builder = Builder(graph.reduced)

    def copy(node: Node, args: list[Node]) -> Node:
        if is_needless(node):
            return args[0] if node.op == "wrap" else args[0].args[0]
        return _copy(builder, node, args)

    return rebuild(graph, builder, copy)


def _copy(builder: Builder, node: Node, args: list[Node]) -> Node:
    if node.op in LEAVES:
        return builder.leaf(node.op, node.dtype, node.value, node.along)
    return builder.node(node.op, node.dtype, args, node.reduces)


def with_partials(graph: Graph, named_axes: Collection[str]) -> Graph:
    """Turns `where(inside a corner, a + b, a)` and its kin into one node, for TPARTADD and the like.

    Its arguments are a, b, and then an index and its limit for each side of the corner.
    """
    if not graph.leaves("index"):
        return graph
    builder = Builder(graph.reduced)

    def copy(node: Node, args: list[Node]) -> Node:
        plain = _copy(builder, node, args)
        for combine, operands in _partials(plain) if node.op == "where" else ():
            indices, limits = operands[2::2], operands[3::2]
            on_one_axis = all(index.op == "index" and index.along <= set(named_axes) for index in indices)
            if on_one_axis and all(limit.op in ("scalar", "const") for limit in limits):
                return builder.node(f"{PARTIAL} {combine}", node.dtype, operands)
        return plain

    return rebuild(graph, builder, copy)


def _partials(node: Node) -> list[tuple[str, list[Node]]]:
    if node.args[2] not in node.args[1].args:
        return []
    variables = {"a": node.dtype, "b": node.dtype, **dict.fromkeys("imjn", "int32")}
    attempts = (
        (combine, match(node, f"where({region}, {combined}, a)", **variables))
        for combine, combined in _COMBINED.items()
        for region in _REGIONS
    )
    return [
        (combine, [found[name] for name in variables if name in found])
        for combine, found in attempts
        if found
    ]
