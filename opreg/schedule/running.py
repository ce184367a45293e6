"""The values that Online carries from trip to trip, on their way through the scheduler.

`online.joined` leaves a `LAST_TRIP` node for each, which Place and Split take for a reduction.
`settled` then turns those into `carried` leaves, so a backend never meets one.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from opreg.dtypes import INTEGER_RANGES
from opreg.ir import Graph, Node, axes_along
from opreg.schedule.program import Carry, Finish, Fold, Let, Loop, Stage, Statement, Store
from opreg.schedule.rewriting import call, const, reduced

# Its arguments are a carried leaf, that leaf's next value, and the next values of all that share its loop,
# the peak's first. Its value is the reduction that it stands for.
LAST_TRIP = "last_trip"
# Stands for its first argument, and keeps the second in the graph: a position is no use without its peak.
BESIDE = "beside"


def is_of_one_trip(node: Node) -> bool:
    """Whether it reduces a single trip's tile. Until it is settled, it varies along the row."""
    return bool(node.over & node.along)


def merged(partials: Mapping[Node, Node], over: frozenset[str]) -> dict[Node, Node]:
    """Each running value for a whole row, from the loads of what its shares ended with."""
    running = [node for node in partials if node.op == LAST_TRIP]
    found: dict[Node, Node] = {}
    for peak in running:
        if peak.args[1] is not peak.args[2]:
            continue
        found[peak] = whole = replace(reduced(peak.value, partials[peak], over), name=peak.args[0].name)
        rescale = call("exp", call("sub", partials[peak], finite_shift(whole)), name="rescale")
        for node in running:
            if node is peak or node.args[2] is not peak.args[1]:
                continue
            if node.value == "amin":
                no_position = const(INTEGER_RANGES[node.dtype][1], node)
                position = call("where", ties(partials[peak], whole), partials[node], no_position)
                combined = reduced("amin", position, over)
            elif node.value == "amax":
                combined = reduced("amax", partials[node], over)
            else:
                combined = reduced("sum", call("mul", partials[node], rescale), over)
            found[node] = replace(combined, name=node.args[0].name)
    return found


def settled(stage: Stage) -> Stage:
    """A running value is its leaf: in a trip it has the value so far, and after the loop the last one."""
    running = [node for node in stage.graph.nodes if node.op == LAST_TRIP]
    if not running and not stage.graph.leaves(BESIDE):
        return stage
    row = frozenset[str]().union(*(node.over for node in running))
    copies: dict[Node, Node] = {}
    for node in stage.graph.nodes:
        args = tuple(copies[arg] for arg in node.args)
        if node.op in (LAST_TRIP, BESIDE):
            copies[node] = args[0]
        elif node.op == "carried":
            copies[node] = replace(node, args=args, along=node.along - row)
        elif node.args and not node.at:
            copies[node] = replace(node, args=args, along=axes_along(args) - node.over)
        else:
            copies[node] = replace(node, args=args)
    carried = {node.args[0].value: copies[node.args[1]] for node in running}
    stores = {port: copies[node] for port, node in stage.graph.stores.items()}
    graph = Graph(tuple(dict.fromkeys(copies.values())), stores, stage.graph.space, carried)
    prologue, body = _settled(stage.prologue, copies), _settled(stage.body, copies)
    return replace(stage, graph=graph, prologue=prologue, body=body)


def _settled(statements: Iterable[Statement], copies: Mapping[Node, Node]) -> tuple[Statement, ...]:
    found: list[Statement] = []
    for statement in statements:
        match statement:
            case Loop(_, body):
                found.append(replace(statement, body=_settled(body, copies)))
            case Fold(node) if node.op == LAST_TRIP:
                found.append(Carry(copies[node], copies[node.args[1]]))
            case Finish(node) | Let(node) if node.op in (LAST_TRIP, BESIDE):
                pass
            case Let(node, gate) if gate:
                found.append(Let(copies[node], gate._replace(condition=copies[gate.condition])))
            case Store(port, node, subscript, only_where, adds) if subscript and only_where:
                found.append(Store(port, copies[node], copies[subscript], copies[only_where], adds))
            case _:
                found.append(replace(statement, node=copies[statement.node]))
    return tuple(found)


def finite_shift(peak: Node) -> Node:
    """While every score so far is -inf, a shift by the peak would give NaN."""
    is_finite = call("lt", call("abs", peak), const(math.inf, peak))
    return call("where", is_finite, peak, const(0.0, peak), name="shift")


def is_finite_shift(node: Node) -> bool:
    """Whether it has the form that `finite_shift` gives."""
    if node.op != "where":
        return False
    is_finite, peak, otherwise = node.args
    if is_finite.op != "lt" or is_finite.args[0].op != "abs" or is_finite.args[0].args[0] is not peak:
        return False
    return otherwise.op == "const" and math.isfinite(otherwise.value)


def ties(value: Node, peak: Node) -> Node:
    if value.dtype != "float32":
        return call("eq", value, peak)
    return call("bitwise_or", call("eq", value, peak), call("bitwise_not", call("eq", value, value)))
