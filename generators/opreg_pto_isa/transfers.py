"""Spells what moves between global memory and registers, and the indices that no memory holds."""

from collections.abc import Sequence

from opreg.dtypes import DType
from opreg.emit import Names
from opreg.ir import Node
from opreg_pto_isa.assembly import Value, read, written
from opreg_pto_isa.instructions import Emitter, bank_of
from opreg_pto_isa.subscripts import Subscripts


class Transfers:
    def __init__(
        self, code: Emitter, names: Names, subscripts: Subscripts, groups: Sequence[str], kept: Sequence[str]
    ) -> None:
        """`groups` is the step's, in the order in which `Space` numbers them."""
        self.kept = {port: names.fresh(f"{port}_kept") for port in kept}  # the ports' own load buffers
        self.code, self.names, self.subscripts, self.groups = code, names, subscripts, groups
        self.lane_numbers = Value("int", is_line=False)

    def port(self, name: str) -> str:
        return self.names.of(("port", name), f"{name}_gm")

    def steps(self, index: Node) -> str:
        return self.names.of(("port", index.value), f"{index.value}_steps")

    def index(self, node: Node, frame: str) -> Value:
        result, scratch = self.code.new("int"), self.code.new("int")
        text = f"IndexLanes({{}}, {{}}, {{}}, {self.steps(node)}, {frame})"
        self.code.emit(text, written(result), written(scratch), read(self.lane_numbers))
        return result

    def load(self, node: Node, dtype: DType, subscripts: Sequence[Value], frame: str, high: bool) -> Value:
        """With `high`, the high words of an int64."""
        result = self.code.new("int" if bank_of(dtype) == "int" else "float")
        port = f"HighWords({self.port(node.value)})" if high else self.port(node.value)
        by = [(self._by(node.value, number, value), read(value)) for number, value in enumerate(subscripts)]
        call = "Gather(in, " if subscripts else "in.Load("
        arguments, scratch = ["{}", port, frame], []
        if node.value in self.kept:
            arguments.append(f"&{self.kept[node.value]}")
        window = self.subscripts.window(node) if subscripts else None
        if window and not self._is_column(subscripts[window.number]):
            by.insert(0, by.pop(window.number))
            numbers = ", ".join(str(self.groups.index(group)) for group in window.groups)
            arguments += [f"walk.RunsAlong({numbers})", "{}", "{}"]
            scratch = [written(self.code.new("int")), written(self.code.new("int"))]
            call = "GatherAlong(in, "
        text = f"{call}{', '.join([*arguments, *(text for text, _ in by)])})"
        self.code.emit(text, written(result), *scratch, *(use for _, use in by))
        return self.code.to_mask(result) if dtype == "bool" else result

    def store(self, port: str, words: Sequence[Value], frame: str) -> None:
        self.code.emit(f"out.Store({self.port(port)}, {_source(words)}, {frame})", *map(read, words))

    def added(self, port: str, value: Value, subscript: Value, frame: str) -> Value:
        """To what a scatter's port has now."""
        old = self.code.new(value.bank)
        self.code.emit("AwaitStores()")
        text = f"Gather(in, {{}}, {self.port(port)}, {frame}, {self._by(port, 0, subscript)})"
        self.code.emit(text, written(old), read(subscript))
        return self.code.apply("add", old, value)

    def scatter(self, port: str, words: Sequence[Value], subscript: Value, frame: str) -> None:
        """A row whose subscript is negative is left out."""
        text = f"Scatter(out, {self.port(port)}, {_source(words)}, {frame}, {self._by(port, 0, subscript)})"
        self.code.emit(text, *map(read, words), read(subscript))

    def _is_column(self, subscript: Value) -> bool:
        """It has one value for each row of the tile that it is used for."""
        return subscript.is_line and not self.code.on_lines

    def _by(self, port: str, number: int, subscript: Value) -> str:
        function = "ByColumn" if self._is_column(subscript) else "By"
        return f"{function}({{}}, {self.names.of(('stride', port, number), f'{port}_stride_{number}')})"


def _source(words: Sequence[Value]) -> str:
    return "{}" if len(words) == 1 else "Joined({}, {})"
