"""Small changes to a step's graph, for the kernels that are written from it."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from opreg.ir import SCANS, Graph, Node
from opreg.schedule import identity_node
from opreg_pypto.layouts import Axis
from opreg_pypto.support._layouts import POSITIONS


def with_positions(graph: Graph) -> Graph:
    """A scan takes each element's position as a second argument."""
    scans = [node for node in graph.nodes if node.op in SCANS]
    if not scans:
        return graph
    positions = Node("index", "int32", (), POSITIONS, frozenset(scans[0].at))
    copies = {positions: positions}
    for node in graph.nodes:
        args = tuple(copies[arg] for arg in node.args)
        copies[node] = replace(node, args=(*args, positions) if node.op in SCANS else args)
    return graph.with_copies(copies)


def storing(graph: Graph, ports: Collection[str]) -> Graph:
    """The part that these stores need."""
    stores = {port: node for port, node in graph.stores.items() if port in ports}
    is_carrying = any(node.op == "carried" for node in graph.needed_for(stores.values()))
    return replace(graph, stores=stores, carried=graph.carried if is_carrying else {}).pruned()


def without(graph: Graph, axis: Axis, identities: Mapping[Node, str]) -> Graph:
    """What is left if a reduced axis is empty. Each reduction along it becomes the scalar of that name."""
    copies: dict[Node, Node] = {}
    for node in graph.nodes:
        if axis.is_among(node.over):
            copies[node] = Node("scalar", node.dtype, value=identities[node])
        else:
            copies[node] = replace(node, args=tuple(copies[arg] for arg in node.args))
    ports = [port for port in graph.stores if not axis.is_among(graph.space.axes_of(port))]
    return storing(graph.with_copies(copies), ports)


def in_one_trip(graph: Graph) -> Graph:
    """A share is one view, so the Online rule's running values are those of their first trip."""
    copies: dict[Node, Node] = {}
    for node in graph.nodes:
        match node:
            case Node("carried"):
                copies[node] = identity_node(node)
            case Node("maximum" | "minimum", _, (Node("carried"), value)):
                copies[node] = copies[value]
            case Node("minimum", _, (Node("where", _, (_, Node("carried"), _)), value)):  # a position
                copies[node] = copies[value]
            case Node("add", _, (Node("mul", _, (Node("carried"), _)), value)):
                copies[node] = copies[value]
            case _:
                copies[node] = replace(node, args=tuple(copies[arg] for arg in node.args))
    stores = {
        port: copies[graph.carried[node.value] if node.op == "carried" else node]
        for port, node in graph.stores.items()
    }
    return storing(Graph(tuple(dict.fromkeys(copies.values())), stores, graph.space), stores)
