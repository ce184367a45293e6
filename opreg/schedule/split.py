"""The Split rule: where cores share a row, its reductions cross the grid, so they go through temporaries.

Each loop over the row becomes a stage, which leaves a partial result for each share. Later stages reduce
those again, always in the same order. In softmax:

    stage 1    amax(x) of a share                                       -> highest_by_share
    stage 2    sum(exp(x - amax(highest_by_share))) of a share          -> total_by_share
    stage 3    exp(x - amax(highest_by_share)) / sum(total_by_share)    -> y
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from opreg.ir import Graph, Node, Space, axes_in
from opreg.ir.nouns import noun_for
from opreg.ir.traversal import behind
from opreg.runtime.dispatch import Group
from opreg.schedule.place import place
from opreg.schedule.program import Loop, Program, Stage, Temporary
from opreg.schedule.running import LAST_TRIP, merged


def split(graph: Graph, reducing: Sequence[Loop]) -> Program:
    """`reducing` is the streamed program's loops that fold reductions."""
    splitter = _Splitter(graph, reducing[0].group)
    stages: list[Stage] = []
    for loop in reducing:
        name = "_".join(dict.fromkeys(n.value if n.op == LAST_TRIP else n.op for n in loop.reductions))
        stages.append(splitter.reducing(_unused(name, [stage.name for stage in stages]), loop.reductions))

    row = set(splitter.row.axes)
    along_row = {port: node for port, node in graph.stores.items() if row & graph.space.axes_of(port)}
    per_row = {port: node for port, node in graph.stores.items() if port not in along_row}
    if along_row:
        stages.append(splitter.stage("store", along_row, is_shared=True))
    # Every share may still need a row's input, so an output that may be that input is written last.
    if per_row:
        stages.append(splitter.stage("combine", per_row, is_shared=False))
    temporaries = tuple(Temporary(port, node) for node, port in splitter.temporaries.items())
    return Program("split", tuple(stages), temporaries)


def closing(graph: Graph, reducing: Sequence[Loop]) -> Stage:
    """The last loop's stage and `combine` as one. The backend must add up that loop's shares itself."""
    splitter = _Splitter(graph, reducing[0].group)
    for loop in reducing[:-1]:
        splitter.reducing("", loop.reductions)
    return splitter.stage("closing", graph.stores, is_shared=True)


class _Splitter:
    def __init__(self, graph: Graph, row: Group) -> None:
        self.graph, self.row = graph, row
        self.grid = tuple(group for group in graph.space.groups if not group.reduced)
        self.grid_axes = axes_in(self.grid)
        taken = [name for group in graph.space.groups for name in (group.name, *group.axes)]
        shares, partials = _unused("shares", taken), _unused("partials", taken)
        # One axis of a temporary has two roles: its writers' grid spans it, and its readers reduce it.
        self.shares, self.partials = Group(shares, (shares,)), Group(partials, (partials,), reduced=True)
        self.nested = tuple(group for group in graph.space.groups if group.nested)
        self.temporaries: dict[Node, str] = {}  # ports, by reduction

    def reducing(self, name: str, reductions: Sequence[Node]) -> Stage:
        taken = [
            *self.graph.stores,
            *(node.value for node in self.graph.nodes if isinstance(node.value, str)),
        ]
        stores: dict[str, Node] = {}
        for node in reductions:
            wanted = f"{self._noun_for(node).strip('_') or 'result'}_by_share"
            stores[_unused(wanted, [*taken, *self.temporaries.values(), *stores])] = node
        stage = self.stage(name, stores, is_shared=True)
        self.temporaries |= {node: port for port, node in stores.items()}
        return stage

    def stage(self, name: str, stores: Mapping[str, Node], is_shared: bool) -> Stage:
        needed = self.graph.needed_for(stores.values(), self.temporaries)
        read = {*stores.values(), *(arg for node in needed for arg in node.args)}
        copies = self._combined([node for node in self.temporaries if node in read])
        nodes = list(behind(copies.values()))
        for node in needed:
            args = tuple(copies[arg] for arg in node.args)
            along = node.along.union(*(arg.along - node.over for arg in args))
            copies[node] = replace(node, args=args, along=along)
            if node.reduces:  # the formula's name belongs to the whole reduction, not to a share's
                copies[node] = replace(copies[node], name=node.name and f"{node.name}_of_share", remark="")
            nodes.append(copies[node])

        if is_shared:
            groups = (*self.grid, self.shares, self.partials, self.row, *self.nested)
        else:
            groups = (*self.grid, self.partials, *self.nested)
        declared = dict(self.graph.space.outputs)
        of_temporaries = {port: self._axes_of(node).union(self.shares.axes) for port, node in stores.items()}
        space = Space(
            groups,
            tuple((port, declared.get(port, of_temporaries[port])) for port in stores),
            self.graph.space.subscripted,
        )
        graph = Graph(tuple(nodes), {port: copies[node] for port, node in stores.items()}, space)
        return place(name, graph, shared=self.row if is_shared else None)

    def _combined(self, reductions: Sequence[Node]) -> dict[Node, Node]:
        """Each reduction of a whole row, from what the shares left."""
        over = frozenset(self.partials.axes)
        loads = {
            node: Node(
                "load", node.dtype, (), port, self._axes_of(node) | over, name=port, variable=node.variable
            )
            for node, port in self.temporaries.items()
        }
        found = merged(loads, over)
        for node in reductions:
            if node.op == LAST_TRIP:
                continue
            name, along = self._noun_for(node), self._axes_of(node)
            found[node] = replace(node, args=(loads[node],), along=along, over=over, name=name)
            if node.op == "dot":
                found[node] = replace(found[node], op="sum", value=None)
        return {node: found[node] for node in reductions}

    def _noun_for(self, reduction: Node) -> str:
        """A running value has the name of its carried leaf."""
        return noun_for(reduction.args[0] if reduction.op == LAST_TRIP else reduction, self.graph)

    def _axes_of(self, reduction: Node) -> frozenset[str]:
        """Those of its temporary. Beside a matrix product, a row's own results stay vectors."""
        return reduction.along if self.graph.leaves("dot") else self.grid_axes


def _unused(name: str, taken: Collection[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
