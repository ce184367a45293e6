"""A stage as C++ statements."""

from collections.abc import Callable, Mapping, Sequence

from opreg.emit import Names
from opreg.emit.forms import Form, Text
from opreg.emit.infix import InfixWalker
from opreg.emit.walker import Quotes
from opreg.ir import Node
from opreg.schedule import Let, Loop, Stage, Statement, Store, flattened
from opreg_cpp import spelling


class CppWalker(InfixWalker):
    """A loop is a `ForEach`, which loads for its body. Inside it a port's name stands for its element or
    its row, and an output's ends in _out."""

    comment_mark = "//"

    def __init__(
        self,
        stage: Stage,
        quotes: Quotes,
        names: Names,
        type_of: Callable[[str], str],
        tensor_types: Mapping[str, str],
    ) -> None:
        self.type_of, self.tensor_types = type_of, tensor_types
        self.outputs = {port: names.fresh(f"{port}_out") for port in stage.graph.stores}
        super().__init__(stage.without_prologue(), quotes, names)

    def name(self, node: Node) -> str:
        if node.name and self.stage.graph.stores.get(node.name) is node:
            return self.names[node.name]  # in a loop, the output's own name is free for its value
        return super().name(node)

    def type_name(self, node: Node) -> str:
        return self.type_of(super().type_name(node))

    def form(self, node: Node) -> Form:
        return spelling.form(node)

    def literal(self, node: Node) -> str:
        return spelling.literal(node, self.type_name(node))

    def assign(self, node: Node, name: str, value: str) -> str:
        return f"const {self.type_name(node)} {name} = {value};"

    def grid(self) -> list[str]:
        return self._for_each("kept", self.stage.body)

    def loop(self, loop: Loop) -> list[str]:
        return self._for_each("reduced", loop.body)

    def load(self, let: Let) -> list[str]:
        return []

    def store(self, store: Store) -> list[str]:
        return [f"{self.outputs[store.port]} = {self.value(store.node)};"]

    def start(self, reduction: Node) -> list[str]:
        kind = spelling.ACCUMULATORS[reduction.op]
        return [f"{kind}<{self.type_name(reduction)}> {self.accumulator(reduction)};"]

    def fold(self, reduction: Node) -> list[str]:
        return [f"{self.accumulator(reduction)}.Add({self.value(reduction.args[0])});"]

    def finish(self, reduction: Node) -> list[str]:
        return self.define(reduction, Text(f"{self.accumulator(reduction)}.Result()"))

    def _for_each(self, extents: str, body: Sequence[Statement]) -> list[str]:
        views, parameters = {}, {}
        for statement in flattened(body):
            match statement:
                case Let(node) if node.op in ("load", "index"):
                    port, name, c_type = node.value, self.name(node), self.type_name(node)
                case Store(port):
                    name, c_type = self.outputs[port], f"{self.tensor_types[port]}&"
                case _:
                    continue
            if self.open_loops:
                views[port] = name
            elif any(group.reduced for group in self.stage.ports[port]):
                views[port], c_type = f"Rows({self.names[port]})", "auto"
            else:
                views[port] = self.names[port]
            parameters[port] = f"{c_type} {name}"
        head = f"ForEach({', '.join([extents, *views.values()])})([&]({', '.join(parameters.values())}) {{"
        return [head, *self.block(body), "});"]
