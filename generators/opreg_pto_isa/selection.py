"""Turns a lowered graph into a program: its passes over a row, and the instructions in each."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

from opreg.dtypes import HALVES
from opreg.ir import LEAVES, Graph, Node
from opreg.schedule.passes import identity, schedule
from opreg_pto_isa.instructions import BANKS, Emitter, Operand, Scalar, constant
from opreg_pto_isa.program import COPY, Bank, Block, Program, Value
from opreg_pto_isa.rewrite import PARTIAL, wrapped_dtype
from opreg_pto_isa.target import ROUNDINGS

PORT = "port "
_COMBINES = {"sum": "kAdd", "amax": "kMax", "amin": "kMin"}
_SCALAR_FIELDS = {"f": "real", "i": "whole", "m": "whole"}


def select(graph: Graph, line_ports: Collection[str]) -> Program:
    """`line_ports` are the outputs that have one element for each result of the reduction."""
    return _Selection(graph).run(line_ports)


def _bank(node: Node) -> Bank:
    return BANKS.get(node.dtype, "f")


class _Selection(Emitter):
    def __init__(self, graph: Graph) -> None:
        self.body = Block("bands")
        super().__init__(self.body)
        self.graph = graph
        self.lines: dict[Node, Value] = {}
        self.tiles: dict[Node, Value] = {}  # in this pass
        self.earlier: dict[Node, Value] = {}  # tiles of earlier passes
        self.same: dict[Value, Value] = {}
        self.types: list[str] = []
        self.lane_numbers: Value | None = None

    def run(self, line_ports: Collection[str]) -> Program:
        stores = self.graph.stores
        if self.graph.reduced is None:
            self._compute(self.graph.nodes)
            self._store(stores)
        else:
            passes = schedule(self.graph)
            self.enter(self.body, on_lines=True)
            for step in passes.reducing:
                self._compute(step.before)
                for reduction in step.reductions:
                    self.line = reduction.line
                    self.lines[reduction] = self.vector(constant(identity(reduction), _bank(reduction)))
                with self._pass([reduction.args[0] for reduction in step.reductions], step.body):
                    for reduction in step.reductions:
                        self._reduce(reduction)
            self._compute(passes.storing.before)
            if tile_ports := [port for port in stores if port not in line_ports]:
                with self._pass([stores[port] for port in tile_ports], passes.storing.body):
                    self._store(tile_ports)
            self._store(port for port in stores if port in line_ports)
        return Program(self.body, tuple(self.types), self.same, self.lane_numbers)

    @contextmanager
    def _block(self, kind: Literal["chunks", "replay"]) -> Iterator[None]:
        outer, on_lines, inner = self.block, self.on_lines, Block(kind)
        outer.items.append(inner)
        self.enter(inner, on_lines=False)
        yield
        self.enter(outer, on_lines)

    @contextmanager
    def _pass(self, roots: list[Node], body: tuple[Node, ...]) -> Iterator[None]:
        """A row of one chunk stays in registers from pass to pass. A longer one is replayed."""
        at_hand = [node for node in self.graph.nodes if node in self.earlier or node not in body]
        fresh = self.graph.needed_for(roots, at_hand)
        wanted = {*roots, *(arg for node in fresh for arg in node.args)}
        kept = [node for node in body if node in wanted and node in self.earlier]
        with self._block("chunks"):
            self.tiles = {}
            if kept:
                with self._block("replay"):
                    self._compute(node for node in self.graph.needed_for(kept, self.lines) if node in body)
                    for node in kept:
                        again, first = self.vector(self._operand(node)), self.earlier[node]
                        if self.same.setdefault(again, first) is not first:  # two nodes, one instruction
                            self.emit(COPY, first, again, reads="1", writes="0")
            self.tiles = {node: self.earlier[node] for node in kept}
            self._compute(fresh)
            yield
        self.earlier |= {node: value for node, value in self.tiles.items() if node in body}

    def _compute(self, nodes: Iterable[Node]) -> None:
        """Leaves wait for their first use, which keeps them out of registers until then."""
        for node in (node for node in nodes if node.op not in LEAVES):
            self.line = node.line
            (self.lines if self.on_lines else self.tiles)[node] = self._function(node)

    def _operand(self, node: Node) -> Operand:
        if node.op == "const":
            return constant(node.value, _bank(node))
        if node.op == "scalar":
            return Scalar(f"args.{node.value}_attr.{_SCALAR_FIELDS[_bank(node)]}", _bank(node))
        known = self.lines if self.on_lines else self.tiles
        if node not in known:
            known[node] = {"load": self._load, "index": self._index}.get(node.op, self._spread)(node)
        return known[node]

    @property
    def _frame(self) -> str:
        return "line" if self.on_lines else "tile"

    def _type(self, port_or_dtype: str) -> str:
        self.types.append(port_or_dtype)
        return f"${len(self.types) - 1}$"

    def _function(self, node: Node) -> Value:
        if node.op.startswith(PARTIAL):
            return self._partial(node)
        if node.op == "wrap":
            return self.call(
                f"Wrap<{self._type(wrapped_dtype(node))}>", "i", self.vector(self._operand(node.args[0]))
            )
        if node.op == "cast" and node.operand_dtype == "int64":
            return self._load(node.args[0], _bank(node))
        operands = {arg: self._operand(arg) for arg in node.args}
        args = [operands[arg] for arg in node.args]
        if node.op == "cast":
            return self._cast(node, self.vector(args[0]))
        if node.op in ROUNDINGS:
            return self.convert(args[0], "i", ROUNDINGS[node.op])
        if node.op == "where":
            return self.select(*args)
        if node.dtype == "bool" and node.operand_dtype != "bool":
            return self.compare(node.op, *args)
        return self.apply(node.op, *args)

    def _cast(self, node: Node, source: Value) -> Value:
        if node.dtype in HALVES:
            result = self.new("f")
            text = f"Round<{self._type(node.dtype)}>({{}}, {{}}, {{}})"
            self.emit(text, result, source, self.new("f"), reads="1", writes="02")
            return result
        if node.operand_dtype in HALVES or node.dtype == "int64":  # already rounded, or left to the store
            return source
        return self.convert(source, _bank(node), "CAST_TRUNC" if source.bank == "f" else "CAST_RINT")

    def _partial(self, node: Node) -> Value:
        a, b = (self.vector(self._operand(arg)) for arg in node.args[:2])
        corner = self._frame
        for index, limit in zip(node.args[2::2], node.args[3::2], strict=True):
            scalar = self._operand(limit)
            assert isinstance(scalar, Scalar)
            corner = f"Below({corner}, args.{index.value}_port, {scalar.text})"
        result, combine = self.new(a.bank), node.op.split()[1]
        text = f"Partial<Combine::{combine}>({{}}, {{}}, {{}}, {self._frame}, {corner})"
        self.emit(text, result, a, b, reads="12", writes="0")
        return result

    def _load(self, node: Node, bank: Bank | None = None) -> Value:
        result = self.new(bank or ("i" if _bank(node) == "i" else "f"))
        text = f"in.Load<{self._type(PORT + node.value)}>({{}}, args.{node.value}_port, {self._frame})"
        self.emit(text, result, reads="", writes="0")
        return self.to_mask(result) if node.dtype == "bool" else result

    def _index(self, node: Node) -> Value:
        self.lane_numbers = self.lane_numbers or Value("i", is_line=False)
        result = self.new("i")
        text = f"Index({{}}, {{}}, lanes, args.{node.value}_port, {self._frame})"
        self.emit(text, result, self.new("i"), reads="", writes="01")
        return result

    def _spread(self, node: Node) -> Value:
        line = self.lines[node]
        if line.bank == "m":
            self.on_lines = True
            line = self.to_floats(line)
            self.on_lines = False
        result = self.new(line.bank)
        self.emit("Spread({}, {}, walk, tile)", result, line, reads="1", writes="0")
        return self.to_mask(result) if node.dtype == "bool" else result

    def _reduce(self, reduction: Node) -> None:
        self.line = reduction.line
        source, total = self.vector(self._operand(reduction.args[0])), self.lines[reduction]
        copy, scratch, part = self.new(source.bank), self.new(source.bank), Value(source.bank, is_line=True)
        self.emit(COPY, copy, source, reads="1", writes="0", lane_by_lane=True)
        text = f"Reduce<Combine::{_COMBINES[reduction.op]}>({{}}, {{}}, {{}}, {{}}, walk, tile)"
        self.emit(text, total, copy, scratch, part, reads="01", writes="0123")

    def _store(self, ports: Iterable[str]) -> None:
        """Every load comes before the first store, so an output may be an input too."""
        results = {port: self._operand(self.graph.stores[port]) for port in ports}
        for port, result in results.items():
            value = self.to_floats(result) if result.bank == "m" else self.vector(result)
            text = f"out.Store<{self._type(PORT + port)}>(args.{port}_port, {{}}, {self._frame})"
            self.emit(text, value, reads="0", writes="")
