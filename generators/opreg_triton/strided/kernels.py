"""Write one stage of an op that has a single step."""

from collections.abc import Sequence

from opreg.emit.families import Family
from opreg.emit.forms import Binding, Text, all_of
from opreg.emit.infix import indented
from opreg.ir import Node
from opreg.op import Op
from opreg.schedule import Let, Loop, Stage, Statement, Store, lets_in, loads_in
from opreg.schedule.gates import Gate
from opreg_triton.guards import RareBranch, find_rare_branch
from opreg_triton.lines import conjunction, words_in
from opreg_triton.padding import is_first_position
from opreg_triton.support._axes import MOST_AXES, ON_950, Axes
from opreg_triton.vector_walker import Access, VectorWalker
from opreg_triton.walker import Kernel, dtype_parameters


class StridedWalker(VectorWalker):
    """Its parameters have the names that `_arguments.py` offers."""

    def __init__(self, op: Op, family: Family, stage: Stage) -> None:
        self.axes = axes = Axes(op.signature)
        self.row_length = axes.all[-1].extent if axes.reduces and not axes.may_scatter else ""
        self.parts = {port: k for operand in op.signature.operands for k, port in enumerate(operand.ports)}
        owners = [op.port_tensors.get(port, port) for port in stage.ports]
        labels = [*(axis.label for axis in axes.all), "part", "share", "partial"]
        suffixes = ["ptr", "start", *(f"stride_{label}" for label in labels)]
        self.addresses = [f"{owner}_{suffix}" for owner in dict.fromkeys(owners) for suffix in suffixes]
        extents = [axis.extent for axis in axes.all]
        self.sizes = ["n_tiles", "size", *extents, "n_shares", "share_length", "n_partials"]
        self.constants = ["BLOCK_ROWS", axes.block, "AXIS", "INDEX", ON_950, *dtype_parameters(family)]
        # The launcher offers these for every operand, so no scalar may have one of the names.
        offered = [f"{owner}_{suffix}" for owner in (*axes.spans, *owners) for suffix in suffixes]
        super().__init__(op, family, stage, [*offered, *self.sizes, *self.constants, "KEPT", "exchange"])
        self.indices = [self.local(axis.label) for axis in axes.all]
        self.tile = self.local("tile")
        self.may_guard = not axes.broadcasting

    def written(self, name: str, summary: str) -> Kernel:
        scratch = [f"{tensor}_ptr" for tensor in ("_mail", "_arrivals", "_posts")]
        return self.kernel(
            name, summary, [*self.addresses, *scratch, *self.scalars, *self.sizes], self.constants
        )

    def terms(self, port: str) -> list[tuple[str, str]]:
        """Each index along which a port moves, with its stride."""
        owner = self.op.port_tensors.get(port, port)
        return [(self.indices[k], f"{owner}_stride_{self.axes.all[k].label}") for k in self.axes.spans[owner]]

    def mask_of(self, port: str) -> str:
        span = self.axes.spans[self.op.port_tensors[port]]
        if len(span) == len(self.indices):
            return self.mask
        return conjunction([f"{self.indices[k]} < {self.axes.all[k].extent}" for k in span])

    def tile_masks(self) -> str:
        """Along a tile's rows and along its columns."""
        return f"{self.local('in_rows')}, {self.local('in_columns')}"

    def broadcasts(self, port: str) -> bool:
        return self.op.port_tensors.get(port) in self.axes.broadcasting

    def access(self, port: str) -> Access:
        offsets = " + ".join(self.term(index, stride) for index, stride in self.terms(port))
        return Access(self._pointer(port), offsets, self.mask_of(port))

    def load(self, let: Let) -> list[str]:
        node, port = let.node, let.node.value
        if node.op != "load":
            return super().load(let)
        name, tensor = self.name(node), self.op.port_tensors.get(port, port)
        if self.broadcasts(port):
            lines, offsets = self.offsets_variable(tensor, self._broadcast_offsets(port))
            loaded = f"tiles.load({self._pointer(port)}, {offsets}, {self.tile_masks()})"
            return [*lines, f"{name} = {loaded}{self.conversion(node)}"]
        return self.or_default(let, self.axes.optional, f"{tensor}_ptr", super().load)

    def conversion(self, node: Node) -> str:
        """A number may stand for what broadcasts."""
        return f".to({self.type_name(node)})" if self.broadcasts(node.value) else super().conversion(node)

    def index(self, node: Node) -> list[str]:
        port, cast = node.value, f".to({self.type_name(node)})"
        if port in self.axes.pinned:
            return [f"{self.name(node)} = {self.indices[self.axes.pinned[port]]}{cast}"]
        lines, offsets = self.offsets_variable(port, self._broadcast_offsets(port))
        return [*lines, f"{self.name(node)} = ({offsets} + {port}_start){cast}"]

    def tile_loop(self, n_tiles: str, finding: Sequence[str], body: Sequence[str] = ()) -> list[str]:
        first, last = self.local("first"), self.local("last")
        return [
            f"{first}, {last} = tiles.own({n_tiles}, INDEX)",
            f"for {self.tile} in range({first}, {last}):",
            *indented([*finding, *(body or self.tile_body())]),
        ]

    def term(self, index: str, stride: str) -> str:
        if self.axes.joins_runs and index == self.indices[-1]:
            return f"tiles.step({index}, {stride})"
        return f"{index} * {stride}"

    def _pointer(self, port: str) -> str:
        tensor, part = self.op.port_tensors.get(port, port), self.parts.get(port, 0)
        steps = {0: "", 1: f" + {tensor}_stride_part"}
        return f"{tensor}_ptr" + steps.get(part, f" + {part} * tl.cast({tensor}_stride_part, tl.int64)")

    def _broadcast_offsets(self, port: str) -> str:
        return " + ".join(f"tiles.step({index}, {stride})" for index, stride in self.terms(port))


class PointwiseWalker(StridedWalker):
    def grid(self) -> list[str]:
        masks, body = self.tile_masks(), self.tile_body()
        finding = [
            f"{', '.join(self.located(body))}, {masks} = {self.locating()}",
            f"{self.mask} = {self.local('in_rows')} & {self.local('in_columns')}",
        ]
        return self.tile_loop("n_tiles", finding, body)

    def located(self, body: Sequence[str]) -> list[str]:
        """What takes each of the four indices."""
        missing, used = MOST_AXES - len(self.indices), words_in(body)
        return [*["_"] * missing, *(index if index in used else "_" for index in self.indices)]

    def locating(self) -> str:
        # `tiles.locate` takes the three inner extents of four. It never divides by one that is None.
        extents = {"n1": "None", "n2": "1"}
        extents |= zip(("n3", "n2", "n1"), (axis.extent for axis in reversed(self.axes.all)), strict=False)
        arguments = [self.tile, "size", *extents.values(), "BLOCK_ROWS", "BLOCK_COLUMNS"]
        if not self.axes.runs_on:
            arguments.append("WRAPS=True")
        return f"tiles.locate({', '.join(arguments)})"

    def gated(self, let: Let, mask: str) -> str:
        counted = super().gated(let, mask)
        if let.gate is None or mask != self.mask or counted != mask:
            return counted
        return f"tiles.if_needed({mask}, {self.is_open(let.gate, Binding.ATOM)})"


class RowWalker(StridedWalker):
    """A tile is some rows, and all or a stretch of their columns."""

    def __init__(self, op: Op, family: Family, stage: Stage, is_last: bool = True) -> None:
        """`is_last` says that no later stage reads the row."""
        hoisted = {op.port_tensors[let.node.value] for let in loads_in(stage.prologue)}
        needs_rows_mask = hoisted & Axes(op.signature).broadcasting  # for `tiles.load`
        super().__init__(op, family, stage.without_prologue() if needs_rows_mask else stage)
        self.row, self.column = self.indices[-2:]
        self.in_rows = f"{self.row} < {self.axes.all[-2].extent}"
        self.along_row = self.column, self.axes.all[-1].extent
        self.trip_length = self.axes.block
        self.reduced_axis = "AXIS" if self.axes.turns else "1"
        # The cache is told when a row is read for the last time, unless it is held and then written.
        self.last_loop = stage.loops[-1] if stage.loops and is_last else None
        stores_rows = any(op.signature.reduced in axes for _, axes in stage.graph.space.outputs)
        self._evicts = bool(stage.held) and not stores_rows
        # These count from the trip's start, which spares an addition to the whole tile of indices.
        self._trip_positions = [node for loop in stage.loops for node in self._first_positions(loop.body)]
        self.unmasked.update(self._trip_positions, self._first_positions(stage.body) if stage.held else ())

    def _first_positions(self, statements: Sequence[Statement]) -> list[Node]:
        """Of those that a block works out, the ones that have their indices to themselves."""
        if self.stage.shared:
            return []
        uses, axis = self.stage.graph.uses, str(self.op.signature.reduced)
        nodes = [let.node for let in lets_in(statements) if is_first_position(let.node, axis)]
        return [node for node in nodes if uses[node.args[0]] == uses[node.args[0].args[1]] == 1]

    def operands(self, node: Node) -> list[Text]:
        operands = super().operands(node)
        if any(node is position.args[0] for position in self._trip_positions):
            operands[2] = Text(f"{operands[2].code} - {self.local('start')}", Binding.SUM)
        return operands

    def across(self, reduction: Node, value: str) -> str:
        reduced = super().across(reduction, value)
        return f"{self.local('start')} + {reduced}" if reduction in self._trip_positions else reduced

    def walk(self) -> list[str]:
        columns = [self.held_columns()] if self.stage.held else []
        return [*columns, *super().walk()]

    def held_columns(self) -> str:
        return f"{self.column} = {self.along_columns('')}"

    def block(self, statements: Sequence[Statement]) -> list[str]:
        """A variance's second loop is rare, so its sums start and finish in its branch."""
        branch = find_rare_branch(statements)
        if branch is None:
            return super().block(statements)
        lines = super().block(branch.before)
        lines += [line for node in branch.reductions for line in self.start_carried(node)]
        return lines + self.rare_branch(branch) + self.block(branch.after)

    def rare_branch(self, branch: RareBranch) -> list[str]:
        return [self.if_open(branch.gate), *indented(super().block(branch.guarded))]

    def gates_around(self, loop: Loop) -> list[Gate]:
        return [gate for gate in super().gates_around(loop) if gate != loop.rare_gate]

    def in_grid(self, condition: str) -> str:
        return all_of([Text(condition), self.calling("less", self.row, self.axes.all[-2].extent)]).code

    def grid(self) -> list[str]:
        counts, finding = self.row_tiles()
        if self.stage.shared:
            share, begin, end = map(self.local, ("share", "begin", "end"))
            counts.append("n_shares")
            finding = [
                f"{share} = {self.tile} % n_shares",
                *self.row_tiles(f"{self.tile} // n_shares")[1],
                f"{begin} = {share} * share_length",
                f"{end} = tl.minimum({begin} + share_length, {self.axes.all[-1].extent})",
            ]
        return [self.counting_rows(), *self.tile_loop(" * ".join(counts), finding)]

    def counting_rows(self) -> str:
        return f"{self.local('row_tiles')} = tl.cdiv({self.axes.all[-2].extent}, BLOCK_ROWS)"

    def row_tiles(self, position: str = "") -> tuple[list[str], list[str]]:
        """The grid's tiles along each axis, and the lines that find the one at a position."""
        position, row_tiles = position or self.tile, self.local("row_tiles")
        start = f"{position} % {row_tiles} * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)"
        rows = f"tl.expand_dims({start}, AXIS)" if self.axes.turns else f"{start}[:, None]"
        lines, counts = [f"{self.row} = {rows}"], [row_tiles]
        for index, axis in reversed(list(zip(self.indices[:-2], self.axes.all, strict=False))):
            position = f"{position} // {counts[0]}"
            lines.insert(0, f"{index} = {position} % {axis.extent}")
            counts.insert(0, axis.extent)
        return counts, [*lines, *self.masking(self.stage.body if self.stage.held else ())]

    def along_columns(self, start: str) -> str:
        columns = f"{start}tl.arange(0, {self.trip_length}).to(INDEX)"
        return f"tl.expand_dims({columns}, 1 - AXIS)" if self.axes.turns else f"{columns}[None, :]"

    def loop_head(self, loop: Loop) -> list[str]:
        index, extent, start = self.column, self.axes.all[-1].extent, self.local("start")
        bounds = f"{self.local('begin')}, {self.local('end')}" if self.stage.shared else f"0, {extent}"
        if loop.group != self.op.signature.groups[-1]:
            index, extent, bounds = self.local("partial"), "n_partials", "0, n_partials"
        self.along_row = index, extent
        self._evicts = loop is self.last_loop
        return [
            f"for {start} in range({bounds}, {self.trip_length}):",
            f"{index} = {self.along_columns(f'{start} + ')}",
            *self.masking(loop.body),
        ]

    def accumulator_shape(self, length: str = "") -> str:
        length = length or self.trip_length
        upright = f"(BLOCK_ROWS, {length})"
        return f"{upright} if AXIS == 1 else ({length}, BLOCK_ROWS)" if self.axes.turns else upright

    def terms(self, port: str) -> list[tuple[str, str]]:
        if port in self.op.port_tensors or port in self.axes.spans:
            return super().terms(port)
        label = "share" if port in self.stage.graph.stores else "partial"
        indices = [*self.indices[:-1], self.local(label)]
        labels = [*(axis.label for axis in self.axes.grid), label]
        return [(index, f"{port}_stride_{label}") for index, label in zip(indices, labels, strict=True)]

    def mask_of(self, port: str) -> str:
        moves = [index for index, _ in self.terms(port)]
        is_along_row = self.column in moves or self.local("partial") in moves
        if self.row in moves:
            return self.mask if is_along_row else self.in_rows
        return self.in_row if is_along_row else ""

    @property
    def is_along_row(self) -> bool:
        return bool(self.open_loops or self.stage.held)

    def tile_masks(self) -> str:
        return f"{self.in_rows}, {self.in_row if self.is_along_row else self.in_rows}"

    def broadcasts(self, port: str) -> bool:
        is_temporary = port not in self.op.port_tensors
        return self.axes.may_scatter if is_temporary else super().broadcasts(port)

    def index(self, node: Node) -> list[str]:
        if any(node is position.args[0].args[1] for position in self._trip_positions):
            lanes = self.along_columns("").replace(".to(INDEX)", "")
            return [f"{self.names.of(node.value, 'lane')} = {lanes}"]
        if node.value == f"index_{self.op.signature.reduced}" and not self.stage.shared:  # the row is one run
            return [f"{self.name(node)} = {self.column}.to({self.type_name(node)})"]
        return super().index(node)

    def is_last_read(self, node: Node) -> bool:
        return self.is_whole_tile(node) and self._evicts

    def is_whole_tile(self, load: Node) -> bool:
        return load.value in self.op.port_tensors and self.mask_of(load.value) == self.mask

    def masking(self, statements: Sequence[Statement]) -> list[str]:
        ports = [let.node.value for let in loads_in(statements) if not self.broadcasts(let.node.value)]
        ports += [statement.port for statement in statements if isinstance(statement, Store)]
        if self.mask in map(self.mask_of, ports):
            return [f"{self.mask} = {conjunction([self.in_rows, self.in_row])}"]
        return []
