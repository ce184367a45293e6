"""Group an op's variants into families: those that one piece of code can serve."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from opreg.dtypes import FLOATS, HALVES, INTEGERS, DType, kind_of
from opreg.ir import Graph, Node
from opreg.op import Variant

Choice = Mapping[
    str, tuple[DType, ...]
]  # holds where each type variable or word here has one of these values


@dataclass(frozen=True)
class Family:
    variants: tuple[Variant, ...]
    graph: Graph  # the first variant's. Where the others' dtypes differ, a node names the type variable

    @property
    def name(self) -> str:
        """Such as "float", or "int8_float" for two type variables. Two families may have the same."""
        words: list[str] = []
        for dtypes in zip(*(variant.dtypes.values() for variant in self.variants), strict=True):
            kinds = {kind_of(dtype) for dtype in dtypes}
            if len(set(dtypes)) == 1:
                words.append(dtypes[0])
            elif len(kinds) == 1:
                words.append(kinds.pop())
        return "_".join(dict.fromkeys(words)) or "mixed"


def families(
    graphs: Mapping[Variant, Graph], generic: bool = True, computed_in: Callable[[DType], DType] = str
) -> list[Family]:
    """Variants with equal lowered graphs are one family.

    If the target's code can be `generic`, so are those that differ only where a type variable tells the
    dtype. A variable tells the dtype that its own is `computed_in`.
    """
    found = []
    for alike in _grouped(graphs, lambda variant: _outline(graphs[variant])):
        if generic and (family := _generic(alike, graphs, computed_in)):
            found.append(family)
        else:
            found += [Family(equal, graphs[equal[0]]) for equal in _grouped(alike, graphs.__getitem__)]
    return found


def choices(members: Sequence[Variant], among: Sequence[Variant]) -> list[Choice]:
    """A few conditions, of which one holds for each of `members` and none for the others `among`."""

    def fits(choice: Choice) -> set[Variant]:
        return {v for v in among if all(v.choices[variable] in choice[variable] for variable in choice)}

    found: list[Choice] = []
    left = list(members)
    while left:
        choice: Choice = {variable: (dtype,) for variable, dtype in left[0].choices.items()}
        for variable in list(choice):
            for dtype in dict.fromkeys(v.choices[variable] for v in left):
                wider = {**choice, variable: (*choice[variable], dtype)}
                choice = wider if fits(choice) < fits(wider) <= set(members) else choice
        for variable in reversed(list(choice)):
            freer = {other: dtypes for other, dtypes in choice.items() if other != variable}
            choice = freer if fits(freer) <= set(members) else choice
        found.append(choice)
        served = fits(choice)
        left = [variant for variant in left if variant not in served]
    return found


def _grouped(variants: Iterable[Variant], key: Callable[[Variant], Hashable]) -> list[tuple[Variant, ...]]:
    groups: dict[Hashable, list[Variant]] = {}
    for variant in variants:
        groups.setdefault(key(variant), []).append(variant)
    return [tuple(group) for group in groups.values()]


def _outline(graph: Graph) -> Hashable:
    kinds = dict.fromkeys(INTEGERS, "integer") | dict.fromkeys(HALVES, "half")
    position = {node: k for k, node in enumerate(graph.nodes)}

    def value(node: Node) -> str:
        return "float" if node.op == "dot" and node.value in FLOATS else repr(node.value)

    nodes = [
        (n.op, kinds.get(n.dtype, n.dtype), value(n), n.over, n.at, *map(position.get, n.args))
        for n in position
    ]
    return *nodes, *map(position.get, graph.roots), graph.space


def _generic(
    variants: tuple[Variant, ...], graphs: Mapping[Variant, Graph], computed_in: Callable[[DType], DType]
) -> Family | None:
    variables: dict[tuple[DType, ...], str] = {}  # by the dtype in each variant
    declared: dict[tuple[DType, ...], str] = {}  # a matrix unit takes the very dtype, not a wider one
    for variable in variants[0].dtypes:
        dtypes = tuple(variant.dtypes[variable] for variant in variants)
        declared.setdefault(dtypes, variable)
        variables.setdefault(dtypes, variable)
        variables.setdefault(tuple(map(computed_in, dtypes)), variable)
    copies: dict[Node, Node] = {}
    for nodes in zip(*(graphs[variant].nodes for variant in variants), strict=True):
        node, dtypes = nodes[0], tuple(node.dtype for node in nodes)
        varies = len(set(dtypes)) > 1
        if varies and dtypes not in variables:
            return None
        args = tuple(copies[arg] for arg in node.args)
        copies[node] = replace(node, args=args, variable=variables[dtypes] if varies else None)
        if node.op == "dot" and len(set(values := tuple(each.value for each in nodes))) > 1:
            if values not in declared:
                return None
            copies[node] = replace(copies[node], value_variable=declared[values])
    return Family(variants, graphs[variants[0]].with_copies(copies))
