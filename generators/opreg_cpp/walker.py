"""A stage as C++ statements."""

from collections.abc import Callable, Mapping, Sequence

from opreg.emit import Names
from opreg.emit.forms import Form, Text
from opreg.emit.infix import InfixWalker
from opreg.emit.walker import Quotes
from opreg.ir import Node
from opreg.schedule import Carry, Let, Loop, Stage, Statement, Store, flattened
from opreg_cpp import spelling

# By whether each of a port's inner levels is taken by one.
_WALKS = {(): "", (False,): "Rows", (True,): "Turns", (True, False): "TurnsOfRows"}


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
        if node.name and self.stage.graph.stores.get(node.name) is node and not node.at:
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
        return self._for_each("ordered" if loop.group.by_one else "reduced", loop.body)

    def load(self, let: Let) -> list[str]:
        node = let.node
        if not node.at:
            return []
        element = f"{self.names[node.value]}({', '.join(map(self.value, node.args))})"
        return [self.assign(node, self.name(node), element)]

    def store(self, store: Store) -> list[str]:
        target, value = self.outputs[store.port], self.value(store.node)
        if not (store.subscript and store.only_where):
            return [f"{target} = {value};"]
        subscript, condition = self.value(store.subscript), self.value(store.only_where)
        if not store.adds:
            return [f"if ({condition}) {target}({subscript}) = {value};"]
        return [f"if ({condition}) AddTo({target}({subscript}), {value});"]

    def scan(self, node: Node) -> list[str]:
        return [*self.fold(node), self.assign(node, self.name(node), f"{self.accumulator(node)}.Result()")]

    def start_carried(self, leaf: Node) -> list[str]:
        return [f"{self.type_name(leaf)} {self.name(leaf)} = 0;"]

    def carry(self, carry: Carry) -> list[str]:
        return [f"{self.name(carry.leaf)} = {self.value(carry.node)};"]

    def start(self, reduction: Node) -> list[str]:
        kind = spelling.ACCUMULATORS[reduction.op]
        return [f"{kind}<{self.type_name(reduction)}> {self.accumulator(reduction)};"]

    def fold(self, reduction: Node) -> list[str]:
        return [f"{self.accumulator(reduction)}.Add({self.value(reduction.args[0])});"]

    def finish(self, reduction: Node) -> list[str]:
        return self.define(reduction, Text(f"{self.accumulator(reduction)}.Result()"))

    def _for_each(self, extents: str, body: Sequence[Statement]) -> list[str]:
        """The kept axes are a level of every port, and each group that it spans in the body is another."""
        views, parameters = [], []
        for port, (name, c_type, is_subscripted) in self._ports_in(body).items():
            levels = [group for group in self.stage.ports[port] if group not in self.stage.grid]
            if not self.open_loops:
                view = f"Subscripted({self.names[port]})" if is_subscripted else self.names[port]
                walk = _WALKS[tuple(group.by_one for group in levels)]
                views.append(f"{walk}({view})" if walk else view)
            elif self.open_loops[-1] in levels:
                views.append(name)
            else:
                continue
            is_element = not is_subscripted and all(group in self.open_loops for group in levels)
            parameters.append(f"{c_type if is_element else 'auto'} {name}")
        head = f"ForEach({', '.join([extents, *views])})([&]({', '.join(parameters)}) {{"
        return [head, *self.block(body), "});"]

    def _ports_in(self, body: Sequence[Statement]) -> dict[str, tuple[str, str, bool]]:
        """For each: its name inside a loop, the type of its element, and whether it is subscripted."""
        ports = {}
        for statement in flattened(body):
            match statement:
                case Let(node) if node.op in ("load", "index"):
                    ports[node.value] = self.names[node.value], self.type_name(node), bool(node.at)
                case Store(port, _, subscript):
                    ports[port] = self.outputs[port], f"{self.tensor_types[port]}&", subscript is not None
        return ports
