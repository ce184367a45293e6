"""Writes out a kernel's statements: its tiles, their places in the unified buffer, and its loops."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from opreg.ir import Node
from opreg.schedule.subscripts import stored_value
from opreg_pto_isa.assembly import Bank, Instruction, Line, Repeat, Use, Value, View, instructions
from opreg_pto_isa.barriers import is_idle, place_barriers
from opreg_pto_isa.int64 import JOINED
from opreg_pto_isa.registers import Register, allocate
from opreg_pto_isa.selection import TRIPS, Selection

_ELEMENTS: dict[Bank, str] = {"float": "float", "int": "int32_t", "mask": "uint8_t", "scratch": "uint32_t"}
SELECT_SCRATCH_BYTES = 64


class Listing:
    """A register is declared once, under the name of its first value. Later names refer to it."""

    def __init__(self, selection: Selection) -> None:
        self.stage, self.names = selection.stage, selection.names
        self.body = selection.walk()
        self.has_splats = bool(selection.code.splatted)
        self.kept = selection.memory.kept
        self._is_line = selection.is_line
        self.registers = allocate(self.body)
        self.fenced = place_barriers(self.body, self.registers)
        self.issued = [each for each in instructions(self.body) if not is_idle(each, self.registers)]
        self.labels = self._inherited(selection)
        self.types: dict[str, str] = {}  # the tile types that it names, with their definitions
        self._owners: dict[Register, tuple[str, Value]] = {}
        self._variables: dict[tuple[Register, Bank, str | None], str] = {}
        self._views: dict[tuple[str, View], str] = {}
        self._aliases: list[str] = []
        self._spelt: set[str] = set()
        loops = list(self._lines(self.body))
        self.text = "\n".join([*self._declarations(), "", *loops, "in.Finish();", "out.Finish();"])

    @property
    def is_shaped(self) -> bool:
        """Whether its kernel must be a template on kCols."""
        return any("kCols" in view.text for _, view in self._views)

    @property
    def pools(self) -> Counter[str]:
        """How many registers each pool has."""
        return Counter(register.pool for register in sorted(self._owners))

    @property
    def scalars(self) -> list[Node]:
        """Those that its kernel is passed."""
        return [node for node in self.stage.graph.leaves("scalar") if node.value != TRIPS.value]

    @property
    def buffer_itemsizes(self) -> tuple[int, int]:
        """The most bytes for each lane of a load buffer and of a store buffer. Conversions need four."""
        loaded, stored = (max([4, *sizes.values()]) for sizes in self._moved())
        return loaded, stored

    def load_bytes(self, itemsizes: Mapping[str, int], without: Collection[str] = ()) -> int:
        """For each lane of a buffer that serves all ports, or all others."""
        return _lane_bytes(self._moved(without)[0], itemsizes)

    def store_bytes(self, itemsizes: Mapping[str, int]) -> int:
        return _lane_bytes(self._moved()[1], itemsizes)

    def loads_other_than(self, ports: Collection[str]) -> bool:
        return any(node.value not in ports for node in self.stage.graph.leaves("load"))

    def _moved(self, without: Collection[str] = ()) -> list[dict[str, int]]:
        """The ports that are loaded and those that are stored, with bytes a lane where the dtype is int64.

        A line has at most half of a tile's lanes, so one of any other dtype fits every buffer.
        """
        graph = self.stage.graph
        loads = [
            (node.value, _int64_bytes(node), node.along)
            for node in graph.leaves("load")
            if node.value not in without
        ]
        stores = []
        for port, node in graph.stores.items():
            stores.append((port, _int64_bytes(stored_value(node)), graph.space.axes_of(port)))
            if node.op == "scatter_add":
                loads.append(stores[-1])
        found = []
        for moved in (loads, stores):
            tiles = {port: size for port, size, axes in moved if not self._is_line(axes)}
            found.append({port: size // 2 for port, size, _ in moved if size} | tiles)
        return found

    def _inherited(self, selection: Selection) -> dict[Value, str]:
        """The values on the way to a named one take its name, where they share its register.

        A value that leads to no such name is called after what it computes.
        """
        labels = dict(selection.labels)
        for instruction in reversed([each for each in instructions(self.body) if each.lane_by_lane]):
            result, *operands = instruction.values
            if result not in labels and result in selection.described:
                labels[result] = selection.name(selection.described[result])
            if result not in labels:
                continue
            for operand in operands:
                if (self.registers[operand], operand.bank) == (self.registers[result], result.bank):
                    labels.setdefault(operand, labels[result])
        for instruction in instructions(self.body):
            if is_idle(instruction, self.registers) and instruction.values[1] in labels:
                labels[instruction.values[0]] = labels[instruction.values[1]]
        return labels

    def _lines(self, lines: Sequence[Line]) -> Iterator[str]:
        comments: list[str] = []  # they wait for the barrier that ends the instruction before them
        for line in lines:
            if isinstance(line, str):
                comments.append(f"// {line}")
            elif isinstance(line, Repeat):
                yield from (*comments, f"{line.head} {{", line.frames, *self._lines(line.body), "}")
                comments = []
            elif not is_idle(line, self.registers):
                if line in self.fenced:
                    yield "VECTOR_BARRIER();"
                yield from (*comments, self._statement(line))
                comments = []

    def _statement(self, instruction: Instruction) -> str:
        return instruction.text.format(*map(self._argument, instruction.uses)) + ";"

    def _argument(self, use: Use) -> str:
        name = self._variable(use.value)
        if use.view is None:
            return name
        if (name, use.view) not in self._views:
            self._views[name, use.view] = self.names.fresh(f"{name}_{use.view.suffix}")
        return self._views[name, use.view]

    def _variable(self, value: Value) -> str:
        register, label = self.registers[value], self.labels.get(value)
        key = (register, value.bank, label)
        if key in self._variables:
            return self._variables[key]
        if label and label not in self._spelt:
            name = label
        else:
            name = self.names.fresh(label or ("mask" if value.bank == "mask" else "scratch"))
        self._spelt.add(name)
        alike = [other for (r, bank, _), other in self._variables.items() if (r, bank) == key[:2]]
        if alike:
            self._aliases.append(f"{self._type(value)} &{name} = {alike[0]};")
        elif register in self._owners:
            owner, _ = self._owners[register]
            self._aliases.append(f"{self._type(value)} {name} = BytesAs<{_ELEMENTS[value.bank]}>({owner});")
        else:
            self._owners[register] = name, value
        self._variables[key] = name
        return name

    def _type(self, value: Value) -> str:
        name = value.bank.capitalize() + ("Line" if value.is_line else "Tile")
        lanes = _lanes(value, "kLineLanes" if value.is_line else "kLanes")
        arguments = f"TileType::Vec, {_ELEMENTS[value.bank]}, 1, {lanes}, BLayout::RowMajor, DYNAMIC, DYNAMIC"
        self.types[name] = f"Tile<{arguments}>"
        return name

    def _declarations(self) -> Iterator[str]:
        owners = [self._owners[register] for register in sorted(self._owners)]
        by_type: dict[str, list[str]] = {}
        for name, value in owners:
            lanes = _lanes(value, "walk.line_lanes" if value.is_line else "walk.lanes")
            by_type.setdefault(self._type(value), []).append(f"{name}(1, {lanes})")
        yield from ("RESET_VECTOR_MASK();", "UnifiedBuffer ub;")
        yield from (f"{type_name} {', '.join(tiles)};" for type_name, tiles in by_type.items())
        yield from (f"TASSIGN({name}, ub.Take<{self._type(value)}>());" for name, value in owners)
        # The buffers come last: a view keeps its type's size, which must not pass the end of the UB.
        loaded, stored = map(self._buffer_bytes, self._moved())
        yield f"Storer out(ub, {stored});"
        if self.kept:
            yield from self._own_buffers(loaded)
        else:
            yield f"Loader in(ub, {loaded});"
        if self._aliases:
            yield from ("// Each of these takes over a tile whose value is no longer needed.", *self._aliases)
        if self._views:
            yield "// The same tiles, as some instructions need to see them."
        yield from (f"auto {name} = {view.text.format(tile)};" for (tile, view), name in self._views.items())

    def _own_buffers(self, for_all: str) -> Iterator[str]:
        count, for_others = self.names.fresh("kept_tiles"), self._buffer_bytes(self._moved(self.kept)[0])
        room = f"ub.Left() - 2 * {for_others}" if self.loads_other_than(self.kept) else "ub.Left()"
        each = " + ".join(f"LaneBytes({self.names['port', port]})" for port in self.kept)
        if len(self.kept) > 1:
            each = f"({each})"
        yield "// What a later loop or the next row needs again has buffers of its own, if there is room."
        yield f"const uint64_t {count} = KeptTiles({room}, kLanes * {each});"
        for port, name in self.kept.items():
            yield f"LoadBuffers {name}(ub, {count}, {self._buffer_bytes({port: 0})});"
        shared = for_all if for_others == for_all else f"{count} ? {for_others} : {for_all}"
        yield f"Loader in(ub, {shared});"

    def _buffer_bytes(self, moved: Mapping[str, int]) -> str:
        ports = ", ".join(self.names["port", port] for port in moved)
        return f"kLanes * {max([4, *moved.values()]) if any(moved.values()) else f'LaneBytes({ports})'}"


def _lane_bytes(moved: Mapping[str, int], itemsizes: Mapping[str, int]) -> int:
    """What `_buffer_bytes` comes to in one variant."""
    return 2 if all(itemsizes.get(port) == 2 for port in moved) else max([4, *moved.values()])


def _int64_bytes(value: Node) -> int:
    """For each lane of its buffer. It is 0 for any other dtype."""
    if value.op == JOINED:
        return 16
    return 8 if value.dtype == "int64" else 0


def _lanes(value: Value, lanes: str) -> str:
    if value.bank == "scratch":
        return str(SELECT_SCRATCH_BYTES // 4)
    return f"{lanes} / 8" if value.bank == "mask" else lanes
