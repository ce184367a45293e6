"""A formula as typed, single-assignment nodes over one iteration space."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from opreg.dtypes import DType
from opreg.runtime.dispatch import Group

LEAVES = ("load", "index", "scalar", "const", "carried")
SCANS = ("cumsum", "cummax", "cummin")
SCATTERS = ("scatter", "scatter_add")
TOPK = ("topk", "topk_indices")
PRODUCTS = ("mul", "unfused_mul")
QUOTIENTS = ("div", "unfused_div", "divide")


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One value at each point of the iteration space.

    `op` is a function's name, `cast`, or a leaf. A leaf's `value` says what it reads: a port of the plan
    for `load` and `index`, one of its scalars for `scalar`, and the number itself for `const`. Floats are
    float32, except that a forced rounding is a cast to a half type and straight back.

    A `dot` reduces the products of two arguments. Its `value` is the dtype in which a matrix unit takes them.

    A formula's graph may also have the forms of `opreg.ir.indexing`. A step's graph has scans, and for the
    rest three plainer things, all of whose subscripts are int32 and in range:

    - A `load` with arguments: its subscripts, one for each axis of `at`.
    - A `scatter` or `scatter_add` as the value of a store, with the arguments (subscript, condition, value).
    - A `carried` leaf: what `Graph.carried` had under its name in the trip before. At first it is 0, or
      the constant that is its argument.
    """

    op: str
    dtype: DType
    args: tuple["Node", ...] = ()
    value: Any = None
    along: frozenset[str] = frozenset()  # the axes along which it varies
    over: frozenset[str] = frozenset()  # the axes that it reduces
    at: tuple[str, ...] = ()  # the axes that it subscripts or scans
    name: str | None = None  # the formula's name for it; not unique, and not always a safe identifier
    line: str = ""  # the statement that it belongs to
    remark: str = ""  # the comment that stands above it in a function's definition
    variable: str | None = None  # in code for a family of dtypes: the type variable that gives its dtype
    value_variable: str | None = None  # and the one that gives a dot's `value`

    @property
    def reduces(self) -> bool:
        return bool(self.over)

    @property
    def operand_dtype(self) -> DType:
        """The dtype that the work is done in: for a comparison, that of its operands."""
        return self.args[-1].dtype if self.args else self.dtype

    @property
    def labels(self) -> tuple[str | None, ...]:
        """All in which the nodes of equal graphs may differ."""
        return self.name, self.line, self.remark, self.variable, self.value_variable

    def named(self, name: str | None, remark: str, args: tuple["Node", ...]) -> "Node":
        """A copy. Every rewrite makes one of each node, and `dataclasses.replace` is slow."""
        copy = object.__new__(Node)
        vars(copy).update(vars(self), name=name, remark=remark, args=args)
        return copy

    def __repr__(self) -> str:
        return f"<{self.name or self.op}: {self.dtype}>"


def axes_along(nodes: Iterable[Node]) -> frozenset[str]:
    """Those along which any of the nodes varies."""
    return frozenset[str]().union(*(node.along for node in nodes))


def axes_in(groups: Iterable[Group]) -> frozenset[str]:
    return frozenset(axis for group in groups for axis in group.axes)


@dataclass(frozen=True)
class Space:
    """What a graph's loops must cover. An output may span axes along which its value does not vary."""

    groups: tuple[Group, ...] = ()
    outputs: tuple[tuple[str, frozenset[str]], ...] = ()  # ports, each with the axes of its store's loops
    subscripted: tuple[tuple[str, frozenset[str]], ...] = ()  # ports, each with the axes of its plain strides

    @property
    def row(self) -> Group | None:
        return next((group for group in self.groups if group.reduced and not group.nested), None)

    def spanning(self, axes: frozenset[str]) -> tuple[Group, ...]:
        return tuple(group for group in self.groups if axes.intersection(group.axes))

    def axes_of(self, port: str) -> frozenset[str]:
        return dict(self.outputs).get(port, frozenset())

    def strided_axes(self, subscripted_port: str) -> frozenset[str]:
        return dict(self.subscripted)[subscripted_port]


NO_SPACE = Space()  # of a function's definition, and of a formula until its outputs' axes are known


@dataclass(frozen=True, eq=False)
class Graph:
    """Graphs that compute the same are equal, so dtypes that compute alike can share a kernel."""

    nodes: tuple[Node, ...]  # each after its arguments
    stores: Mapping[str, Node]  # by output port
    space: Space = NO_SPACE
    carried: Mapping[str, Node] = field(default_factory=dict)  # what each trip by one hands to the next

    @property
    def roots(self) -> tuple[Node, ...]:
        return *self.stores.values(), *self.carried.values()

    def with_copies(self, copies: Mapping[Node, Node]) -> "Graph":
        """The same graph, of these nodes in place of its own."""
        stores = {port: copies[node] for port, node in self.stores.items()}
        carried = {name: copies[node] for name, node in self.carried.items()}
        return Graph(tuple(copies.values()), stores, self.space, carried)

    def pruned(self) -> "Graph":
        """Without the nodes that its roots do not need."""
        return replace(self, nodes=self.needed_for(self.roots))

    @property
    def reductions(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.reduces)

    def leaves(self, op: str) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.op == op)

    def needed_for(self, roots: Iterable[Node], known: Iterable[Node] = ()) -> tuple[Node, ...]:
        """The nodes that `roots` need, in order, given that the `known` ones are at hand."""
        needed, at_hand = set(roots), set(known)
        for node in reversed(self.nodes):
            if node in needed and node not in at_hand:
                needed.update(node.args)
        return tuple(node for node in self.nodes if node in needed and node not in at_hand)

    def derives_from(self, node: Node, op: str) -> bool:
        """Whether it is a node of this kind, or needs one."""
        return any(each.op == op for each in self.needed_for([node]))

    def readers(self, node: Node) -> list[Node]:
        return [each for each in self.nodes if node in each.args]

    @cached_property
    def uses(self) -> Mapping[Node, int]:
        """How often each node is read or stored."""
        counts = dict.fromkeys(self.nodes, 0)
        for used in (*(arg for node in self.nodes for arg in node.args), *self.roots):
            counts[used] += 1
        return counts

    @cached_property
    def _structure(self) -> tuple[Any, ...]:
        position = {node: k for k, node in enumerate(self.nodes)}
        nodes = [
            (n.op, n.dtype, repr(n.value), n.along, n.over, n.at, *map(position.get, n.args))
            for n in position
        ]
        return *nodes, *self.stores, *self.carried, *map(position.get, self.roots), self.space

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._structure == other._structure

    def __hash__(self) -> int:
        return hash(self._structure)

    def __str__(self) -> str:
        label = {node: f"%{k}" for k, node in enumerate(self.nodes)}
        lines = [
            f"{label[n]}: {n.dtype} = {n.op}({', '.join(label[arg] for arg in n.args) or n.value})"
            + (f" in {n.value}" if n.op == "dot" else "")
            for n in self.nodes
        ]
        return "\n".join([*lines, *(f"store {port} = {label[node]}" for port, node in self.stores.items())])
