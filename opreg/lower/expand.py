"""Expand the functions that a target lacks, or say which instruction is missing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from opreg.dtypes import DType, kind_of
from opreg.errors import Unsupported
from opreg.functions import FUNCTIONS, Function
from opreg.functions.subscripts import IN_RANGE, IN_RANGE_WHERE
from opreg.ir import LEAVES, SCANS, Graph, Node, Space
from opreg.ir.builder import Builder
from opreg.ir.remembering import remembered
from opreg.lower.carry import WRAP, carry
from opreg.lower.centring import correct_means
from opreg.lower.quotients import DIVIDE, exposed_quotients
from opreg.lower.target import Target
from opreg.lower.unfusing import UNFUSED, shared_products


@dataclass(frozen=True)
class Lowered:
    graph: Graph
    notes: tuple[str, ...]  # what was widened or expanded, and why


@remembered
def lower(graph: Graph, target: Target) -> Lowered:
    """Raises `Unsupported` if neither a recipe nor a definition reaches the target's instructions."""
    lowering = _Lowering(target, graph.space)
    for dtype in dict.fromkeys(node.dtype for node in graph.nodes if node.dtype in target.carriers):
        lowering.notes[f"{dtype} is carried in {target.carriers[dtype]}, and wraps at its own width"] = None
    if lowering.notes:
        graph = carry(graph, target.carriers)
    graph = correct_means(graph, target.short_means)
    lowering.unfused, lowering.exposed = shared_products(graph), exposed_quotients(graph)
    return Lowered(lowering.rebuild(graph, lowering.lowered), tuple(lowering.notes))


def lower_definition(name: str, dtype: DType, target: Target) -> Graph:
    """A function's own body, for a backend that lists it as native and writes it once as a helper.

    The graph loads each parameter, and stores `result`.
    """
    lowering, function = _Lowering(target, Space()), FUNCTIONS[name]
    args = [lowering.leaf("load", dtype, parameter) for parameter in function.parameters]
    text = target.recipes.get((name, dtype)) or function.definition(kind_of(dtype)) or ""
    return lowering.finish({"result": lowering.expand(function, text, args)})


class _Lowering(Builder):
    def __init__(self, target: Target, space: Space) -> None:
        super().__init__(space)
        self.target = target
        self.functions = {
            **FUNCTIONS,
            **{f.name: f for f in (WRAP, IN_RANGE, IN_RANGE_WHERE, *target.intrinsics)},
        }
        self.notes: dict[str, None] = {}
        self.unfused: set[Node] = set()
        self.exposed: set[Node] = set()
        self._expanding: list[tuple[str, DType]] = []

    def lowered(self, node: Node, args: list[Node]) -> Node:
        if node.op in SCANS and node.dtype not in self.target.native.get(node.op, ()):
            raise self._lacks(f"{node.op} for {node.dtype}")
        if node.op == "dot" and node.value not in self.target.native.get("dot", ()):
            raise self._lacks(f"dot for {node.value}; `sum(a * b, K)` needs no matrix unit")
        if node.op in LEAVES or node.at or node.op == "dot":
            return self.copy(node, args)
        if node in self.exposed:
            return self.apply(DIVIDE, args)
        if node in self.unfused:
            return self.apply(UNFUSED[node.op], args)
        if node.op == "cast":
            return self.convert(args[0], node.dtype)
        return self.apply(self.functions[node.op], args)

    def apply(self, function: Function, args: Sequence[Node]) -> Node:
        name, dtype = key = function.name, args[-1].dtype
        is_fresh, recipe = key not in self._expanding, self.target.recipes.get(key)
        if not (recipe and is_fresh) and dtype in self.target.native.get(name, ()):
            return self.keep(function, args)
        if not (is_fresh and (text := recipe or function.definition(kind_of(dtype)))):
            raise self._lacks(f"{name} for {dtype}")
        if function.value(kind_of(dtype)):
            self._note(f"{name} on {dtype}", "a recipe" if recipe else "its definition")
        with self._inside(key):
            return self.expand(function, text, args)

    def keep(self, function: Function, args: Sequence[Node]) -> Node:
        if function.name == args[-1].op == "bitwise_and" and args[0] in args[-1].args:
            return args[-1]  # `where=i >= 0` is half of the test that `i` is in range
        return super().keep(function, args)

    def convert(self, value: Node, dtype: DType) -> Node:
        pair, key = (value.dtype, dtype), (f"cast to {dtype}", value.dtype)
        if pair in self.target.cast_recipes and key not in self._expanding:
            self._note(f"a cast from {value.dtype} to {dtype}", "a recipe")
            with self._inside(key):
                return self.coerce(self.run(self.target.cast_recipes[pair], value.dtype, {"x": value}), dtype)
        if self.target.casts is not None and pair not in self.target.casts:
            raise self._lacks(f"conversion from {value.dtype} to {dtype}")
        return super().convert(value, dtype)

    @contextmanager
    def _inside(self, key: tuple[str, DType]) -> Iterator[None]:
        self._expanding.append(key)
        yield
        self._expanding.pop()

    def _note(self, what: str, how: str) -> None:
        if not self._expanding:
            self.notes[
                f"{what} follows {how}: {self.target.name} has no instruction that meets its bound"
            ] = None

    def _lacks(self, instruction: str) -> Unsupported:
        needed_by = f", which {self._expanding[0][0]} needs" if self._expanding else ""
        way_round = "; if the values fit, write `cast(x, int32)` first" if "int64" in instruction else ""
        return Unsupported(f"{self.target.name} has no {instruction}{needed_by}{way_round}")
