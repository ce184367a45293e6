"""An exported kernel: the same walk as a generated one, over tensors whose layout is known."""

import re
from collections.abc import Iterable, Sequence

from opreg.emit.families import Family
from opreg.emit.forms import Binding, Form
from opreg.emit.infix import indented
from opreg.ir import Node
from opreg.op import Op
from opreg.schedule import Let, Loop, Stage, Store
from opreg_triton.export.brevity import TRIPS
from opreg_triton.export.casts import CastWalker
from opreg_triton.export.extremes import ExtremeWalker
from opreg_triton.export.helpers import Helpers
from opreg_triton.export.layout import Layout
from opreg_triton.export.pairs import PairWalker
from opreg_triton.export.scalars import ScalarWalker
from opreg_triton.guards import find_guard
from opreg_triton.lines import conjunction
from opreg_triton.target import CARRIERS
from opreg_triton.vector_walker import Access
from opreg_triton.walker import Kernel

_BY_FLAG = Form("{1} if {0} else {2}", Binding.CHOICE, (Binding.ATOM, Binding.COMPARISON, Binding.COMPARISON))


class ExportWalker(ScalarWalker, ExtremeWalker, CastWalker, PairWalker):
    functions = tiles = "_"

    def __init__(
        self,
        op: Op,
        family: Family,
        stage: Stage,
        layout: Layout,
        helpers: Helpers,
        takes_trips: bool = False,
    ) -> None:
        self.takes_trips = takes_trips
        self.layout, self.helpers, self.axes = layout, helpers, layout.axes
        self.reduces = op.signature.reduced is not None
        self.row_length = self.axes[-1].extent if self.reduces else ""
        self.operand = {port: o for o in (*op.signature.inputs, *op.signature.outputs) for port in o.ports}
        self.addresses: list[str] = []
        for operand in dict.fromkeys(self.operand.values()):
            strides = layout.strides(operand)
            self.addresses += [f"{operand.name}_ptr", *(strides[k] for k in layout.strided(operand))]
        self.extents = [axis.extent for axis in self.axes]
        self.constants = ["BLOCK_M", "BLOCK_N", *(f"DTYPE_{name}" for name in family.variants[0].dtypes)]
        reserved = [*self.addresses, *self.extents, *self.constants, "libdevice", TRIPS]
        super().__init__(op, family, stage, reserved)
        self.indices = [self.local(axis.label) for axis in self.axes]
        self.along_row = self.indices[-1], self.extents[-1]
        # Offsets are 64-bit. An index that the formula reads stays 32-bit, which Ascend vectorises.
        self.is_wide = self.reduces or not stage.graph.leaves("index")

    def written(self, name: str, summary: str) -> Kernel:
        flags = [word for word, node in self.scalars.items() if self._is_flag(node)]
        numbers = [word for word in self.scalars if word not in flags]
        kernel = self.kernel(
            name, summary, [*self.addresses, *numbers, *self.extents], flags + self.constants
        )
        return kernel._replace(body=_without_quoted_choices(kernel.body))

    def load(self, let: Let) -> list[str]:
        return [] if self._is_flag(let.node) else super().load(let)

    def form(self, node: Node) -> Form:
        return _BY_FLAG if node.op == "where" and self._is_flag(node.args[0]) else super().form(node)

    def _is_flag(self, node: Node) -> bool:
        """A bool that only chooses between values of one shape is a constant, so the other is never made."""
        if (node.op, node.dtype) != ("scalar", "bool") or node in self.stage.graph.roots:
            return False
        guard = find_guard(self.stage.graph, self.stage.body) if self.stage.held else None
        tested = [gate.condition for loop in self.stage.loops for gate in loop.skip.only_where]
        if node in tested or (guard and guard.condition is node):
            return False
        readers = [each for each in self.stage.graph.nodes if node in each.args]
        return all(
            each.op == "where" and each.args[1].along == each.args[2].along != set() for each in readers
        )

    def spans_row(self, node: Node) -> bool:
        return self.op.signature.reduced in node.along

    def loads_whole_tile(self, load: Node) -> bool:
        return self.has_every_axis(load)  # broadcasting is a stride of 0 here

    def may_round_scalar(self, store: Store) -> bool:
        return not self.helpers.for_cuda and super().may_round_scalar(store)

    def walk(self) -> list[str]:
        columns = [f"{self.indices[-1]} = tl.arange(0, BLOCK_N)[None, :]"] if self.stage.held else []
        return [*columns, *super().walk()]

    def grid(self) -> list[str]:
        first = "tl.program_id(0).to(tl.int64)" if self.is_wide else "tl.program_id(0)"
        count = len(self.axes) - self.reduces
        blocks = dict(zip(range(len(self.axes))[::-1], ("BLOCK_N", "BLOCK_M"), strict=False))
        shapes = {"BLOCK_M": "[:, None]", "BLOCK_N": "[None, :]" if len(self.axes) > 1 else ""}
        lanes = {k: f"tl.arange(0, {block}){shapes[block]}" for k, block in blocks.items()}
        if count == 1:
            start, block = self.local("start"), blocks[0]
            head = [
                f"for {start} in range({first} * {block}, {self.extents[0]}, tl.num_programs(0) * {block}):"
            ]
            finding = [f"{self.indices[0]} = {start} + {lanes[0]}"]
        else:
            counts = [
                self.local(f"{self.axes[k].label}_tiles") if k in blocks else self.extents[k]
                for k in range(count)
            ]
            head = [
                f"{counts[k]} = tl.cdiv({self.extents[k]}, {blocks[k]})" for k in range(count) if k in blocks
            ]
            tile, finding = self.local("tile"), []
            head.append(f"for {tile} in range({first}, {' * '.join(counts)}, tl.num_programs(0)):")
            for k in range(count):
                position = " // ".join([tile, *counts[:k:-1]]) + (f" % {counts[k]}" if k else "")
                tiled = f"{position} * {blocks[k]} + {lanes[k]}" if k in blocks else position
                finding.append(f"{self.indices[k]} = {tiled}")
        if self.stage.held or not self.reduces:
            finding.append(self._masking())
        return [*head, *indented([*finding, *self.tile_body()])]

    def loop_head(self, loop: Loop) -> list[str]:
        if self.takes_trips:
            head, column = f"for {self.local('trip')} in range({TRIPS}):", f"{self.local('trip')} * BLOCK_N"
        else:
            column = self.local("first_column")
            head = f"for {column} in range(0, {self.extents[-1]}, BLOCK_N):"
        return [head, f"{self.indices[-1]} = {column} + tl.arange(0, BLOCK_N)[None, :]", self._masking()]

    def accumulator_shape(self, length: str = "") -> str:
        return f"(BLOCK_M, {length or 'BLOCK_N'})"

    def access(self, port: str) -> Access:
        operand, last = self.operand[port], len(self.axes) - 1
        strides = self.layout.strides(operand)
        pointer, terms = f"{operand.name}_ptr", []
        for entry, stride in strides.items():
            if isinstance(entry, int):
                is_narrow = not self.is_wide or (self.reduces and entry == last)
                index = self.indices[entry]
                if stride != "1":
                    index += f".to(tl.int64) * {stride}" if is_narrow else f" * {stride}"
                terms.append(index)
            elif part := operand.ports.index(port):
                pointer += f" + {stride}" if part == 1 else f" + {part} * tl.cast({stride}, tl.int64)"
        tiled = [k for k in (last - 1, last) if k in strides]
        is_whole = len(tiled) == min(len(self.axes), 2)
        return Access(pointer, " + ".join(terms), self.mask if is_whole else self._inside(tiled))

    def index(self, node: Node) -> list[str]:
        axis = node.value.removeprefix("index_")
        (k,) = (k for k, own in enumerate(self.axes) if own.covers == (axis,))
        return [f"{self.name(node)} = {self.indices[k]}.to({self.type_name(node)})"]

    def cast_for(self, store: Store) -> str:
        if saturated := self.saturated(store):
            return saturated
        targets = self.dtypes_of(store.port)
        if len(targets) == 1 and targets <= CARRIERS.keys():
            return f"_narrow({self.typed(store.node).code}, tl.{targets.pop()})"
        return super().cast_for(store)

    def _masking(self) -> str:
        return f"{self.mask} = {self._inside(range(len(self.axes))[-2:])}"

    def _inside(self, axes: Iterable[int]) -> str:
        return conjunction([f"{self.indices[k]} < {self.extents[k]}" for k in axes])


def _without_quoted_choices(lines: Sequence[str]) -> list[str]:
    """`y = a if flag else b` needs no `# y = where(flag, a, b)` above it."""
    choices = [re.fullmatch(r"( *)(\w+) = (.+) if (\w+) else (.+)", line) for line in lines]
    quotes = {choice.expand(r"\1# \2 = where(\4, \3, \5)") for choice in choices if choice}
    return [line for line in lines if line not in quotes]
