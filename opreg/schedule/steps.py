"""Cut a formula into steps, each of which has one grid and at most one row.

A value goes through a temporary where the loops of its reader cannot work it out in passing. In a mean
cross entropy, the first step reduces each token's logits, and the second reduces along the tokens.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from opreg.dtypes import HALVES, DType
from opreg.ir import SCATTERS, Graph, Node
from opreg.ir.builder import Builder
from opreg.ir.nouns import description_of
from opreg.ir.syntax import FormulaError
from opreg.ir.traversal import behind, in_order
from opreg.runtime.dispatch import REST, Access, Signature, Temporary
from opreg.schedule.frames import LONGEST_NESTED, Axes, Frame, frame_for
from opreg.schedule.pieces import Piece, PieceWriter


class UnsafeUpdate(FormulaError):
    def __init__(self, output: str, message: str) -> None:
        super().__init__(message)
        self.output = output


@dataclass
class Cut:
    """One step, before its axes are grouped."""

    frame: Frame
    pieces: list[Piece] = field(default_factory=list)

    @property
    def reads(self) -> tuple[Access, ...]:
        return tuple(dict.fromkeys(access for piece in self.pieces for access in piece.reads))

    @property
    def writes(self) -> tuple[Access, ...]:
        return tuple(piece.write for piece in self.pieces)

    def graph(self) -> Graph:
        """The pieces as one graph, which works out once what they share."""
        builder = Builder()
        stores: dict[str, Node] = {}
        carried: dict[str, Node] = {}
        for piece in self.pieces:
            copies: dict[Node, Node] = {}
            for node in piece.graph.nodes:
                builder.line = node.line
                copies[node] = builder.copy(node, [copies[arg] for arg in node.args])
                if node.name:
                    builder.names.setdefault(copies[node], node.name)
            stores |= {port: copies[node] for port, node in piece.graph.stores.items()}
            carried |= {name: copies[node] for name, node in piece.graph.carried.items()}
        return builder.finish(stores, carried)


def cut(
    graph: Graph,
    signature: Signature,
    tensors: Mapping[str, DType],
    orders: Mapping[Node, Sequence[str]],
    dots_apart: bool = False,
) -> tuple[list[Cut], dict[str, Temporary]]:
    """The steps in the order in which they run. A temporary has its node's axes, as `orders` has them.

    With `dots_apart`, each `dot` is a step that does nothing else, for a matrix unit on cores of its own.
    """
    cutter = _Cutter(graph, signature, orders)
    stores = cutter.without_dots(graph, tensors) if dots_apart else graph.stores
    for output in signature.outputs:
        for window in output.windows:
            is_half = tensors[output.name] in HALVES
            cutter.write(window.port, frozenset(window.axes), stores[window.port], is_half)
    return cutter.steps(), cutter.temporaries


class _Cutter:
    def __init__(self, graph: Graph, signature: Signature, orders: Mapping[Node, Sequence[str]]) -> None:
        self.orders = dict(orders)
        self.short = frozenset(axis for axis, bound in signature.bounds if bound <= LONGEST_NESTED)
        self.pieces: list[Piece] = []  # each after those whose temporaries it reads
        self.temporaries: dict[str, Temporary] = {}
        self._alone: set[str] = set()  # the ports whose pieces share no step
        self._kept: dict[Node, Node] = {}
        self._ports: dict[tuple[str, tuple[str, ...]], str] = {}
        operands = signature.operands
        self._taken = {*signature.parameters, *(name for o in operands for name in (o.name, *o.ports))}
        self.owners = {port: operand.name for operand in operands for port in operand.ports}
        self.old = signature.updated_ports
        for port in self.old:
            self._refuse_copies(graph, port)

    def write(self, port: str, axes: Axes, node: Node, is_half: bool = False) -> None:
        base, scatters = _scatters_onto(node)
        is_in_place = self._is_old(base, port)
        if is_half and any(scatter.op == "scatter_add" for scatter in scatters):
            if is_in_place and (count := _row_count(scatters)):
                self._add_rows_in_float32(port, axes, base, scatters[0], count)
            elif is_in_place:
                self._add_in_float32(port, axes, base, scatters)
            else:
                self._store(port, axes, self.kept(node))
            return
        if not is_in_place:
            self._store(port, axes, base)
        for scatter in scatters:
            self._scatter(port, axes, scatter, scatter.args[1:])

    def kept(self, node: Node) -> Node:
        """A load of a temporary that holds a node."""
        if node not in self._kept:
            load = self._temporary(node)
            self.write(load.value, node.along, node)
            self._kept[node] = load
        return self._kept[node]

    def without_dots(self, graph: Graph, tensors: Mapping[str, DType]) -> dict[str, Node]:
        """The stores, once each `dot` is in a temporary, and has read tensors of the dtype that it takes."""
        copies: dict[Node, Node] = {}
        operands: dict[tuple[Node, DType], Node] = {}

        def in_memory(node: Node, dtype: DType) -> Node:
            if node.op == "load" and tensors.get(self.owners.get(node.value, "")) == dtype:
                return node
            if (node, dtype) not in operands:
                operands[node, dtype] = self._temporary(node, dtype)
                self.write(operands[node, dtype].value, node.along, node, dtype in HALVES)
            return operands[node, dtype]

        for node in graph.nodes:
            args = tuple(copies[arg] for arg in node.args)
            if node.op == "dot":
                args = tuple(in_memory(arg, node.value) for arg in args)
            copies[node] = new = replace(node, args=args)
            self.orders[new] = self.orders[node]
            if node.op == "dot":
                copies[node] = load = self._temporary(new)
                self._alone.add(load.value)
                self._store(load.value, node.along, new)
        return {port: copies[node] for port, node in graph.stores.items()}

    def steps(self) -> list[Cut]:
        """A piece joins the first step that has its frame and comes late enough. Updates come last."""
        steps: list[Cut] = []
        updates = [piece for piece in self.pieces if piece.write.source in self.old]
        for piece in self.pieces:
            if piece.write.source not in self.old:
                self._place([piece], steps)
        while updates:
            together = self._next_updates(updates)
            self._place([updates[k] for k in together], steps)
            updates = [piece for k, piece in enumerate(updates) if k not in together]
        return steps

    def _is_old(self, node: Node, port: str) -> bool:
        """Whether a node is the input that a port updates."""
        return node.op == "load" and node.value == self.old.get(port)

    def _refuse_copies(self, graph: Graph, port: str) -> None:
        """A scatter into an updated input stays in place only while nothing reads its result."""
        new, old = self.owners[port], self.owners[self.old[port]]
        _, own = _scatters_onto(graph.stores[port])
        if any(graph.uses[scatter] > 1 for scatter in own):
            raise UnsafeUpdate(new, f"reading `{new}` would copy it; read what is scattered into it instead")
        for node in graph.needed_for([graph.stores[port]]):
            if node.op in SCATTERS and node not in own and self._is_old(_scatters_onto(node)[0], port):
                message = f"computing on after a `{node.op}` would copy all of `{old}`; make it the last call"
                raise UnsafeUpdate(new, f"{message}, with any condition in its `where=`")

    def _temporary(self, node: Node, dtype: DType | None = None) -> Node:
        name = self._fresh(f"{node.name or description_of(node) or node.op}_kept")
        self.temporaries[name] = Temporary(name, dtype or node.dtype, tuple(self.orders[node]))
        load = Node("load", node.dtype, (), name, node.along)
        self.orders[load] = self.orders[node]
        return load

    def _allocated(self, wanted: str, dtype: DType, axes: Sequence[str]) -> Node:
        """A load of a temporary that holds no value of the formula."""
        name = self._fresh(wanted)
        self.temporaries[name] = Temporary(name, dtype, tuple(axes))
        load = Node("load", dtype, (), name, frozenset(axes))
        self.orders[load] = axes
        return load

    def _store(self, port: str, axes: Axes, node: Node) -> None:
        writer = PieceWriter(frame_for(axes, [node]), self.kept, self._port_for, self.short)
        self.pieces.append(writer.store(port, axes, node))

    def _scatter(self, port: str, axes: Axes, node: Node, operands: Sequence[Node]) -> None:
        if port in self.old:  # another program could overwrite an old value before this one reads it
            operands = [self.kept(operand) if self._reads_old(operand) else operand for operand in operands]
        kept_axes = axes.difference(node.at)
        looped = kept_axes.union(*(operand.along for operand in operands))
        if node.op == "scatter_add":  # the elements that may meet are added one after another
            frame = Frame(kept_axes, by_one=looped - kept_axes)
        else:
            frame = frame_for(looped, operands)
        self.pieces.append(
            PieceWriter(frame, self.kept, self._port_for, self.short).scatter(port, looped, node, operands)
        )

    def _add_rows_in_float32(self, port: str, axes: Axes, base: Node, scatter: Node, count: str) -> None:
        """A sum rounds once, in a temporary that has a row for each index. Equal indices elect one row."""
        subscript, value = scatter.args[1:4], scatter.args[4]
        plain = replace(scatter, op="scatter")
        elected = self._allocated("elected", "int32", scatter.at)
        candidate = Node("index", "int32", (), f"index_{count}", frozenset([count]))
        self._scatter(elected.value, elected.along, replace(plain, dtype="int32"), [*subscript, candidate])

        old = self._gathered(base, scatter, subscript)
        totals = self._allocated("totals", old.dtype, self.orders[old])
        self._store(totals.value, old.along, old)
        size = Node("scalar", "int32", (), f"size_{count}")
        place = [self._gathered(elected, scatter, subscript), subscript[1], size]
        adding = replace(scatter, at=(count,))
        self._scatter(totals.value, old.along, adding, [*place, value])
        self._scatter(port, axes, plain, [*subscript, self._gathered(totals, adding, place)])

    def _gathered(self, source: Node, scatter: Node, subscript: Sequence[Node]) -> Node:
        """Its elements along a scatter's axis."""
        along = source.along.difference(scatter.at).union(*(node.along for node in subscript))
        node = Node(
            "gather", source.dtype, (source, *subscript), None, along, at=scatter.at, line=scatter.line
        )
        known = [*subscript[:2], source]
        order = [axis for each in known for axis in self.orders.get(each, ())]
        self.orders[node] = [axis for axis in dict.fromkeys(order) if axis in along]
        return node

    def _add_in_float32(self, port: str, axes: Axes, base: Node, scatters: Sequence[Node]) -> None:
        """The temporary has the input's shape, but only the elements that a sum touches go through it."""
        totals = self._temporary(scatters[-1])

        def move(source: Node, target: str, scatter: Node) -> None:
            subscript = scatter.args[1:4]
            touched = self._gathered(source, scatter, subscript)
            self._scatter(target, axes, replace(scatter, op="scatter"), [*subscript, touched])

        for scatter in scatters:
            move(base, totals.value, scatter)
        for scatter in scatters:
            self._scatter(totals.value, axes, scatter, scatter.args[1:])
        for scatter in scatters:
            move(totals, port, scatter)

    def _reads_old(self, node: Node) -> bool:
        nodes = behind([node])
        return any(each.op == "load" and each.value in self.old.values() for each in nodes)

    def _next_updates(self, updates: Sequence[Piece]) -> list[int]:
        """The positions of the fewest updates that wait for no others.

        An update waits for each reader of its input, and for earlier writes of its output. Those that wait
        for each other, as the two halves of a rotation do, must share a step.
        """

        def awaited(position: int) -> list[int]:
            new = updates[position].write.source
            return [
                k
                for k, other in enumerate(updates)
                if any(access.source == self.old[new] for access in other.reads)
                or (k < position and other.write.source == new)
            ]

        return min((sorted(in_order([k], awaited)) for k in range(len(updates))), key=len)

    def _place(self, pieces: Sequence[Piece], steps: list[Cut]) -> None:
        together = Cut(pieces[0].frame)
        for piece in pieces:
            frame = _common_frame(together.frame, piece.frame)
            if frame is None or any(self._conflict(other, piece) == "after" for other in pieces):
                raise self._unsafe(piece)
            together = Cut(frame, [*together.pieces, piece])

        earliest = 0
        for position, step in enumerate(steps):
            conflicts = {self._conflict(placed, piece) for placed in step.pieces for piece in pieces}
            if conflicts & {"after", "with"}:
                earliest = position + 1 if "after" in conflicts else position
        for step in steps[earliest:]:
            is_open = self._alone.isdisjoint(piece.write.port for piece in (*step.pieces, *pieces))
            if is_open and (frame := _common_frame(step.frame, together.frame)):
                step.frame = frame
                step.pieces += pieces
                return
        steps.append(together)

    def _conflict(self, first: Piece, then: Piece) -> str | None:
        """Whether `then` must come in a step "after" that of `first`, or may also be "with" it."""
        written, sources = first.write.source, [access.source for access in then.reads]
        if first is not then and (written == then.write.source or written in sources):
            return "after"
        old = [access for access in first.reads if access.source == self.old.get(then.write.source)]
        if any(access.subscripts or access.renamed or then.write.subscripts for access in old):
            return "after"
        return "with" if old else None

    def _unsafe(self, piece: Piece) -> UnsafeUpdate:
        new, old = self.owners[piece.write.source], self.owners[self.old[piece.write.source]]
        message = f"one program would read elements of `{old}` that another has overwritten as `{new}`; "
        return UnsafeUpdate(new, message + f"give `{new}` a type of its own, in place of `updates`")

    def _port_for(self, source: str, axes: tuple[str, ...]) -> str:
        if (source, axes) not in self._ports:
            stem = f"{source}_at" if source.isidentifier() else "last"
            self._ports[source, axes] = self._fresh(stem)
        return self._ports[source, axes]

    def _fresh(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken or f"{name}_position" in self._taken:
            number += 1
            name = f"{wanted}_{number}"
        self._taken.add(name)
        return name


def _scatters_onto(node: Node) -> tuple[Node, list[Node]]:
    """The base of a chain of scatters, and those scatters in order. Any other node is its own base."""
    scatters: list[Node] = []
    while node.op in SCATTERS:
        scatters.insert(0, node)
        node = node.args[0]
    return node, scatters


def _row_count(scatters: Sequence[Node]) -> str | None:
    """The axis of the index, if there is one scatter, and a vector of indices picks whole rows for it."""
    scatter, *others = scatters
    index, condition = scatter.args[1:3]
    picks_rows = len(scatter.along) > 1 and index.along.isdisjoint(scatter.along)
    if others or not picks_rows or len(index.along) != 1 or not condition.along <= index.along:
        return None
    (axis,) = index.along
    return None if axis == REST or axis.isdigit() else axis


def _common_frame(a: Frame, b: Frame) -> Frame | None:
    """A nest with a row can also store what needs none, for each row or for each element."""
    if a == b:
        return a
    for wide, plain in ((a, b), (b, a)):
        if not (plain.row or plain.by_one or wide.by_one) and plain.grid in (wide.grid, wide.grid | wide.row):
            return wide
    return None
