"""What a step's subscripts ask of its tile.

Ascend moves memory in one piece only if its address is a scalar plus lanes times strides. So the axes along
which a subscript varies are taken one position at a time, unless it just shifts one: `x[l + shift]`.
"""

from dataclasses import replace

from opreg.ir import SCATTERS, Graph, Node
from opreg.runtime.dispatch import REST
from opreg.schedule.subscripts import subscripts_of


def with_plain_subscripts(graph: Graph) -> Graph:
    """Without the casts around a bounds test, which Triton implies. int32 and int64 then share a kernel."""
    subscripts = {subscript for node in graph.nodes for subscript in subscripts_of(node)}
    copies: dict[Node, Node] = {}
    nodes: list[Node] = []
    for node in graph.nodes:
        # Each use gets a constant of its own, or one kernel would share a 0 where the other has two.
        args = [replace(arg) if arg.op == "const" else copies[arg] for arg in node.args]
        cast_from = args[0].op if node.op == "cast" else None
        is_position = cast_from == "where" and node in subscripts and _only_addresses(graph, node)
        is_bound = cast_from == "scalar" and _only_bounds(graph, node)
        if is_position or is_bound:
            copies[node] = args[0]
        else:
            copies[node] = replace(node, args=tuple(args))
            nodes += [*(arg for arg in args if arg.op == "const"), copies[node]]
    return replace(graph.with_copies(copies), nodes=tuple(nodes)).pruned()


def _only_addresses(graph: Graph, node: Node) -> bool:
    addressed = [reader for reader in graph.readers(node) if node in subscripts_of(reader)]
    return node.operand_dtype == "int64" and graph.uses[node] == len(addressed)


def _only_bounds(graph: Graph, node: Node) -> bool:
    is_widening = (node.operand_dtype, node.dtype) == ("int32", "int64")
    return is_widening and graph.uses[node] == sum(r.op == "lt" and r.args[1] is node for r in graph.nodes)


def with_shifts(graph: Graph) -> Graph:
    """Each subscript that is an axis's index plus a shift becomes that sum. Its load then needs a mask."""
    copies: dict[Node, Node] = {}
    added: dict[Node, list[Node]] = {}  # by the clamped subscript: new nodes, ending in the sum
    nodes: list[Node] = []
    for node in graph.nodes:
        args = [copies[arg] for arg in node.args]
        # The masks of two limits along one axis may not meet, and Ascend then moves a negative number.
        limited = set(graph.space.strided_axes(node.value)) if node.op == "load" and node.at else set()
        for k, axis in enumerate(node.at if node.op == "load" else ()):
            new = added.get(args[k]) or _as_shift(args[k], axis)
            if not new or not limited.isdisjoint(new[-1].args[0].along):
                continue
            limited |= new[-1].args[0].along
            if args[k] not in added:
                added[args[k]] = new
                nodes += new
            args[k] = new[-1]
        copies[node] = replace(node, args=tuple(args))
        nodes.append(copies[node])
    return replace(graph.with_copies(copies), nodes=tuple(nodes)).pruned()


def is_shift(subscript: Node) -> bool:
    return subscript.op == "add" and subscript.args[0].op == "index"


def indexed_axes(graph: Graph) -> tuple[str, ...]:
    """Those that Ascend takes by one. There are none if a load picks single elements and nothing scatters."""
    axes = [axis for group in graph.space.groups for axis in group.axes]
    varying = _varying(graph)
    if varying.issuperset(axes) and not any(node.op in SCATTERS for node in graph.nodes):
        return ()
    return tuple(axis for axis in axes if axis in varying)


def shifted_axes(graph: Graph) -> tuple[str, ...]:
    """Those along which Ascend loads a stretch that may start after the tile's first lane."""
    subscripts = [each for node in graph.nodes if node.op == "load" for each in subscripts_of(node)]
    shifted = {axis for each in subscripts if is_shift(each) for axis in each.args[0].along}
    return () if picks_elements(graph) else tuple(sorted(shifted.difference(indexed_axes(graph))))


def windows_of(graph: Graph) -> tuple[tuple[str, str, str], ...]:
    """For each load such as `gather(x, L, start + index(K))`: `K`, the port, and `L`."""
    found = {
        (window, load.value, axis)
        for load in graph.leaves("load")
        for axis, at in zip(load.at, load.args, strict=False)
        if is_shift(at)
        for window in at.args[0].along
        if window != axis and window in shifted_axes(graph)
    }
    return tuple(sorted(found))


def picks_elements(graph: Graph) -> bool:
    """Whether a tile of subscripts gives a tile of addresses, on Ascend too."""
    return bool(_varying(graph)) and not indexed_axes(graph)


def _varying(graph: Graph) -> set[str]:
    subscripts = [subscript for node in graph.nodes for subscript in subscripts_of(node)]
    return {axis for each in subscripts for axis in (each.args[1] if is_shift(each) else each).along}


def _as_shift(subscript: Node, axis: str) -> list[Node]:
    """The core clamps a position as `where(inside, position, 0)`."""
    if subscript.op != "where" or subscript.dtype != "int32" or subscript.variable:
        return []
    terms = _terms(subscript.args[1], 1)
    indices = [term for sign, term in terms if sign > 0 and term.op == "index" and len(term.along) == 1]
    for index in sorted(indices, key=lambda term: axis not in term.along):
        if sum(not term.along.isdisjoint(index.along) for _, term in terms) > 1 or REST in index.along:
            continue
        others = sorted((pair for pair in terms if pair[1] is not index), key=lambda pair: -pair[0])
        nodes = [] if others and others[0][0] > 0 else [Node("const", "int32", value=0)]
        shift = nodes[0] if nodes else others.pop(0)[1]
        for sign, term in others:
            shift = Node("add" if sign > 0 else "sub", "int32", (shift, term), along=shift.along | term.along)
            nodes.append(shift)
        along = index.along | shift.along
        return [*nodes, Node("add", "int32", (index, shift), along=along, name="shifted")]
    return []


def _terms(node: Node, sign: int) -> list[tuple[int, Node]]:
    if node.op not in ("add", "sub") or node.dtype != "int32" or not node.along:
        return [(sign, node)]
    return _terms(node.args[0], sign) + _terms(node.args[1], sign if node.op == "add" else -sign)
