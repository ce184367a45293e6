"""The bodies of an op's kernels. Dtypes whose bodies read the same share them."""

import ast
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from opreg.dtypes import kind_of
from opreg.emit import PYTHON_RESERVED, Names
from opreg.ir import Graph, Node
from opreg.lower import lower
from opreg.op import Op, Variant
from opreg.schedule import gates
from opreg.schedule.passes import schedule
from opreg_triton.spelling import OpenDtype, Speller, triton_dtype, without_implied_casts
from opreg_triton.target import TRITON

_KERNEL_NAMES = """
    tl tiles fn triton count span size length parts slots mail n1 n2 n3 first last tile part begin end start
    i0 i1 i2 i3 in2 in3 ROWS COLS AXIS INDEX PASSES
"""
# Triton binds a kernel's parameters in one scope with its launch options and its own variables.
_TRITON_NAMES = """
    backend compute_spec_key debug enable_reflect_ftz excess_kwargs force_simt_only grid instrumentation_mode
    mangle_type maxnreg multibuffer num_ctas num_stages num_warps options params specialization
    specialize_impl stream warmup
"""
_RESERVED = (PYTHON_RESERVED - {"input"}) | {*_KERNEL_NAMES.split(), *_TRITON_NAMES.split()}
_AT = "i0, i1, i2, i3"
_INDENT = "    "
_ROOM_FOR_ARGUMENTS = 88


@dataclass
class Kernels:
    """`tiled` visits each tile once. `streamed` loops over long rows, and is empty if nothing is reduced."""

    ports: dict[str, str]  # the parameters for each
    partials: list[str]  # likewise, for each reduction
    scalars: dict[str, str]
    types: dict[str, str]
    prologue: list[str]
    tiled: list[str]
    streamed: list[str]
    reductions: list[tuple[int, str]]
    reads: int
    variants: list[Variant] = field(default_factory=list, compare=False)
    # For each dtype that the text leaves open, what may stand there for all of the variants.
    fillings: list[list[str]] = field(default_factory=list, compare=False)

    @property
    def family(self) -> str:
        """A word for the dtypes."""
        dtypes = {variant.dtype for variant in self.variants}
        kinds = {kind_of(dtype) for dtype in dtypes}
        return (
            min(dtypes)
            if len(dtypes) == 1
            else min(kinds)
            if len(kinds) == 1
            else "mixed"
            if "bool" in kinds
            else "number"
        )


def kernels_of(op: Op, variants: Sequence[Variant]) -> list[Kernels]:
    groups: list[Kernels] = []
    for variant in variants:
        own = _Writer(op, variant).kernels()
        for group in (group for group in groups if group == own):
            common = [[f for f in a if f in b] for a, b in zip(group.fillings, own.fillings, strict=True)]
            if all(common):
                group.variants.append(variant)
                group.fillings = common
                break
        else:
            groups.append(own)
    return [_filled(group) for group in groups]


def _filled(group: Kernels) -> Kernels:
    chosen = [options[0] for options in group.fillings]
    group.types = {variable: name for variable, name in group.types.items() if variable in chosen}
    spelt = [group.types.get(dtype) or triton_dtype(dtype) for dtype in chosen]
    for lines in (group.prologue, group.tiled, group.streamed):
        lines[:] = [line if line.lstrip().startswith("#") else line.format(*spelt) for line in lines]
    group.reductions = [(number, dtype.format(*chosen)) for number, dtype in group.reductions]
    return group


class _Writer:
    def __init__(self, op: Op, variant: Variant) -> None:
        self.op, self.variant = op, variant
        stored_as = {port: variant.tensors[op.port_tensors[port]] for port in variant.graph.stores}
        self.graph: Graph = without_implied_casts(lower(variant.graph, TRITON).graph, stored_as)
        self.schedule = schedule(self.graph)
        self.reductions = [node for each in self.schedule.reducing for node in each.reductions]
        self.reads = len(self.schedule.reducing) + bool(self.reductions and self.schedule.storing.body)
        self.gates = {} if self.reductions else gates(self.graph)
        self.names = Names(_RESERVED)
        self.speller = Speller(self.graph, self.names)
        self.formula = [ast.unparse(statement) for statement in ast.parse(op.spec.semantics or "").body]
        self.commented = ""

        for node in self.graph.nodes:  # the spec's names come first, so that they stay as they are
            if node.name and node.op != "const":
                self.speller.name(node)
        read = [node.value for kind in ("load", "index") for node in self.graph.leaves(kind)]
        self.ports = {port: self._parameters(port) for port in (*read, *self.graph.stores)}
        self.partials = {node: self._parameters(f"part{k}") for k, node in enumerate(self.reductions)}

    def kernels(self) -> Kernels:
        scalars = {node.value: self.speller.name(node) for node in self.graph.leaves("scalar")}
        kernels = Kernels(
            ports=self.ports,
            partials=list(self.partials.values()),
            scalars=scalars,
            types={variable: self.names.fresh(variable) for variable in self.variant.dtypes},
            prologue=list(self._prologue()),
            tiled=list(self._tiled()),
            streamed=list(self._streamed()) if self.reductions else [],
            reductions=[
                (number, self.speller.dtype(node.dtype))
                for number, each in enumerate(self.schedule.reducing)
                for node in each.reductions
            ],
            reads=self.reads,
            variants=[self.variant],
        )
        kernels.fillings = [self._fillings(open_dtype) for open_dtype in self.speller.open_dtypes]
        return kernels

    def _fillings(self, wanted: OpenDtype) -> list[str]:
        return [wanted.dtype, *(name for name, dtype in self.variant.dtypes.items() if wanted.admits(dtype))]

    def _parameters(self, port: str) -> str:
        return ", ".join(self.names.fresh(f"{port}_{suffix}") for suffix in ("ptr", "s0", "s1", "s2", "s3"))

    def _prologue(self) -> Iterator[str]:
        """Triton types an argument by its value, so one that is not a plain float or int needs converting."""
        declared = {attribute.name: attribute.type for attribute in self.op.signature.attrs}
        for node in self.graph.leaves("scalar"):
            if declared.get(node.value, "int") not in ("int", "float"):
                name = self.speller.name(node)
                yield f"{name} = tiles.widen({name}, {self.speller.dtype(node.dtype)})"

    def _tiled(self) -> Iterator[str]:
        only_reads = bool(self.reductions) and not self.schedule.storing.body
        regions = self.graph.needed_for(gate.condition for gate in self.gates.values())
        yield from self._statements(regions, ())
        rest = [node for node in self.graph.nodes if node not in regions]
        yield from self._statements(rest, self.graph.stores.values(), evicts=only_reads)
        if not self.commented:  # the loads and stores do it all
            yield from (f"# {line}" for line in self.formula)
        yield from self._stores(list(self.graph.stores))

    def _streamed(self) -> Iterator[str]:
        self.commented = ""
        for number, each in enumerate(self.schedule.reducing):
            yield from self._statements(each.before, ())
            lanes = {
                node: self.names.of(("lanes", node), f"{self.speller.name(node)}_lanes")
                for node in each.reductions
            }
            for node in each.reductions:
                yield from self._comment(node)
                dtype = self.speller.dtype(node.dtype)
                yield f'{lanes[node]} = tiles.start("{node.op}", {dtype}, ROWS, COLS, AXIS)'
            body = list(
                self._statements(each.body, [n.args[0] for n in each.reductions], number == self.reads - 1)
            )
            for node in each.reductions:
                body += self._comment(node)
                value = self.speller.text(node.args[0])
                body.append(f'{lanes[node]} = tiles.fold("{node.op}", {lanes[node]}, {value}, in3)')
            yield f"if PASSES & {2**number}:"
            yield from _indented(_row_loop(body))
            for node in each.reductions:
                yield from _call(
                    f"{self.speller.name(node)} = tiles.finish",
                    f'"{node.op}", {lanes[node]}, AXIS, PASSES & {2**number}',
                    self.partials[node],
                    "i0, i1, i2, in2, part, slots",
                )
            yield ""

        storing, stores = self.schedule.storing, self.graph.stores
        per_element = [port for port, node in stores.items() if self.graph.per_element(node)]
        last = list(self._statements(storing.before, stores.values()))
        if per_element:
            last += _row_loop(
                [*self._statements(storing.body, stores.values(), evicts=True), *self._stores(per_element)]
            )
        last += self._stores([port for port in stores if port not in per_element])
        yield f"if PASSES & {2 ** len(self.schedule.reducing)}:"
        yield from _indented(last)

    def _statements(
        self, nodes: Sequence[Node], then: Collection[Node], evicts: bool = False
    ) -> Iterator[str]:
        """With `evicts`, the cache is told that what is loaded will not be needed again."""
        for node, statement in self.speller.assignments(nodes, then):
            yield from self._comment(node)
            if statement:
                yield statement
                continue
            name, at = self.speller.name(node), _AT if self._sees_columns(node) else "i0, i1, i2, 0"
            if node.op == "index":
                yield from _call(f"{name} = tiles.index", self.ports[node.value], at)
            elif node.op == "load":
                masks = "in2, in3" if self._sees_columns(node) else "in2, in2"
                rest = f"{at}, {masks}, {self.speller.dtype(node.dtype)}" + ", EVICT=True" * evicts
                if gate := self.gates.get(node):
                    rest += f", region={'~' * (not gate.when)}{self.speller.name(gate.condition)}"
                yield from _call(f"{name} = tiles.load", self.ports[node.value], rest)
            elif node.reduces:
                value, dtype = self.speller.text(node.args[0]), self.speller.dtype(node.dtype)
                yield f'{name} = tiles.reduce("{node.op}", {value}, in3, {dtype}, AXIS)'
                if self.reads > 1:
                    number = self.reductions.index(node)
                    yield f'{name} = tiles.share("{node.op}", {name}, mail, parts, {number})'

    def _stores(self, ports: Sequence[str]) -> Iterator[str]:
        for port in ports:
            node = self.graph.stores[port]
            parameters, value = self.ports[port], self.speller.text(node)
            if self._sees_columns(node):
                yield from _call("tiles.store", parameters, f"{_AT}, in2 & in3, {value}")
            else:
                by_row = parameters.rpartition(", ")[0] + ", None"
                yield from _call("tiles.store", by_row, f"i0, i1, i2, 0, in2, {value}")

    def _sees_columns(self, node: Node) -> bool:
        return not self.reductions or self.graph.per_element(node)

    def _comment(self, node: Node) -> Iterator[str]:
        """The formula's line, after those above it that need no code of their own."""
        if node.line in self.formula and node.line != self.commented:
            with_code = {other.line for other in self.graph.nodes}
            last = first = self.formula.index(node.line)
            while first and self.formula[first - 1] not in with_code:
                first -= 1
            self.commented = node.line
            yield from (f"# {line}" for line in self.formula[first : last + 1])


def _call(function: str, *groups: str) -> list[str]:
    """A long call gets a line for each group, where ruff would give each argument one."""
    arguments = ", ".join(groups)
    if len(arguments) <= _ROOM_FOR_ARGUMENTS or max(map(len, groups)) > _ROOM_FOR_ARGUMENTS:
        return [f"{function}({arguments})"]
    return [f"{function}(", *_indented([f"{group}," for group in groups]), ")  # fmt: skip"]


def _row_loop(body: Sequence[str]) -> list[str]:
    return [
        "for start in range(begin, end, COLS):",
        *_indented(["i3, in3 = tiles.columns(start, n3, COLS, AXIS)", *body]),
    ]


def _indented(lines: Sequence[str]) -> list[str]:
    return [_INDENT + line for line in lines]
