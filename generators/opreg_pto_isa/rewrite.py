"""Rewrites of a graph that save instructions, or reach more of PTO-ISA's own."""

from collections.abc import Collection, Mapping

from opreg.dtypes import INTEGER_RANGES, ITEMSIZE, DType
from opreg.ir import Graph, Node, match
from opreg.ir.builder import Builder
from opreg.lower.carry import rebuild

# A float maximum has become its NaN-safe recipe by now, so TPARTMAX and TPARTMIN get integers only.
PARTIALS = {
    "TPARTADD": "a + b",
    "TPARTMUL": "a * b",
    "TPARTMAX": "maximum(a, b)",
    "TPARTMIN": "minimum(a, b)",
}
_REGIONS = ("(i < m) & (j < n)", "i < m")
_COMPARISONS = ("eq", "lt", "le")
_TESTS = (*_COMPARISONS, "in_range", "in_range_where")
_LOW_BITS_SUFFICE = ("add", "sub", "mul", "bitwise_and", "bitwise_or", "bitwise_not", "where")


def _wrapped_dtype(wrap: Node) -> DType:
    lowest, mask = (arg.value for arg in wrap.args[1:])
    return next(dtype for dtype, limits in INTEGER_RANGES.items() if limits == (lowest, lowest + mask))


def without_widening(graph: Graph, has_indices: bool) -> Graph:
    """Compares and converts in int32 what is int64 only in name, such as the result of `argmax`.

    In an op that `has_indices`, an int64 input can also be compared with such a value, and be a subscript.
    """
    if not any("int64" in (node.dtype, node.operand_dtype) for node in graph.nodes):
        return graph
    builder = Builder(graph.space)

    def narrow(node: Node) -> Node | None:
        if node.op == "const" and abs(node.value) < 2**31:
            return builder.const(node.value, "int32")
        return node.args[0] if node.op == "cast" and node.operand_dtype == "int32" else None

    def low_half(node: Node) -> Node:
        if node.op == "where":
            return builder.node("where", "int32", [node.args[0], *map(low_half, node.args[1:])])
        return narrow(node) or builder.convert(node, "int32")

    def compared(node: Node, args: list[Node]) -> Node:
        """One operand is a load. Where int32 cannot hold it, its sign alone decides."""
        (wide,) = (arg for arg in args if arg.dtype == "int64" and not narrow(arg))
        near = builder.node(node.op, "bool", [low_half(arg) if arg.dtype == "int64" else arg for arg in args])
        far = (
            "near & fits"
            if node.op not in ("lt", "le")
            else f"(near & fits) | (~fits & (real {'<' if wide is args[0] else '>'} 0))"
        )
        text = f"real = cast(wide, float32)\nfits = abs(real - cast(low, float32)) < 2**30\nreturn {far}"
        return builder.coerce(
            builder.run(text, "float32", {"wide": wide, "low": low_half(wide), "near": near}), "bool"
        )

    def copy(node: Node, args: list[Node]) -> Node:
        if has_indices and node.op == "cast" and (node.operand_dtype, node.dtype) == ("int64", "int32"):
            return low_half(args[0])
        if has_indices and node.op in _TESTS and node.operand_dtype == "int64":
            wide = [arg.op for arg in args if arg.dtype == "int64" and not narrow(arg)]
            if wide == ["load"]:
                return compared(node, args)
        if node.op in ("cast", *_TESTS) and node.operand_dtype == "int64":
            narrowed = [inner for arg in args if (inner := arg if arg.dtype == "bool" else narrow(arg))]
            args = narrowed if len(narrowed) == len(args) else args
        return args[0] if node.op == "cast" and args[0].dtype == node.dtype else builder.copy(node, args)

    return rebuild(graph, builder, copy)


def simplified(graph: Graph, port_dtypes: Mapping[str, DType]) -> Graph:
    """Drops wraps whose high bits nothing reads, and additions of zero before a comparison.

    A store wraps anyway, so the narrow integers then mostly share the kernel of int32.
    """
    bytes_read = dict.fromkeys(graph.nodes, 0)
    for port, node in graph.stores.items():
        bytes_read[node] = max(bytes_read[node], ITEMSIZE[port_dtypes[port]])
    for node in reversed(graph.nodes):
        read = bytes_read[node] if node.op in _LOW_BITS_SUFFICE else ITEMSIZE["int64"]
        read = ITEMSIZE[_wrapped_dtype(node)] if node.op == "wrap" else read
        bytes_read |= {arg: max(bytes_read[arg], read) for arg in node.args}
    builder = Builder(graph.space)

    def copy(node: Node, args: list[Node]) -> Node:
        if node.op == "wrap" and bytes_read[node] <= ITEMSIZE[_wrapped_dtype(node)]:
            return args[0]
        if node.op == "wrap":  # with a dtype in place of its limits, the narrow integers can be one family
            return builder.node("wrap", _wrapped_dtype(node), args[:1])
        if node.op in _COMPARISONS:
            args = [arg.args[0] if arg.op == "add" and arg.args[1].value == 0 else arg for arg in args]
        return builder.copy(node, args)

    return rebuild(graph, builder, copy)


def with_partials(graph: Graph, named_axes: Collection[str]) -> Graph:
    """Turns `where(inside a corner, a + b, a)` and its kin into one node, for TPARTADD and the like.

    Its arguments are a, b, and then an index and its limit for each side of the corner.
    """
    if not graph.leaves("index") or any(group.reduced or group.by_one for group in graph.space.groups):
        return graph
    builder = Builder(graph.space)

    def copy(node: Node, args: list[Node]) -> Node:
        plain = builder.copy(node, args)
        for combine, operands in _partials(plain) if node.op == "where" else ():
            indices, limits = operands[2::2], operands[3::2]
            on_one_axis = all(index.op == "index" and index.along <= set(named_axes) for index in indices)
            if on_one_axis and all(limit.op in ("scalar", "const") for limit in limits):
                return builder.node(combine, node.dtype, operands)
        return plain

    return rebuild(graph, builder, copy)


def _partials(node: Node) -> list[tuple[str, list[Node]]]:
    if node.args[2] not in node.args[1].args:
        return []
    variables = {"a": node.dtype, "b": node.dtype, **dict.fromkeys("imjn", "int32")}
    attempts = (
        (combine, match(node, f"where({region}, {combined}, a)", **variables))
        for combine, combined in PARTIALS.items()
        for region in _REGIONS
    )
    return [
        (combine, [found[name] for name in variables if name in found])
        for combine, found in attempts
        if found
    ]
