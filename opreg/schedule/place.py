"""The Place rule: a node goes in the outermost loop that binds its axes.

Reductions that do not wait for each other share a loop. What varies along a loop is loaded and computed
again in each loop that needs it, so no row is ever kept in memory.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from opreg.ir import SCANS, SCATTERS, Graph, Node, axes_in
from opreg.runtime.dispatch import Group
from opreg.schedule.gates import gates
from opreg.schedule.program import Carry, Finish, Fold, Let, Loop, Scan, Stage, Start, Statement, Store
from opreg.schedule.running import is_of_one_trip

_NOT_COMPUTED = ("const", "carried", *SCATTERS)


def place(name: str, graph: Graph, held: Sequence[Group] = (), shared: Group | None = None) -> Stage:
    """The stage that computes a graph. Its grid is the groups whose tiles do not depend on each other."""
    grid = tuple(group for group in graph.space.groups if not group.reduced and not group.by_one)
    held = [*held, *(group for group in graph.space.groups if group.nested)]
    placer, known = _Placer(graph, axes_in(held)), set[Node]()
    prologue = placer.lets(_invariants(graph, axes_in(grid)), known, axes_in(held)) if grid else []
    bound = axes_in(grid) | axes_in(held)
    body = placer.regions(bound, known) + placer.storing(graph.stores, bound, known)
    return Stage(name, graph, grid, tuple(prologue), tuple(body), tuple(held), shared)


def _invariants(graph: Graph, grid: frozenset[str]) -> list[Node]:
    """What is the same for each tile of the grid. A reduction works on those tiles, so it stays inside."""
    found: dict[Node, None] = {}
    for node in graph.nodes:
        if (
            not node.along & grid
            and not node.reduces
            and not node.at
            and node.op != "carried"
            and all(arg in found for arg in node.args)
        ):
            found[node] = None
    return list(found)


class _Placer:
    """`bound` is the axes that the loops around a block bind. `known` is what that block can already read."""

    def __init__(self, graph: Graph, held: frozenset[str]) -> None:
        self.graph, self.held = graph, held
        self.gates = gates(graph)

    def regions(self, bound: frozenset[str], known: set[Node]) -> list[Statement]:
        """A gate's condition comes before the loads that it guards."""
        conditions = [gate.condition for gate in self.gates.values() if gate.condition.along <= bound]
        return self.lets(self.graph.needed_for(conditions, known), known, bound)

    def storing(self, stores: Mapping[str, Node], bound: frozenset[str], known: set[Node]) -> list[Statement]:
        space = self.graph.space
        by_one = [leaf for leaf in self.graph.leaves("carried") if leaf.value in self.graph.carried]
        carried = [leaf for leaf in by_one if leaf.along <= bound]
        roots = [*stores.values(), *(self.graph.carried[leaf.value] for leaf in carried)]
        statements = self.computing(roots, bound, known)
        here: list[Statement] = []
        deeper: dict[Group, dict[str, Node]] = {}
        for port, node in stores.items():
            if unbound := space.spanning(space.axes_of(port) - bound):
                deeper.setdefault(unbound[0], {})[port] = node
            else:
                here.append(_store(port, node))
        for group, own in deeper.items():
            statements += _loop(group, self.storing(own, bound | axes_in([group]), set(known)))
        return statements + here + [Carry(leaf, self.graph.carried[leaf.value]) for leaf in carried]

    def computing(self, roots: Collection[Node], bound: frozenset[str], known: set[Node]) -> list[Statement]:
        """All that `roots` need and that can be known here, which need not include the roots."""
        statements: list[Statement] = []
        while reductions := self._ready(roots, bound, known):
            operands = [arg for node in reductions for arg in node.args]
            statements += self.computing(operands, bound, known)
            statements += map(Start, reductions)
            statements += self._folding(reductions, reductions[0].over, bound, set(known))
            statements += map(Finish, reductions)
            known.update(reductions)
        return statements + self.lets(self.graph.needed_for(roots, known), known, bound)

    def lets(self, nodes: Iterable[Node], known: set[Node], bound: frozenset[str]) -> list[Statement]:
        wanted = [node for node in nodes if node.op not in _NOT_COMPUTED and node.along <= bound]
        conditions = [self.gates[node].condition for node in wanted if node in self.gates]
        early = set(self.graph.needed_for(conditions, known))
        statements: list[Statement] = []
        for node in sorted(wanted, key=lambda node: node not in early):
            gate = self.gates.get(node)
            if node.op in SCANS and not self.held.issuperset(node.at):
                statements.append(Scan(node))
            else:
                statements.append(Let(node, gate if gate and gate.condition in known else None))
            known.add(node)
        return statements

    def _ready(self, roots: Iterable[Node], bound: frozenset[str], known: set[Node]) -> list[Node]:
        """The reductions of the next loop here: they take the same axes, and wait for no other loop."""
        ready: list[Node] = []
        waiting: set[Node] = set()
        for node in self.graph.needed_for(roots, known):
            if waiting.intersection(node.args):
                waiting.add(node)
            elif node.along <= bound and not node.over <= self.held and not is_of_one_trip(node):
                ready.append(node)
                waiting.add(node)
        return [node for node in ready if node.over == ready[0].over]

    def _folding(
        self, reductions: Sequence[Node], over: frozenset[str], bound: frozenset[str], known: set[Node]
    ) -> list[Statement]:
        """A loop for each group of `over`, with the folds in the innermost."""
        groups = self.graph.space.spanning(over - self.held)
        if not groups:
            return list(map(Fold, reductions))
        axes = axes_in(groups[:1])
        body = self.computing([arg for node in reductions for arg in node.args], bound | axes, known)
        body += self._folding(reductions, over - axes, bound | axes, known)
        return _loop(groups[0], body)


def _loop(group: Group, body: Sequence[Statement]) -> list[Statement]:
    """With the start of what its trips hand on."""
    scans = [statement.node for statement in body if isinstance(statement, Scan)]
    carried = [statement.leaf for statement in body if isinstance(statement, Carry)]
    return [*map(Start, scans + carried), Loop(group, tuple(body))]


def _store(port: str, node: Node) -> Store:
    if node.op not in SCATTERS:
        return Store(port, node)
    subscript, condition, value = node.args
    return Store(port, value, subscript, condition, adds=node.op == "scatter_add")
