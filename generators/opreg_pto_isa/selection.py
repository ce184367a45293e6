"""Walks a stage, and selects the instructions for each of its statements."""

from collections.abc import Sequence

from opreg.dtypes import DType
from opreg.emit.walker import Quotes, Walker
from opreg.ir import SCANS, Node, axes_in
from opreg.ir.nouns import description_of
from opreg.op import Op, StepGraphs
from opreg.runtime.dispatch import REST
from opreg.schedule import Carry, Gate, Let, Loop, Stage, Statement, Store, flattened, lets_in
from opreg_pto_isa.arithmetic import lane_by_lane
from opreg_pto_isa.assembly import Instruction, Line, Repeat, Value, View, instructions, read, written
from opreg_pto_isa.instructions import Emitter, Operand, Scalar, bank_of, constant
from opreg_pto_isa.int64 import HIGH_WORD, JOINED
from opreg_pto_isa.reductions import ROWS, Reductions
from opreg_pto_isa.rewrite import PARTIALS
from opreg_pto_isa.scalars import on_scalars
from opreg_pto_isa.spelling import element_type, scope
from opreg_pto_isa.subscripts import Subscripts
from opreg_pto_isa.transfers import Transfers

# Zero just where the row is empty, which the Online rule must know. No caller passes it.
TRIPS = Node("scalar", "int32", value="walk.trips")
_CORNER = View("corner", ROWS.text)


class Selection(Walker[Line]):
    """`labels` gets the formula's name for each value that has one, and `described` those with a noun.

    `spare` registers keep numbers that instructions need in every lane, from one tile to the next.
    The ports that are `kept` have load buffers of their own.
    """

    def __init__(
        self, op: Op, step: StepGraphs, stage: Stage, quotes: Quotes, spare: int = 0, kept: Sequence[str] = ()
    ) -> None:
        super().__init__(stage, quotes, scope())
        self.op, groups = op, [group.name for group in step.groups]
        rows = [group for group in stage.graph.space.groups if group.reduced]
        self.row_axes = axes_in(rows)
        self.partials = next((group for group in rows if group.name not in groups), None)  # in a split
        self.code, self.spare = Emitter(), spare
        self.rows = Reductions(self.code, bool(stage.held))
        subscripts = Subscripts(op, step, stage.graph)
        self.memory = Transfers(self.code, self.names, subscripts, groups, kept)
        self.by_row_axes = axes_in(group for group in step.groups if group.name in subscripts.by_row)
        self.labels = {self.memory.lane_numbers: "lane_numbers", self.code.select_scratch: "select_scratch"}
        self.described: dict[Value, Node] = {}
        self.lines: dict[Node, Value] = {}
        self.tiles: dict[Node, Value] = {}
        self.scalars: dict[Node, Scalar] = {}
        self.totals: dict[Node, Value] = {}  # of scans
        self.waiting: list[Node] = []  # loads that stay out of registers until their first use
        lets = lets_in(flattened(stage.body))
        self.counted = {let.node: let.gate.condition.args for let in lets if let.gate and _is_count(let.gate)}
        self.counts: dict[Node, str] = {}
        self.in_prologue = True

    def walk(self) -> list[Line]:
        lines, numbers = super().walk(), self.memory.lane_numbers
        if any(numbers in each.values for each in instructions(lines)):
            return [Instruction("NumberLanes({})", (written(numbers),)), *lines]
        return lines

    def comment(self, text: str) -> Line:
        return text

    def grid(self) -> list[Line]:
        for _, count in self.counted.values():
            if any(let.node is count for let in lets_in(self.stage.prologue)):
                self._count(count)
        counts = self.code.take()
        self.in_prologue, self.code.spare = False, self.spare
        if self.partials:
            # A row is split only where there is a core for each tile of the grid.
            frames = Instruction("const Frame line = walk.LineAt(get_block_idx())", ())
            body = [frames, *self.block(self.stage.body)]
        else:
            head = "for (int64_t at = get_block_idx(); at < walk.tiles; at += walk.cores)"
            groups = ", ".join(group.name for group in self.stage.grid)
            body = [f"The cores take turns at the tiles of {groups}."] if groups else []
            body.append(self._repeat(head, self._frames("at"), self.stage.body))
        return [*counts, *self.code.hoisted, *body]

    def loop(self, loop: Loop) -> list[Line]:
        frames, comment = "tile = walk.Along(line, trip)", f"Along {loop.group.name}."
        if loop.group.by_one:
            self._load_waiting()
            head = "for (int64_t turn = 0; turn < walk.turns; ++turn)"
            frames, comment = self._frames("at, turn"), f"One of {loop.group.name} at a time."
        elif loop.group == self.stage.shared:
            head = "for (int64_t trip = walk.FirstTrip(line); trip < walk.EndTrip(line); ++trip)"
            comment = f"Along this core's share of {loop.group.name}."
        elif loop.group == self.partials:
            head = "for (int trip = 0; trip < walk.partial_trips; ++trip)"
            frames, comment = "tile = walk.AlongPartials(line, trip)", "Along the results of all shares."
        else:
            head = "for (int64_t trip = 0; trip < walk.trips; ++trip)"
        if loop.rare_gate:
            head = head.replace("; trip <", f"; {self._is_open(loop.rare_gate)} && trip <")
        return [*self.code.take(), comment, self._repeat(head, frames, loop.body)]

    def _is_open(self, gate: Gate) -> str:
        """A variable that says whether a gate is open for any row of the tile."""
        self.code.on_lines = True
        flags = self.code.select(self._operand(gate.condition), constant(gate.when), constant(not gate.when))
        name = self.names.fresh("is_off_centre")
        self.code.emit(f"const bool {name} = Anywhere({{}}, line)", read(flags), awaits=True)
        return name

    def load(self, let: Let) -> list[Line]:
        node = let.node
        if node.op == "scalar" or node.dtype == "int64":  # what takes its words reads an int64 from memory
            return []
        self._turn_to(node)
        if self.in_prologue or self.code.on_lines or node.args:
            self._operand(node)
        else:
            self.waiting.append(node)
        return self.code.take()

    def compute(self, node: Node) -> list[Line]:
        self._turn_to(node)
        if node.reduces:
            self._define(node, self.rows.reduce(node, self._tile(node.args[0])))
        elif node.op in SCANS:
            tile, total = self._tile(node.args[0]), self.totals.get(node)
            self._define(node, self.rows.scan(node, tile, self.memory.lane_numbers, total))
        elif scalar := self._scalar(node):
            self.scalars[node] = scalar
        elif node.op != JOINED:
            self._define(node, self._function(node))
        return self.code.take()

    def start(self, reduction: Node) -> list[Line]:
        if reduction.op in SCANS:
            self.totals[reduction] = self.rows.start(reduction)
            self.labels[self.totals[reduction]] = self.accumulator(reduction)
        else:
            self._define(reduction, self.rows.start(reduction))
        return self.code.take()

    def start_carried(self, leaf: Node) -> list[Line]:
        return self.start(leaf)

    def fold(self, reduction: Node) -> list[Line]:
        part = self.rows.reduce(reduction, self._tile(reduction.args[0]))
        self.rows.join(reduction, self.lines[reduction], part)
        return self.code.take()

    def finish(self, reduction: Node) -> list[Line]:
        return []

    def scan(self, node: Node) -> list[Line]:
        return self.compute(node)

    def carry(self, carry: Carry) -> list[Line]:
        self.code.on_lines = True
        self.rows.carry(self.lines[carry.leaf], self.code.vector(self._operand(carry.node)))
        return self.code.take()

    def store(self, store: Store) -> list[Line]:
        self._load_waiting()  # an output may be one of these inputs
        self.code.on_lines = self.is_line(self.stage.graph.space.axes_of(store.port))
        results = map(self._operand, store.node.args if store.node.op == JOINED else [store.node])
        words = [self.code.to_floats(x) if x.bank == "mask" else self.code.vector(x) for x in results]
        if store.subscript and store.only_where:
            if store.adds:
                words = [
                    self.memory.added(store.port, words[0], self._subscript(store.subscript), self._frame)
                ]
            self.memory.scatter(
                store.port, words, self._subscript(store.subscript, store.only_where), self._frame
            )
        else:
            self.memory.store(store.port, words, self._frame)
        return self.code.take()

    def is_line(self, axes: frozenset[str]) -> bool:
        """Whether a value is the same along a reduced row, or else along the rows that subscripts move."""
        if self.row_axes:
            return not self.row_axes & axes
        return bool(self.by_row_axes) and axes <= self.by_row_axes

    def _frames(self, place: str) -> str:
        if not self.row_axes and not self.by_row_axes:
            return f"tile = walk.TileAt({place})"
        return f"line = walk.LineAt({place})" + (", tile = walk.Along(line, 0)" if self._is_one_tile else "")

    @property
    def _is_one_tile(self) -> bool:
        """Then no loop goes along a row, and each line is a column."""
        return bool(self.stage.held) or not self.row_axes

    def _repeat(self, head: str, frames: str, body: Sequence[Statement]) -> Repeat:
        """What a loop computes is of no use after it."""
        outside = dict(self.tiles), dict(self.code.computed), list(self.waiting), dict(self.counts)
        lines = self.block(body)
        self.tiles, self.code.computed, self.waiting, self.counts = outside
        return Repeat(head, f"const Frame {frames};", tuple(lines))

    def _turn_to(self, node: Node) -> None:
        self.code.on_lines = self.is_line(node.along)

    @property
    def _frame(self) -> str:
        if self.in_prologue:  # no frame is larger than the first
            return "walk.LineAt(0)" if self.code.on_lines else "walk.TileAt(0)"
        return "line" if self.code.on_lines else "tile"

    def _define(self, node: Node, value: Value) -> None:
        (self.lines if value.is_line else self.tiles)[node] = value
        if node.name or node.reduces or node.op == "carried":
            self.labels.setdefault(value, self.name(node))
        elif description_of(node):
            self.described.setdefault(value, node)

    def _load_waiting(self) -> None:
        for node in self.waiting:
            if node.op == "load":
                self._tile(node)

    def _tile(self, node: Node) -> Value:
        self.code.on_lines = False
        return self.code.vector(self._operand(node))

    def _known_scalar(self, node: Node) -> Scalar | None:
        if node.op == "const":
            return constant(node.value, bank_of(node.dtype))
        if node.op == "scalar":
            return Scalar(node.value if node.value == TRIPS.value else self.name(node), bank_of(node.dtype))
        return self.scalars.get(node)

    def _scalar(self, node: Node) -> Scalar | None:
        """Arithmetic on numbers alone is the scalar unit's, and gives another number."""
        operands = [scalar for arg in node.args if (scalar := self._known_scalar(arg))]
        if len(operands) < len(node.args) or not (found := on_scalars(node, [x.text for x in operands])):
            return None
        c_type, expression = found
        self.code.emit(f"const {c_type} {self.name(node)} = {expression}")
        return Scalar(self.name(node), bank_of(node.dtype))

    def _operand(self, node: Node) -> Operand:
        if scalar := self._known_scalar(node):
            return scalar
        known = self.lines if self.code.on_lines else self.tiles
        if node in known:
            return known[node]
        if node in self.lines:
            known[node] = self.rows.spread(self.lines[node])
        elif node.op == "index":
            self._define(node, self.memory.index(node, self._frame))
        else:
            self._define(node, self._load(node, node.dtype))
        return known[node]

    def _load(self, node: Node, dtype: DType, high: bool = False) -> Value:
        subscripts, frame = [self._subscript(arg) for arg in node.args], self._frame
        if node in self.counted and not subscripts:
            index, count = self.counted[node]
            frame = f"Below({frame}, {self.memory.steps(index)}, {self._count(count)})"
        return self.memory.load(node, dtype, subscripts, frame, high)

    def _subscript(self, node: Node, condition: Node | None = None) -> Value:
        """-1 where the condition fails. The scalar unit can read one that is a column as it is."""
        on_lines, axes = self.code.on_lines, node.along | (condition or node).along
        self.code.on_lines |= self._is_one_tile and self.is_line(axes)
        subscript = self.code.vector(self._operand(node))
        if condition:
            subscript = self.code.select(self._operand(condition), subscript, constant(-1, "int"))
        self.code.on_lines = on_lines
        return subscript

    def _count(self, node: Node) -> str:
        """A value that is the same in each lane, as the scalar unit has it."""
        if scalar := self._known_scalar(node):
            return scalar.text
        if node not in self.counts:
            self.counts[node] = self.names.fresh("limit")
            value = self.lines.get(node) or self.code.vector(self._operand(node))
            self.code.emit(f"const int32_t {self.counts[node]} = FirstLane({{}})", read(value))
        return self.counts[node]

    def _function(self, node: Node) -> Value:
        if node.op in PARTIALS:
            return self._partial(node)
        if node.operand_dtype == "int64":
            return self._load(node.args[0], node.dtype, high=node.op == HIGH_WORD)
        args = [self._operand(arg) for arg in node.args]
        return lane_by_lane(self.code, node, args, element_type(node.variable or node.dtype, self.op))

    def _partial(self, node: Node) -> Value:
        a, b = (self.code.vector(self._operand(arg)) for arg in node.args[:2])
        corner = self._frame
        for index, limit in zip(node.args[2::2], node.args[3::2], strict=True):
            corner = f"Below({corner}, {self.memory.steps(index)}, {self._count(limit)})"
        result, valid = self.code.new(a.bank), self.names.fresh("valid")
        text = f"const Frame {valid} = {corner}; {{2}}.SetValidShape({valid}.rows, {valid}.cols); "
        if node.op in ("TPARTMAX", "TPARTMIN"):  # on the 950 these may write nothing if a source is empty
            text += f"if ({valid}.rows == 0) TMOV({{0}}, {{1}}); else "
        text += f"{node.op}({{0}}, {{1}}, {{2}})"
        self.code.emit(text, written(result, ROWS), read(a, ROWS), read(b, _CORNER))
        return result


def _is_count(gate: Gate) -> bool:
    """Whether it is `index(N) < count`, with one count for the whole call. The rest needs no transfer."""
    if not gate.when or gate.condition.op != "lt":
        return False
    index, count = gate.condition.args
    return index.op == "index" and len(index.along) == 1 and REST not in index.along and not count.along
