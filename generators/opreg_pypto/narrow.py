"""Work in int32 where int64 values are known to be small. PyPTO can only convert int64."""

from collections.abc import Sequence

from opreg.dtypes import INTEGER_RANGES
from opreg.errors import Unsupported
from opreg.ir import LEAVES, Graph, Node
from opreg.ir.builder import Builder
from opreg.lower.carry import rebuild

Range = tuple[int, int]

LOWEST, HIGHEST = INTEGER_RANGES["int32"]


def narrow(graph: Graph) -> Graph:
    """Raises `Unsupported` for a sum of integers other than 0 and 1, which float32 would not add exactly."""
    builder = Builder(graph.space)
    ranges: dict[Node, Range] = {}

    def copy(node: Node, args: list[Node]) -> Node:
        new = same(node, args)
        if node.dtype in INTEGER_RANGES:
            ranges[new] = low, high = _range(node, [ranges.get(arg, (0, 0)) for arg in args])
            fits = all(a >= LOWEST and b <= HIGHEST for a, b in (ranges.get(n, (0, 0)) for n in (new, *args)))
            if node.dtype == "int64" and node.op not in (*LEAVES, "cast") and fits:
                small = builder.node(node.op, "int32", [*map(in_int32, args)], node.over)
                new = builder.convert(small, "int64")
                ranges[new] = low, high
        return new

    def same(node: Node, args: list[Node]) -> Node:
        if node.op in LEAVES:
            return builder.leaf(node.op, node.dtype, node.value, node.along)
        if (
            node.op in ("eq", "lt", "le")
            and node.operand_dtype == "int64"
            and (0, 0) in map(ranges.get, args)
        ):
            args = [builder.cast(arg, "float32") for arg in args]  # rounding keeps the sign, and zero
        if node.op == "sum" and node.dtype != "float32" and ranges[args[0]] != (0, 1):
            raise Unsupported(f"PyPTO has no sum for {node.dtype}")
        return builder.node(node.op, node.dtype, args, node.over)

    def in_int32(node: Node) -> Node:
        if node.dtype != "int64":
            return node
        return builder.cast(node.args[0] if node.op == "cast" else node, "int32")

    return rebuild(graph, builder, copy)


def _range(node: Node, of_args: Sequence[Range]) -> Range:
    lowest, highest = INTEGER_RANGES[node.dtype]
    match node.op, of_args:
        case "const", _:
            values = [node.value]
        case "cast", [source] if node.operand_dtype in INTEGER_RANGES:
            values = [*source]
        case "where", [_, a, b]:
            values = [*a, *b]
        case "add", [a, b]:
            values = [x + y for x in a for y in b]
        case "sub", [a, b]:
            values = [x - y for x in a for y in b]
        case "mul", [a, b]:
            values = [x * y for x in a for y in b]
        case "sum", _:
            values = [0, HIGHEST]  # PyPTO's tensors have no more elements
        case _:
            values = [lowest, highest]
    return (
        (min(values), max(values)) if lowest <= min(values) and max(values) <= highest else (lowest, highest)
    )
