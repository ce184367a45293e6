"""Walks a stage, and selects the instructions for each of its statements."""

from collections.abc import Sequence

from opreg.dtypes import HALVES, DType
from opreg.emit import Names
from opreg.emit.walker import Quotes, Walker
from opreg.ir import Node
from opreg.op import Op
from opreg.schedule import Let, Loop, Stage, Statement, Store, identity
from opreg_pto_isa.assembly import (
    COPY,
    Bank,
    Instruction,
    Line,
    Repeat,
    Value,
    View,
    instructions,
    read,
    updated,
    written,
)
from opreg_pto_isa.instructions import Emitter, Operand, Scalar, bank_of, constant
from opreg_pto_isa.rewrite import PARTIALS
from opreg_pto_isa.spelling import element_type
from opreg_pto_isa.target import ROUNDINGS

# These views need a tile's pitch in their type, so a kernel that has one is a template on kCols.
_ROWS = View("rows", "RowsOf<kCols>({}, walk.rows, walk.cols)")
_CORNER = View("corner", _ROWS.text)
_FOLDED = View("folded", "RowsOf<kCols>({}, walk.rows, Folded(walk.cols))")
_COLUMN = View("column", "ColumnOf<kLanes / kCols>({}, walk.rows)")

# By reduction: what its instructions are named after, and the function that joins two results.
_REDUCTIONS = {"sum": ("Sum", "TADD"), "amax": ("Max", "TMAX"), "amin": ("Min", "TMIN")}


class Selection(Walker[Line]):
    """`labels` gets the formula's name for each value that has one."""

    def __init__(self, stage: Stage, quotes: Quotes, names: Names, op: Op) -> None:
        super().__init__(stage, quotes, names)
        self.op = op
        looped = [group for group in stage.graph.space.groups if group.reduced or group.by_one]
        self.row_axes = {axis for group in looped for axis in group.axes}
        own = {group.name for step in op.steps for group in step.groups}
        self.partials = next((group for group in looped if group.name not in own), None)  # in a split
        self.code = Emitter()
        self.lane_numbers = Value("int", is_line=False)
        self.labels = {self.lane_numbers: "lane_numbers", self.code.select_scratch: "select_scratch"}
        self.lines: dict[Node, Value] = {}
        self.tiles: dict[Node, Value] = {}
        self.waiting: list[Node] = []  # loads that stay out of registers until their first use
        self.in_prologue = True

    def walk(self) -> list[Line]:
        lines = super().walk()
        if any(self.lane_numbers in step.values for step in instructions(lines)):
            return [Instruction("NumberLanes({})", (written(self.lane_numbers),)), *lines]
        return lines

    def comment(self, text: str) -> Line:
        return text

    def grid(self) -> list[Line]:
        self.in_prologue = False
        if self.partials:
            # A row is split only where there is a core for each tile of the grid.
            return [
                Instruction("const Frame line = walk.LineAt(get_block_idx())", ()),
                *self.block(self.stage.body),
            ]
        head = "for (int64_t at = get_block_idx(); at < walk.tiles; at += walk.cores)"
        if not self.row_axes:
            frames = "tile = walk.TileAt(at)"
        elif self.stage.held:
            frames = "line = walk.LineAt(at), tile = walk.Along(line, 0)"
        else:
            frames = "line = walk.LineAt(at)"
        groups = ", ".join(group.name for group in self.stage.grid)
        comments = [f"The cores take turns at the tiles of {groups}."] if groups else []
        return [*comments, self._repeat(head, frames, self.stage.body)]

    def loop(self, loop: Loop) -> list[Line]:
        frames, comment = "tile = walk.Along(line, trip)", f"Along {loop.group.name}."
        if loop.group == self.stage.shared:
            head = "for (int64_t trip = walk.FirstTrip(line); trip < walk.EndTrip(line); ++trip)"
            comment = f"Along this core's share of {loop.group.name}."
        elif loop.group == self.partials:
            head = "for (int trip = 0; trip < walk.partial_trips; ++trip)"
            frames, comment = "tile = walk.AlongPartials(line, trip)", "Along the results of all shares."
        else:
            head = "for (int64_t trip = 0; trip < walk.trips; ++trip)"
        return [comment, self._repeat(head, frames, loop.body)]

    def load(self, let: Let) -> list[Line]:
        node = let.node
        if node.op == "scalar" or node.dtype == "int64":  # the cast that follows reads an int64 from memory
            return []
        self._turn_to(node)
        if self.in_prologue or self.code.on_lines or node.args:
            self._operand(node)
        else:
            self.waiting.append(node)
        return self.code.take()

    def compute(self, node: Node) -> list[Line]:
        self._turn_to(node)
        self._define(node, self._reduce_held(node) if node.reduces else self._function(node))
        return self.code.take()

    def start(self, reduction: Node) -> list[Line]:
        self._turn_to(reduction)
        self._define(reduction, self.code.vector(constant(identity(reduction), bank_of(reduction.dtype))))
        return self.code.take()

    def fold(self, reduction: Node) -> list[Line]:
        kind, join = _REDUCTIONS[reduction.op]
        total, source = self.lines[reduction], self._spare_copy(reduction.args[0])
        part, scratch = Value(total.bank, is_line=True), self.code.new(total.bank)
        text = f"Reduce<Combine::k{kind}>({{}}, {{}}, {{}}, walk, tile)"
        self.code.emit(text, written(part), updated(source), written(scratch))
        self.code.emit(f"{join}({{}}, {{}}, {{}})", updated(total), read(total), read(part))
        return self.code.take()

    def finish(self, reduction: Node) -> list[Line]:
        return []

    def store(self, store: Store) -> list[Line]:
        self.code.on_lines = False
        for node in self.waiting:  # an output may be one of these inputs
            if node.op == "load":
                self._operand(node)
        self.code.on_lines = self._is_line(self.stage.graph.space.axes_of(store.port))
        result = self._operand(store.node)
        value = self.code.to_floats(result) if result.bank == "mask" else self.code.vector(result)
        if store.subscript and store.only_where:
            self._scatter(
                store.port, value, self._operand(store.subscript), self._operand(store.only_where), store.adds
            )
        else:
            self.code.emit(f"out.Store({self.port(store.port)}, {{}}, {self._frame})", read(value))
        return self.code.take()

    def port(self, name: str) -> str:
        return self.names.of(("port", name), f"{name}_gm")

    def index(self, name: str) -> str:
        return self.names.of(("port", name), f"{name}_steps")

    def _repeat(self, head: str, frames: str, body: Sequence[Statement]) -> Repeat:
        """What a loop computes is of no use after it."""
        outside = dict(self.tiles), dict(self.code.computed), list(self.waiting)
        lines = self.block(body)
        self.tiles, self.code.computed, self.waiting = outside
        return Repeat(head, f"const Frame {frames};", tuple(lines))

    def _is_line(self, axes: frozenset[str]) -> bool:
        return bool(self.row_axes) and not self.row_axes & axes

    def _turn_to(self, node: Node) -> None:
        self.code.on_lines = self._is_line(node.along)

    @property
    def _frame(self) -> str:
        if self.in_prologue:  # no frame is larger than the first
            return "walk.LineAt(0)" if self.code.on_lines else "walk.TileAt(0)"
        return "line" if self.code.on_lines else "tile"

    def _define(self, node: Node, value: Value) -> None:
        (self.lines if value.is_line else self.tiles)[node] = value
        if node.name or node.reduces:
            self.labels.setdefault(value, self.name(node))

    def _operand(self, node: Node) -> Operand:
        if node.op == "const":
            return constant(node.value, bank_of(node.dtype))
        if node.op == "scalar":
            return Scalar(self.name(node), bank_of(node.dtype))
        known = self.lines if self.code.on_lines else self.tiles
        if node in known:
            return known[node]
        if node in self.lines:
            known[node] = self._spread(self.lines[node])
        elif node.op == "index":
            self._define(node, self._index(node))
        else:
            self._define(node, self._load(node, node.dtype))
        return known[node]

    def _type(self, node: Node) -> str:
        return element_type(node.variable or node.dtype, self.op)

    def _function(self, node: Node) -> Value:
        if node.op in PARTIALS:
            return self._partial(node)
        if node.op == "cast" and node.operand_dtype == "int64":
            return self._load(node.args[0], node.dtype)
        args = [self._operand(arg) for arg in node.args]
        if node.op == "wrap":
            view = View("wrapping", f"BytesAs<Wrapping<{self._type(node)}>>({{}})")
            spare_bits = f"kSpareBits<{self._type(node)}>"
            raised = self.code.call("TSHLS", "int", self.code.vector(args[0]), spare_bits, view=view)
            return self.code.call("TSHRS", "int", raised, spare_bits, view=view)
        if node.op == "cast":
            return self._cast(node, self.code.vector(args[0]))
        if node.op in ROUNDINGS:
            return self.code.convert(args[0], "int", ROUNDINGS[node.op])
        if node.op == "where":
            return self.code.select(*args)
        if node.dtype == "bool" and node.operand_dtype != "bool":
            return self.code.compare(node.op, *args)
        return self.code.apply(node.op, *args)

    def _cast(self, node: Node, source: Value) -> Value:
        if node.dtype in HALVES:
            narrow, result = self.code.new("float"), self.code.new("float")
            view = View("narrow", f"LanesAs<{self._type(node)}>({{}})")
            text = "TCVT({}, {}, RoundMode::CAST_RINT, SaturationMode::OFF)"
            self.code.emit(text, written(narrow, view), read(source))
            self.code.emit(text, written(result), read(narrow, view))
            return result
        if node.operand_dtype in HALVES or node.dtype == "int64":  # already rounded, or left to the store
            return source
        rounding = "CAST_TRUNC" if source.bank == "float" else "CAST_RINT"
        return self.code.convert(source, bank_of(node.dtype), rounding)

    def _partial(self, node: Node) -> Value:
        a, b = (self.code.vector(self._operand(arg)) for arg in node.args[:2])
        corner = self._frame
        for index, limit in zip(node.args[2::2], node.args[3::2], strict=True):
            scalar = self._operand(limit)
            assert isinstance(scalar, Scalar)
            corner = f"Below({corner}, {self.index(index.value)}, {scalar.text})"
        result, valid = self.code.new(a.bank), self.names.fresh("valid")
        text = f"const Frame {valid} = {corner}; {{2}}.SetValidShape({valid}.rows, {valid}.cols); "
        text += f"{node.op}({{0}}, {{1}}, {{2}})"
        self.code.emit(text, written(result, _ROWS), read(a, _ROWS), read(b, _CORNER))
        return result

    def _load(self, node: Node, dtype: DType) -> Value:
        bank: Bank = "int" if bank_of(dtype) == "int" else "float"
        result = self.code.new(bank)
        if node.args:
            self._gather(result, node.value, [self.code.vector(self._operand(arg)) for arg in node.args])
        else:
            self.code.emit(f"in.Load({{}}, {self.port(node.value)}, {self._frame})", written(result))
        return self.code.to_mask(result) if dtype == "bool" else result

    def _by(self, port: str, number: int) -> str:
        return f"By({{}}, {self.names.of(('stride', port, number), f'{port}_stride_{number}')})"

    def _gather(self, result: Value, port: str, subscripts: Sequence[Value]) -> None:
        by = ", ".join(self._by(port, number) for number in range(len(subscripts)))
        text = f"Gather(in, {{}}, {self.port(port)}, {self._frame}, {by})"
        self.code.emit(text, written(result), *map(read, subscripts))

    def _scatter(self, port: str, value: Value, subscript: Operand, condition: Operand, adds: bool) -> None:
        if adds:
            old = self.code.new(value.bank)
            self.code.emit("AwaitStores()")
            self._gather(old, port, [self.code.vector(subscript)])
            value = self.code.apply("add", old, value)
        chosen = self.code.select(condition, subscript, constant(-1, "int"))
        text = f"Scatter(out, {self.port(port)}, {{}}, {self._frame}, {self._by(port, 0)})"
        self.code.emit(text, read(value), read(chosen))

    def _index(self, node: Node) -> Value:
        result, scratch = self.code.new("int"), self.code.new("int")
        text = f"IndexLanes({{}}, {{}}, {{}}, {self.index(node.value)}, {self._frame})"
        self.code.emit(text, written(result), written(scratch), read(self.lane_numbers))
        return result

    def _spread(self, line: Value) -> Value:
        if line.bank == "mask":
            self.code.on_lines = True
            floats = self.code.to_floats(line)
            self.code.on_lines = False
            return self.code.to_mask(self._spread(floats))
        result = self.code.new(line.bank)
        if self.stage.held:
            self.code.emit("TROWEXPAND({}, {})", written(result, _ROWS), read(line, _COLUMN))
        else:
            self.code.emit("Spread({}, {}, walk, tile)", written(result), read(line))
        return result

    def _spare_copy(self, node: Node) -> Value:
        """A tile that a reduction may use up. The copy costs nothing if the node is not needed again."""
        self.code.on_lines = False
        source = self.code.vector(self._operand(node))
        copy = self.code.new(source.bank)
        self.code.emit(COPY, written(copy), read(source), lane_by_lane=True)
        return copy

    def _reduce_held(self, reduction: Node) -> Value:
        kind, _ = _REDUCTIONS[reduction.op]
        source = self._spare_copy(reduction.args[0])
        result, scratch = Value(source.bank, is_line=True), self.code.new(source.bank)
        text = f"FoldHalves<Combine::k{kind}>({{}}, tile); TROW{kind.upper()}({{}}, {{}}, {{}})"
        uses = updated(source), written(result, _COLUMN), read(source, _FOLDED), written(scratch, _ROWS)
        self.code.emit(text, *uses)
        return result
