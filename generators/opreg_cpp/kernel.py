"""An op's C++ function: its parameters, and its loops for each family of dtypes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from opreg.emit import CPP_RESERVED, Names, Templates
from opreg.emit.families import Family, choices, families
from opreg.ir import Graph, Node
from opreg.op import Op, Variant
from opreg.schedule import Pass, schedule
from opreg_cpp.spelling import ACCUMULATORS, C_TYPES, TARGET, CppListing

TEMPLATES = Templates(Path(__file__).with_name("templates"))
# The last four are macros of the C library.
RESERVED = {*CPP_RESERVED, "kept", "reduced", "alloca", "offsetof", "math_errhandling", "sched_priority"}


class Kernel:
    def __init__(self, op: Op, variants: Sequence[Variant]) -> None:
        self.op, self.variants = op, variants
        self.name = Names(RESERVED, macros=True).fresh(op.name)
        # A longer name could be a macro or one of our types, and so could I.
        self.variables = {
            v: v if re.fullmatch("[A-HJ-Z]", v) else f"Type{k}" for k, v in enumerate(variants[0].dtypes)
        }
        self.parameters = self._parameters()

    def instance(self, variant: Variant) -> str:
        types = ", ".join(C_TYPES[dtype] for dtype in variant.dtypes.values())
        return f"ops::{self.name}" + f"<{types}>" * bool(types)

    def names(self) -> Names:
        names = Names(RESERVED, macros=True)
        for key in self.parameters:
            names.of(key, key)
        return names

    def type_of(self, declared: str) -> str:
        return self.variables.get(declared) or C_TYPES[declared]

    def tensor_type(self, port: str) -> str:
        operands = (*self.op.signature.inputs, *self.op.signature.outputs)
        return self.type_of(next(o.dtype for o in operands if o.name == self.op.port_tensors[port]))

    def definition(self) -> tuple[list[str], list[str]]:
        """The declarations of the parameters, and the lines of the body."""
        found = sorted(families(self.variants, TARGET), key=lambda family: len(family.variants))
        read = [{node.value for node in family.graph.nodes} | set(family.graph.stores) for family in found]
        names = self.names()
        extents = ["const Axes& kept", *["const Axes& reduced"] * bool(self.op.signature.reduced)]
        declarations = [
            "[[maybe_unused]] " * (not all(key in keys for keys in read)) + f"{c_type} {names[key]}"
            for key, c_type in self.parameters.items()
        ]
        lines: list[str] = []
        among = list(self.variants)
        for family in found:
            if family is not found[-1]:
                lines.append("} else " * bool(lines) + f"if constexpr ({self._condition(family, among)}) {{")
            elif lines:
                lines.append("} else {")
            lines += _Loops(self, family).lines()
            among = [variant for variant in among if variant not in family.variants]
        return extents + declarations, lines + ["}"] * (len(found) > 1)

    def _parameters(self) -> dict[str, str]:
        """C++ types, by key in the plan: the tensors' ports, the index ports, then the scalars."""
        signature = self.op.signature
        stores = self.variants[0].graph.stores
        types = {
            port: f"{'Out' if port in stores else 'In'}<{self.tensor_type(port)}>"
            for port in self.op.port_tensors
        }
        types |= {f"index_{axis}": "Index" for axis in signature.indexed}
        read = {
            node.value: node.dtype for variant in self.variants for node in variant.graph.leaves("scalar")
        }
        for attribute in (a for a in signature.attrs if a.name in read):
            variable, dtype = self.variables.get(attribute.type), read.pop(attribute.name)
            types[attribute.name] = f"Wide<{variable}>" if variable else C_TYPES[dtype]
        return types | {size: C_TYPES[dtype] for size, dtype in read.items()}

    def _condition(self, family: Family, among: Sequence[Variant]) -> str:
        tests = [
            " && ".join(
                f"kIsOneOf<{', '.join(map(self.type_of, (v, *dtypes)))}>" for v, dtypes in choice.items()
            )
            for choice in choices(family.variants, among)
        ]
        return " || ".join(f"({test})" if "&&" in test and tests[1:] else test for test in tests)


class _Loops:
    """Inside a loop, a port's name stands for its element or its row, and an output's ends in _out."""

    def __init__(self, kernel: Kernel, family: Family) -> None:
        self.kernel, self.graph, self.names = kernel, family.graph, kernel.names()
        self.types = {node: kernel.type_of(dtype) for node, dtype in family.types.items()}
        self.listing = CppListing(kernel.op.spec.semantics or "", self.graph, self.types, self.names)
        self.outputs = {port: self.names.fresh(f"{port}_out") for port in self.graph.stores}
        for port, node in self.graph.stores.items():
            if node.name == port and node.args:
                self.listing.aliases[node] = self.names[port]

    def lines(self) -> Iterator[str]:
        graph = self.graph
        if graph.reduced is None:
            body = [*self.listing.statements(graph.nodes), *self.listing.closing_comments]
            return self._loop("kept", graph.nodes, graph.stores, body + self._stores(graph.stores))
        return self._loop("kept", graph.nodes, graph.stores, self._row(graph), of_rows=True)

    def _row(self, graph: Graph) -> Iterator[str]:
        plan = schedule(graph)
        # These get variables, so that no loop works them out again for each element.
        looped = {arg for step in (*plan.reducing, plan.storing) for node in step.body for arg in node.args}
        for step in plan.reducing:
            yield from self._before(step, looped)
            totals = {node: self.names.fresh(f"running_{node.op}") for node in step.reductions}
            yield from (f"{ACCUMULATORS[n.op]}<{self.types[n]}> {total};" for n, total in totals.items())
            body = list(self.listing.statements(step.body))
            for node, total in totals.items():
                body += [*self.listing.quote(node), f"{total}.Add({self.listing.value(node.args[0])});"]
            yield from self._loop("reduced", step.body, (), body)
            for node, total in totals.items():
                self.listing.aliases.setdefault(node, self.names.fresh(node.name or f"row_{node.op}"))
                yield from self.listing.define(node, f"{total}.Result()", kept=node in looped)
        yield from self._before(plan.storing, looped)
        along = [port for port, node in graph.stores.items() if graph.per_element(node)]
        if along:
            body = [*self.listing.statements(plan.storing.body), *self._stores(along)]
            yield from self._loop("reduced", plan.storing.body, along, body)
        yield from self.listing.closing_comments
        yield from self._stores(port for port in graph.stores if port not in along)

    def _before(self, step: Pass, kept: set[Node]) -> Iterator[str]:
        self.listing.new_block()
        yield from self.listing.statements(step.before, kept)
        self.listing.new_block()

    def _stores(self, ports: Iterable[str]) -> list[str]:
        return [f"{self.outputs[port]} = {self.listing.value(self.graph.stores[port])};" for port in ports]

    def _loop(
        self,
        extents: str,
        nodes: Iterable[Node],
        stores: Iterable[str],
        body: Iterable[str],
        of_rows: bool = False,
    ) -> Iterator[str]:
        ports = [
            (n, self.names[n.value], self.types[n], self.names[n.value])
            for n in nodes
            if n.op in ("load", "index")
        ]
        for port in stores:
            given = self.names[port] if extents == "kept" else self.outputs[port]
            ports.append(
                (self.graph.stores[port], given, f"{self.kernel.tensor_type(port)}&", self.outputs[port])
            )
        views, parameters = [], []
        for node, given, c_type, name in ports:
            is_row = of_rows and self.graph.per_element(node)
            views.append(f"Rows({given})" if is_row else given)
            parameters.append(f"{'auto' if is_row else c_type} {name}")
        yield f"ForEach({', '.join([extents, *views])})([&]({', '.join(parameters)}) {{"
        yield from body
        yield "});"
