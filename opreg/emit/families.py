"""Group the variants whose graphs differ only in dtypes that a type variable can stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opreg.dtypes import HALVES, INTEGERS, DType
from opreg.ir import Graph, Node
from opreg.lower import Target, lower
from opreg.op import Variant

Choice = Mapping[str, tuple[DType, ...]]  # holds where each of these type variables has one of its dtypes


@dataclass(frozen=True)
class Family:
    """One piece of generic code serves all of a family."""

    variants: tuple[Variant, ...]
    graph: Graph  # that of the first variant
    types: Mapping[Node, str]  # a dtype, or the type variable that gives it


def families(variants: Sequence[Variant], target: Target) -> list[Family]:
    graphs = {variant: lower(variant.graph, target).graph for variant in variants}
    alike: dict[object, list[Variant]] = {}
    for variant, graph in graphs.items():
        alike.setdefault(_outline(graph), []).append(variant)
    found = []
    for group in alike.values():
        if family := _generic(group, graphs):
            found.append(family)
        else:
            found += filter(None, (_generic([variant], graphs) for variant in group))
    return found


def choices(members: Sequence[Variant], among: Sequence[Variant]) -> list[Choice]:
    """A few conditions, of which one holds for each of `members` and none for the others `among`."""

    def fits(choice: Choice) -> set[Variant]:
        return {v for v in among if all(v.dtypes[variable] in choice[variable] for variable in choice)}

    found: list[Choice] = []
    left = list(members)
    while left:
        choice: Choice = {variable: (dtype,) for variable, dtype in left[0].dtypes.items()}
        for variable in list(choice):
            for dtype in dict.fromkeys(v.dtypes[variable] for v in left):
                wider = {**choice, variable: (*choice[variable], dtype)}
                choice = wider if fits(choice) < fits(wider) <= set(members) else choice
        for variable in reversed(list(choice)):
            freer = {other: dtypes for other, dtypes in choice.items() if other != variable}
            choice = freer if fits(freer) <= set(members) else choice
        found.append(choice)
        served = fits(choice)
        left = [variant for variant in left if variant not in served]
    return found


def _outline(graph: Graph) -> object:
    kinds = dict.fromkeys(INTEGERS, "integer") | dict.fromkeys(HALVES, "half")
    position = {node: k for k, node in enumerate(graph.nodes)}
    nodes = [(n.op, kinds.get(n.dtype, n.dtype), repr(n.value), *map(position.get, n.args)) for n in position]
    return *nodes, *map(position.get, graph.stores.values())


def _generic(group: Sequence[Variant], graphs: Mapping[Variant, Graph]) -> Family | None:
    variables = {
        tuple(v.dtypes[variable] for v in group): variable for variable in reversed(list(group[0].dtypes))
    }
    types = {}
    for nodes in zip(*(graphs[variant].nodes for variant in group), strict=True):
        dtypes = tuple(node.dtype for node in nodes)
        if not (found := dtypes[0] if len(set(dtypes)) == 1 else variables.get(dtypes)):
            return None
        types[nodes[0]] = found
    return Family(tuple(group), graphs[group[0]], types)
