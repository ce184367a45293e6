"""The loops of a kernel that multiplies matrices: over its tiles, and along the row as far as Skip allows."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from opreg.emit.forms import Text
from opreg.emit.infix import indented
from opreg.ir import Node
from opreg.runtime.dispatch.signature import axes_name
from opreg.schedule import Gate, Loop, Statement, flattened, lets_in
from opreg_triton.cube.axes import as_product
from opreg_triton.cube.branches import Branch, branches
from opreg_triton.cube.limits import LimitWalker, Stretch
from opreg_triton.lines import quoting_once, with_ifs_merged, without_unused, words_in
from opreg_triton.support._axes import ON_950
from opreg_triton.support._cube_axes import HAS_TERMS, SHARES
from opreg_triton.walker import Kernel

_LOOP_FOR_IF = "# The 950's compiler carries a sum through a loop of one trip or none, but not an `if`."


class CubeWalker(LimitWalker):
    _branches: Mapping[Node, Branch] = MappingProxyType({})  # in the loop that is being written
    to_index = ".to(INDEX)"
    on_950: bool | None = None  # None if the kernel is for every chip, and each call says

    def written(self, name: str, summary: str) -> Kernel:
        finding = [line for axis in self.axes.nested for line in self._finding(axis, "")]
        body = quoting_once([*finding, *self.walk()])
        body = without_unused(body, map(self.in_range, self.axes.tiled))
        body = without_unused(body, map(self.index_of, self.axes.all))
        body = with_ifs_merged(body, f"if {self.local('is_edge')}:")
        known = {name: value for name, value in self.known_constants().items() if name in words_in(body)}
        body = [*(f"{name}: tl.constexpr = {value}" for name, value in known.items()), *body]
        constants = [word for word in self.constants if word not in known]
        offered = [*self.addresses, *self.scalars, *self.sizes]
        return self.with_parameters(name, summary, body, offered, constants)

    def known_constants(self) -> dict[str, str]:
        """Those that the kernel works out from its other parameters."""
        return {}

    @property
    def sides(self) -> tuple[str | None, str | None]:
        """The axes that are cut into the tiles of the grid."""
        return self.axes.rows, self.axes.columns

    def grid(self) -> list[str]:
        axes, tile, matrix = self.axes, self.local("tile"), self.matrix
        limits = [limit for loop in self.stage.loops for limit in loop.skip.limits]
        position = self.as_index(tile)
        lines = []
        if any(axes.rows in node.along for limit in limits if limit.is_upper for _, node in limit.terms):
            lines.append("# Later rows have more to do, so they start first.")
            position = f"n_tiles - 1 - {position}"
        sides = self.sides
        extents = [axes.extent(axis) if axis else "1" for axis in sides]
        blocks = [axes.block(axis) if axis else "1" for axis in sides]
        firsts = [self.first(axis) if axis else "_" for axis in sides]
        found = ", ".join([matrix if axes.batch or self.stage.shared else "_", *firsts])
        lines.append(f"{found} = {self.cube}find_tile({', '.join([position, *extents, *blocks])})")
        if self.stage.shared:
            lines.append(f"{matrix}, {self.index_of(SHARES)} = {matrix} // n_shares, {matrix} % n_shares")
        for axis in reversed(axes.batch):
            remainder = f" % {axes.extent(axis)}" if axis != axes.batch[0] else ""
            if self.index_of(axis) != matrix:
                lines.append(f"{self.index_of(axis)} = {matrix}{remainder}")
            matrix += f" // {axes.extent(axis)}"
        for axis in filter(None, sides):
            lines += self._finding(axis, f"{self.first(axis)} + ")
        return [
            f"for {tile} in range({self.own_tiles()}):",
            *indented([*lines, *self.block(self.stage.body)]),
        ]

    def as_index(self, counter: str) -> str:
        return f"tl.cast({counter}, INDEX)"

    def own_tiles(self) -> str:
        return "tl.program_id(0), cube.past_own(n_tiles), cube.tile_step()"

    def loop(self, loop: Loop) -> list[str]:
        if self.kernel_axes(loop.group.axes) == [SHARES]:
            return self._one_by_one(self.local("each_share"), "0", "n_shares", self.block(loop.body))
        inner = _varying(loop.body, self.axes.depth)
        around = [let for let in lets_in(loop.body) if let.node not in inner]
        within = [each for each in loop.body if each not in around]
        products = [node for node in loop.reductions if node.op == "dot" and as_product(self.axes, node)]
        only_if = [gate for gate in loop.skip.only_where if gate.condition not in inner]
        stretch = self.stretch(loop)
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
                lines, begin, end = self.bounds(limits, f"{last} * {axes.extent(axes.depth)}", "flat_")
                first, last = f"{begin} // {each}" if begin != "0" else "0", f"tl.cdiv({end}, {each})"
            bounds = f"{self.local('first')}, {self.local('last')}"
            if self.stage.shared and axis == axes.shared:
                lines.append(f"{bounds} = {self.share(first, last, '1')}")
                first, last = self.local("first"), self.local("last")
            if lines:
                has_run.append(f"{last} > {first}")
            last = self._tied(last, axes.outer[: axes.outer.index(axis)])
            body = [*lines, *self._one_by_one(self.index_of(axis), first, last, body)]
        return body, has_run

    def _tied(self, end: str, around: Sequence[str]) -> str:
        """A loop's end, within loops along these axes. Only attention's results are of no use to the cube."""
        if not around or not self.axes.nested:
            return end
        return self.calling("tied", end, self.index_of(around[-1])).code

    def _one_by_one(self, index: str, first: str, last: str, body: Sequence[str]) -> list[str]:
        trip = self.local(f"{index}_trip")
        count, start = (last, "") if first == "0" else (f"{last} - {first}", f"{first} + ")
        # Even `g = g_trip` is needed: the interpreter makes a tensor only of what is assigned.
        finding = f"{index} = {start}{self.as_index(trip)}"
        return [f"for {trip} in range({count}):", *indented([finding, *body])]

    def _only_if(
        self,
        gates: Sequence[Gate],
        stretch: Stretch,
        statements: Sequence[Statement],
        products: Sequence[Node],
    ) -> list[str]:
        """Ascend's compilers cannot take the cube's accumulator through an `if`, so each has one inside."""
        self.parts = {node: self.names.of(("part", node), f"{self.name(node)}_part") for node in products}
        lines = [f"{part} = {self.filled(node)}" for node, part in self.parts.items()]
        lines += self._along_depth(stretch, statements, products) + self._cleared(products, stretch.has_run)
        for node, part in self.parts.items():  # the compiler drops an addition to zeros
            fetched = self.calling("fetched", part).code if node.dtype == "float32" else part
            lines.append(f"{self.name(node)} += {fetched}")
        self.parts = {}
        return self._adding_if(" & ".join(map(self.is_open_anywhere, gates)), lines)

    def _adding_if(self, test: str, lines: Sequence[str]) -> list[str]:
        if self.on_950 is False:
            return [f"if {test}:", *indented(lines)]
        is_needed = self.local("is_needed")
        trips = f"{is_needed}.to(tl.int32)"
        if self.on_950 is None:
            trips += f" if {ON_950} else 1"
            lines = [f"if {is_needed} | {ON_950}:", *indented(lines)]
        return [f"{is_needed} = {test}", _LOOP_FOR_IF, f"for _ in range({trips}):", *indented(lines)]

    def _cleared(self, products: Sequence[Node], tests: Sequence[str]) -> list[str]:
        if self.axes.outer or not tests:
            tests = [*tests, self.has_terms]
        has_run = " & ".join(f"({test})" if " " in test and len(tests) > 1 else test for test in tests)
        lines = []
        for node in products:
            name = value = self.accumulator(node)
            if node.dtype == "int32" and has_run != HAS_TERMS:  # it is then scaled by 0 or 1
                value = self.calling("fetched", name).code
            lines.append(f"{name} = {self.cube}zero_unless({has_run}, {value})")
        return lines

    def compute(self, node: Node) -> list[str]:
        if node not in self._branches:
            return super().compute(node)
        usual, is_at_edges, lets = self._branches[node]
        name = self.name(node)
        lines = [f"{name} = {self.value(node.args[usual])}"]
        guarded = self.block(lets)
        operands = self.operands(node)
        if is_at_edges:
            operands[usual] = Text(name)
            return lines + self.at_edges(
                [*guarded, f"{name} = {self.form(node).spell(node, operands, '').code}"]
            )
        test = self.is_open(Gate(node.args[0], usual == 2))
        return [*lines, f"if {test}:", *indented([*guarded, f"{name} = {operands[3 - usual].code}"])]

    def _along_depth(
        self, stretch: Stretch, statements: Sequence[Statement], products: Sequence[Node]
    ) -> list[str]:
        start, block = self.first(self.axes.depth), self.axes.block(self.axes.depth)
        end = self._tied(stretch.end, self.axes.outer)
        head, finding = f"for {start} in range({stretch.begin}, {end}, {block}):", []
        if products and stretch.begin != "0":
            # CANN 8.5's compiler crashes on a product in a loop that does not start at 0.
            head = f"for {self.local('offset')} in range(0, {end} - {stretch.begin}, {block}):"
            finding = [f"{start} = {stretch.begin} + {self.local('offset')}"]
        finding += self._finding(self.axes.depth, f"{start} + ")
        if stretch.is_edge:
            self.is_edge = self.local("is_edge")
            finding.append(f"{self.is_edge} = {stretch.is_edge}")
        self._branches = branches(self.stage.graph, self.axes, statements, stretch.decided)
        moved = [let for branch in self._branches.values() for let in branch.lets]
        body = self.block([statement for statement in statements if statement not in moved])
        self.is_edge, self.padded_scores, self._branches = "", frozenset(), {}
        return [head, *indented([*finding, *body])]

    def _finding(self, axis: str, start: str) -> list[str]:
        index = self.index_of(axis)
        is_wide = axis in (self.axes.rows, self.axes.columns)  # already, since their start is an INDEX
        return [
            f"{index} = {start}tl.arange(0, {self.axes.block(axis)}){'' if is_wide else self.to_index}",
            f"{self.in_range(axis)} = {index} < {self.axes.extent(axis)}",
        ]


def _varying(statements: Sequence[Statement], axis: str) -> set[Node]:
    """The values that differ from one trip along an axis to the next."""
    found: set[Node] = set()
    for let in lets_in(flattened(statements)):
        reads_varying = any(arg in found or arg.op == "carried" for arg in let.node.args)
        if reads_varying or axis in let.node.along | let.node.over:
            found.add(let.node)
    return found
