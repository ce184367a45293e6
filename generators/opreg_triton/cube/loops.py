"""The loops of a kernel that multiplies matrices: over its tiles, and along the row as far as Skip allows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from opreg.emit.forms import Binding, Text
from opreg.emit.infix import indented
from opreg.ir import Node
from opreg.runtime.dispatch.signature import axes_name
from opreg.schedule import Gate, Let, Limit, Loop, Statement, flattened
from opreg_triton.cube.axes import as_product
from opreg_triton.cube.branches import Branch, branches
from opreg_triton.cube.reductions import ReductionWalker
from opreg_triton.support._cube_axes import HAS_TERMS, SHARES
from opreg_triton.walker import Kernel, quoting_once


class _Stretch(NamedTuple):
    """The part of the depth that a tile's loop covers."""

    lines: list[str]  # that work it out
    begin: str
    end: str
    has_run: list[str]  # the test of whether it takes a trip, unless it is the whole axis
    is_edge: str  # the test of whether a trip needs its masks, if some may do without
    decided: Sequence[Gate]  # those that are open in the others


class CubeWalker(ReductionWalker):
    _branches: Mapping[Node, Branch] = MappingProxyType({})  # in the loop that is being written

    def written(self, name: str, summary: str) -> Kernel:
        """Of the parameters on offer, it takes those that its body names."""
        finding = [line for axis in self.axes.nested for line in self._finding(axis, "")]
        body = quoting_once([*finding, *self.walk()])
        body = _without_unused(body, map(self.in_range, self.axes.tiled))
        body = _without_unused(body, map(self.index_of, self.axes.all))
        words = _words(body)
        parameters = [word for word in (*self.addresses, *self.scalars, *self.sizes) if word in words]
        integers = [word for word, node in self.scalars.items() if node.dtype != "float32"]
        unspecialised = [word for word in parameters if word in (*integers, "n_tiles", "n_shares")]
        parameters += [f"{word}: tl.constexpr" for word in self.constants if word in words]
        return Kernel(
            name, summary, parameters, unspecialised, _merging_edges(body, f"if {self.local('is_edge')}:")
        )

    def grid(self) -> list[str]:
        axes, tile, matrix = self.axes, self.local("tile"), self.local("matrix")
        limits = [limit for loop in self.stage.body if isinstance(loop, Loop) for limit in loop.skip.limits]
        position = f"tl.cast({tile}, INDEX)"
        lines = []
        if any(
            limit.is_upper and any(axes.rows in node.along for _, node in limit.terms) for limit in limits
        ):
            lines.append("# Later rows have more to do, so they start first.")
            position = f"n_tiles - 1 - {position}"
        sides = (axes.rows, axes.columns)
        extents = [axes.extent(axis) if axis else "1" for axis in sides]
        blocks = [axes.block(axis) if axis else "1" for axis in sides]
        firsts = [self._first(axis) if axis else "_" for axis in sides]
        batch = [*axes.batch, SHARES] if self.stage.shared else list(axes.batch)
        found = ", ".join([matrix if batch else "_", *firsts])
        lines.append(f"{found} = {self.cube}find_tile({', '.join([position, *extents, *blocks])})")
        for axis in reversed(batch):
            remainder = f" % {axes.extent(axis)}" if axis != batch[0] else ""
            lines.append(f"{self.index_of(axis)} = {matrix}{remainder}")
            matrix += f" // {axes.extent(axis)}"
        for axis in filter(None, sides):
            lines += self._finding(axis, f"{self._first(axis)} + ")
        return [
            f"for {tile} in range({self.own_tiles()}):",
            *indented([*lines, *self.block(self.stage.body)]),
        ]

    def own_tiles(self) -> str:
        return "tl.program_id(0), cube.past_own(n_tiles), cube.tile_step()"

    def loop(self, loop: Loop) -> list[str]:
        if self.kernel_axes(loop.group.axes) == [SHARES]:
            return self._one_by_one(SHARES, "0", "n_shares", self.block(loop.body))
        inner = _varying(loop.body, self.axes.depth)
        around = [each for each in loop.body if isinstance(each, Let) and each.node not in inner]
        within = [each for each in loop.body if each not in around]
        products = [node for node in loop.reductions if node.op == "dot" and as_product(self.axes, node)]
        only_if = [gate for gate in loop.skip.only_where if gate.condition not in inner]
        stretch = self._stretch(loop)
        lines = self.block(around)
        if only_if:
            lines += self._only_if(only_if, stretch, within, products)
            return stretch.lines + self._along_outer(loop, lines)[0]
        lines, has_run = self._along_outer(loop, lines + self._along_depth(stretch, within, products))
        return stretch.lines + lines + self._cleared(products, [*stretch.has_run, *has_run])

    def _along_outer(self, loop: Loop, body: list[str]) -> tuple[list[str], list[str]]:
        """The loops around that along the depth. If one may be cut short, also the test of whether it ran."""
        axes, has_run = self.axes, list[str]()
        for axis in reversed(axes.outer):
            first, last, lines = "0", axes.extent(axis), list[str]()
            counting = f"index_{axes_name([*axes.outer, axes.depth])}"
            limits = [limit for limit in loop.skip.inner_limits if limit.index.value == counting]
            if limits and len(axes.outer) == 1:
                each = f"tl.maximum({axes.extent(axes.depth)}, 1)"
                lines, begin, end = self._limits(limits, f"{last} * {axes.extent(axes.depth)}", "flat_")
                first, last = f"{begin} // {each}" if begin != "0" else "0", f"tl.cdiv({end}, {each})"
            bounds = f"{self.local('first')}, {self.local('last')}"
            if self.stage.shared and axis == axes.shared:
                lines.append(f"{bounds} = {self._share(first, last, '1')}")
                first, last = self.local("first"), self.local("last")
            if lines:
                has_run.append(f"{last} > {first}")
            body = [*lines, *self._one_by_one(axis, first, last, body)]
        return body, has_run

    def _one_by_one(self, axis: str, first: str, last: str, body: Sequence[str]) -> list[str]:
        trip = self.local(f"{self.axes.label(axis)}_trip")
        count, start = (last, "") if first == "0" else (f"{last} - {first}", f"{first} + ")
        finding = f"{self.index_of(axis)} = {start}tl.cast({trip}, INDEX)"
        return [f"for {trip} in range({count}):", *indented([finding, *body])]

    def _only_if(
        self,
        gates: Sequence[Gate],
        stretch: _Stretch,
        statements: Sequence[Statement],
        products: Sequence[Node],
    ) -> list[str]:
        """Ascend's compilers cannot take the cube's accumulator through an `if`, so each has one inside."""
        self.parts = {node: self.names.of(("part", node), f"{self.name(node)}_part") for node in products}
        lines = [f"{part} = {self.filled(node)}" for node, part in self.parts.items()]
        lines += self._along_depth(stretch, statements, products) + self._cleared(products, stretch.has_run)
        lines += [f"{self.name(node)} += {part}" for node, part in self.parts.items()]
        self.parts = {}
        return [f"if {self._anywhere(gates)}:", *indented(lines)]

    def _cleared(self, products: Sequence[Node], tests: Sequence[str]) -> list[str]:
        if self.axes.outer or not tests:
            tests = [*tests, HAS_TERMS]
        has_run = " & ".join(f"({test})" if " " in test and len(tests) > 1 else test for test in tests)
        return [
            f"{name} = {self.cube}zero_unless({has_run}, {name})" for name in map(self.accumulator, products)
        ]

    def compute(self, node: Node) -> list[str]:
        if node not in self._branches:
            return super().compute(node)
        usual, is_at_edges, statements = self._branches[node]
        name = self.name(node)
        lines = [f"{name} = {self.value(node.args[usual])}"]
        guarded = self.block(statements)
        operands = self.operands(node)
        if is_at_edges:
            operands[usual] = Text(name)
            return lines + self.at_edges(
                [*guarded, f"{name} = {self.form(node).spell(node, operands, '').code}"]
            )
        test = self._is_open(Gate(node.args[0], usual == 2))
        return [*lines, f"if {test}:", *indented([*guarded, f"{name} = {operands[3 - usual].code}"])]

    def _stretch(self, loop: Loop) -> _Stretch:
        axes = self.axes
        extent, block = axes.extent(axes.depth), axes.block(axes.depth)
        every = [*loop.skip.limits, *loop.skip.inner_limits]
        limits = [limit for limit in every if self.kernel_axes(limit.index.along) == [axes.depth]]
        decided = loop.skip.decided if limits == every else ()
        lines, begin, end = self._limits(limits, extent, "")
        if begin != "0":
            lines.append(f"{begin} -= {begin} % {block}")
        if self.stage.shared and axes.shared == axes.depth:
            sharing = self._share(begin, end, block)
            begin, end = self.local("begin"), self.local("end")
            lines.append(f"{begin}, {end} = {sharing}")
        is_edge = ""
        if decided or any(isinstance(each, Let) and each.node.op == "amax" for each in loop.body):
            more, whole_begin, whole_end = self._limits(limits if decided else (), extent, "whole_")
            lines += more
            is_edge = f"{self._first(axes.depth)} + {block} > {whole_end}"
            if whole_begin != "0":
                is_edge = f"({self._first(axes.depth)} < {whole_begin}) | ({is_edge})"
        has_run = [] if (begin, end) == ("0", extent) else [f"{end} > {begin}"]
        return _Stretch(lines, begin, end, has_run, is_edge, decided)

    def _along_depth(
        self, stretch: _Stretch, statements: Sequence[Statement], products: Sequence[Node]
    ) -> list[str]:
        start, block = self._first(self.axes.depth), self.axes.block(self.axes.depth)
        head, finding = f"for {start} in range({stretch.begin}, {stretch.end}, {block}):", []
        if (
            products and stretch.begin != "0"
        ):  # CANN 8.5's compiler crashes on a product that starts elsewhere
            head = f"for {self.local('offset')} in range(0, {stretch.end} - {stretch.begin}, {block}):"
            finding = [f"{start} = {stretch.begin} + {self.local('offset')}"]
        finding += self._finding(self.axes.depth, f"{start} + ")
        if stretch.is_edge:
            self.is_edge = self.local("is_edge")
            finding.append(f"{self.is_edge} = {stretch.is_edge}")
        self._branches = branches(self.stage.graph, self.axes, statements, stretch.decided)
        moved = [statement for branch in self._branches.values() for statement in branch.statements]
        body = self.block([statement for statement in statements if statement not in moved])
        self.is_edge, self.padded_scores, self._branches = "", frozenset(), {}
        return [head, *indented([*finding, *body])]

    def _limits(self, limits: Sequence[Limit], extent: str, kind: str) -> tuple[list[str], str, str]:
        """Where some row of the tile is not masked, or if `kind` is "whole_", where none is."""
        is_whole = kind == "whole_"
        lines, names = [], []
        for is_upper, free, word in ((False, "0", "begin"), (True, extent, "end")):
            name, tighter = (
                self.local(kind + word),
                "minimum" if is_upper else "maximum",
            )
            own = [limit for limit in limits if limit.is_upper == is_upper]
            for limit in own:
                value = self._limit(limit, is_highest=is_upper != is_whole)
                value = f"{self.cube}within({value}, {extent}).to(INDEX)"
                if limit.unless:
                    value = f"tl.where({' | '.join(map(self._is_open, limit.unless))}, {free}, {value})"
                lines.append(
                    f"{name} = {value}" if limit is own[0] else f"{name} = tl.{tighter}({name}, {value})"
                )
            names.append(name if own else free)
        return lines, names[0], names[1]

    def _limit(self, limit: Limit, is_highest: bool) -> str:
        """The highest or the lowest value that it has in this tile."""
        text, offset = "", limit.offset
        for sign, node in sorted(limit.terms, key=lambda term: -term[0]):
            wants_highest, shape = is_highest == (sign > 0), self.shape_of(node)
            if node.op == "index" and len(self.kernel_axes(node.along)) == len(shape) == 1:
                term = f"{self._first(shape[0])}.to(tl.int64)"
                if wants_highest:
                    term += f" {'+' if sign > 0 else '-'} {self.axes.block(shape[0])}"
                    offset -= sign
            elif shape or node.dtype != "int32" or node.variable:
                term = f"{self.cube}{'greatest' if wants_highest else 'least'}({self.value(node)})"
            else:
                term = self.value(node, Binding.ATOM) + ("" if text else ".to(tl.int64)")
            text += f" {'+' if sign > 0 else '-'} {term}"
        if offset or not text:
            text += f" {'+' if offset >= 0 else '-'} {abs(offset)}"
        return text.removeprefix(" + ").strip()

    def _anywhere(self, gates: Sequence[Gate]) -> str:
        return " & ".join(f"{self.functions}anywhere({self._is_open(gate)})" for gate in gates)

    def _is_open(self, gate: Gate) -> str:
        return ("" if gate.when else "~") + self.value(
            gate.condition, Binding.PREFIX if gate.when else Binding.ATOM
        )

    def _share(self, begin: str, end: str, step: str) -> str:
        return f"{self.cube}share_of({self.index_of(SHARES)}, n_shares, {begin}, {end}, {step})"

    def _first(self, axis: str) -> str:
        return self.local(f"first_{self.axes.label(axis)}")

    def _finding(self, axis: str, start: str) -> list[str]:
        index, wide = self.index_of(axis), "" if axis in (self.axes.rows, self.axes.columns) else ".to(INDEX)"
        return [
            f"{index} = {start}tl.arange(0, {self.axes.block(axis)}){wide}",
            f"{self.in_range(axis)} = {index} < {self.axes.extent(axis)}",
        ]


def _varying(statements: Sequence[Statement], axis: str) -> set[Node]:
    """The values that differ from one trip along an axis to the next."""
    found: set[Node] = set()
    for each in flattened(statements):
        if isinstance(each, Let):
            node = each.node
            if axis in node.along | node.over or any(
                arg in found or arg.op == "carried" for arg in node.args
            ):
                found.add(node)
    return found


def _words(lines: Iterable[str]) -> list[str]:
    code = [line for line in lines if not line.lstrip().startswith("#")]
    return re.findall(r"(?<![\w.])\w+", "\n".join(code))


def _without_unused(lines: Sequence[str], names: Iterable[str]) -> list[str]:
    words = _words(lines)
    assigned = [line.partition(" = ")[0].strip() for line in lines]
    unused = {name for name in names if words.count(name) == assigned.count(name)}
    return [line for line, name in zip(lines, assigned, strict=True) if name not in unused]


def _merging_edges(lines: Sequence[str], head: str) -> list[str]:
    """Two masks in a row go under one `if`."""
    merged: list[str] = []
    is_open, indent = False, ""
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if is_open and line.lstrip().startswith("#") and following.strip() == head:
            merged.append(f"    {line}")
            continue
        if line.strip() == head and is_open:
            continue
        if line.strip() == head:
            is_open, indent = True, line.removesuffix(head) + " "
        elif not line.startswith(indent):
            is_open = False
        merged.append(line)
    return merged
