"""Write a stage that has no `dot`: loads, stores and reductions of tiles, on the vector unit."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from opreg.emit import Names
from opreg.emit.families import Family
from opreg.emit.forms import Binding, Text
from opreg.emit.infix import indented
from opreg.ir import Node
from opreg.ir.graph import QUOTIENTS
from opreg.op import Op, StepGraphs
from opreg.schedule import Let, Loop, Stage, Store
from opreg.schedule.gates import Gate
from opreg_triton.guards import deciding_totals, find_guard
from opreg_triton.lines import quoting_once, terms_of
from opreg_triton.lowering import computed_in
from opreg_triton.padding import can_pad_row, padding_of
from opreg_triton.support._axes import Axes
from opreg_triton.target import CARRIERS
from opreg_triton.walker import RESERVED, Kernel, StageWalker

_LONGEST_STATEMENT = 96


class Access(NamedTuple):
    """Where a tile of one port lies."""

    pointer: str
    offsets: str
    mask: str  # empty for a single element


class VectorWalker(StageWalker):
    """A subclass says where tiles lie, and which a program takes."""

    reduced_axis = "1"  # of a tile
    reduces_to_tiles = True  # even a single result keeps its axes
    may_guard = True  # no operand's shape is left to the call
    row_length = ""  # the parameter that holds it, if one does
    along_row = ("", "")  # the index and the extent, in the loop that is being written

    def __init__(
        self, op: Op, family: Family, stage: Stage, reserved: Sequence[str], step: StepGraphs | None = None
    ) -> None:
        super().__init__(op, step or op.steps[0], family, stage, Names([*RESERVED, *reserved]))
        self.tensors = self.step.tensors  # by port
        scalars = [node for node in stage.graph.leaves("scalar") if not self.extent_behind(node)]
        self.scalars = {self.name(node): node for node in scalars}
        self.mask = self.names.fresh("inside" if "mask" in self.tensors else "mask")
        self._past_the_end, self.unmasked = padding_of(stage.graph, op.signature, self.can_pad)
        self._choices: Sequence[Node] = ()
        self._before_loops: list[str] = []
        self.totals = deciding_totals(stage.graph, self.tensors)
        self._offsets: dict[str, str] = {}  # the variables at hand in this block, by their value

    @abstractmethod
    def access(self, port: str) -> Access: ...

    @abstractmethod
    def index(self, node: Node) -> list[str]: ...

    # A kernel without loops needs neither of these two.

    def accumulator_shape(self, length: str = "") -> str:
        """`length` is that along the row, if it is not the tile's."""
        raise NotImplementedError

    def loop_head(self, loop: Loop) -> list[str]:
        """The `for` line, and the lines that find each trip's tile."""
        raise NotImplementedError

    def can_pad(self, load: Node, reduction: Node, value: float) -> bool:
        """Whether a load can give a value past the end of a reduction's row."""
        return can_pad_row(self.op, load, value)

    def may_be_scalar(self, load: Node) -> bool:
        axes = Axes(self.op.signature)
        return self.tensors.get(load.value) in (*axes.broadcasting, *axes.optional)

    def is_tile(self, node: Node) -> bool:
        sources = self.stage.graph.needed_for([node])
        return any(each.reduces or (each.op == "load" and self.loads_whole_tile(each)) for each in sources)

    def loads_whole_tile(self, load: Node) -> bool:
        return self.has_every_axis(load) and not self.may_be_scalar(load)

    def has_every_axis(self, node: Node) -> bool:
        return all(node.along.issuperset(group.axes) for group in self.stage.graph.space.groups)

    def may_choose_by_scalar(self, choice: Node) -> bool:
        follows_a_reduction = any(node.reduces for node in self.stage.graph.needed_for(choice.args[:1]))
        return not (follows_a_reduction and self.reduces_to_tiles) and super().may_choose_by_scalar(choice)

    def padded_with(self, in_row: str, value: str, padding: str) -> str:
        return f"tl.where({in_row}, {value}, {padding})"

    def is_in_row(self, reduction: Node) -> str:
        return self.calling("less", *self.along_row).code

    def kernel(self, name: str, summary: str, offered: Sequence[str], constants: Sequence[str]) -> Kernel:
        lines = quoting_once(self.walk())
        return self.with_parameters(name, summary, [*self._before_loops, *lines], offered, constants)

    def tile_body(self) -> list[str]:
        """What is done for each tile of the grid."""
        guard = find_guard(self.stage.graph, self.stage.body) if self.stage.held and self.may_guard else None
        if guard is None:
            return self.block(self.stage.body)
        self._choices = guard.choices
        lines = self.block(guard.before)
        lines += [f"{self.name(choice)} = {self.value(choice.args[2])}" for choice in guard.choices]
        lines.append(f"if {self.functions}anywhere({self.value(guard.condition)}):")
        at_hand = dict(self._offsets)
        lines += indented(self.block(guard.guarded))
        self._offsets = at_hand
        return lines + self.block(guard.after)

    def define(self, node: Node, value: Text) -> list[str]:
        if node in self._choices:  # it is read after its block
            return [f"{self.name(node)} = {value.code}"]
        return super().define(node, value)

    @property
    def in_row(self) -> str:
        return " < ".join(self.along_row)

    def load(self, let: Let) -> list[str]:
        node = let.node
        if node.op == "index":
            return self.index(node)
        if extent := self.extent_behind(node):
            readers = self.stage.graph.readers(node)
            if all(map(self._divides_by_length, readers)) and node not in self.stage.graph.stores.values():
                return []
            return [f"{self.name(node)} = tl.cast({extent}, {self.type_name(node)})"]
        if node.op == "scalar" and let in self.stage.prologue:
            return self.typing_scalar(node)
        if node.op == "scalar":  # Triton lets no loop change a variable's type
            self._before_loops += self.typing_scalar(node)
            return []
        return self.loading(let, self.access(node.value))

    def loading(self, let: Let, access: Access) -> list[str]:
        node = let.node
        extras = [self.gated(let, access.mask), *self.past_the_end(node)] if access.mask else []
        if self.is_last_read(node):
            extras.append('eviction_policy="evict_first"')
        start, end = f"{self.name(node)} = tl.load(", "".join(f", {extra}" for extra in extras) + ")"
        return self.addressing(node.value, access, start, end + self.conversion(node))

    def past_the_end(self, load: Node) -> list[str]:
        """The argument that gives the lanes past a row's end their value, if one is needed."""
        if load not in self._past_the_end:
            return []
        return [f"other={self.literal(Node('const', load.dtype, value=self._past_the_end[load]))}"]

    def or_default(
        self, let: Let, defaults: Mapping[str, float], pointer: str, load: Callable[[Let], list[str]]
    ) -> list[str]:
        """The pointer of an input that is left out is None."""
        node, tensor = let.node, self.tensors.get(let.node.value, "")
        if tensor not in defaults or node.dtype != "float32":
            return load(let)
        default = self.typed(Node("const", "float32", value=defaults[tensor])).code
        at_hand = dict(self._offsets)
        loading, self._offsets = load(let), at_hand
        return [f"{self.name(node)} = {default}", f"if {pointer} is not None:", *indented(loading)]

    def gated(self, let: Let, mask: str) -> str:
        """A tile wholly past a count of rows is not read. Ascend would drop any finer mask."""
        graph = self.stage.graph
        is_largest = not any(node.along > let.node.along for node in graph.leaves("load"))
        if let.gate is None or not is_largest or not graph.derives_from(let.gate.condition, "load"):
            return mask
        is_open = self.is_open(let.gate, Binding.CHOICE)
        return f"{mask if mask.isidentifier() else f'({mask})'} & {self.functions}any_row({is_open})"

    def is_last_read(self, node: Node) -> bool:
        """Whether the cache may be told that a tile will not be needed again."""
        return False

    def store(self, store: Store) -> list[str]:
        access, value = self.access(store.port), self.typed(store.node).code
        lines = []
        if converted := self._converted(store):
            value = self.local(f"{store.port}_stored")
            lines.append(f"{value} = {converted}")
        return lines + self.storing(store, access, value)

    def storing(self, store: Store, access: Access, value: str) -> list[str]:
        end = f", {value}, {access.mask})" if access.mask else f", {value})"
        return self.addressing(store.port, access, "tl.store(", end)

    def pointer(self, port: str) -> str:
        return f"{self.tensors[port]}_ptr"

    def cast_for(self, store: Store) -> str:
        return f"{self.tiles}cast_for({self.pointer(store.port)}, {self.typed(store.node).code})"

    def addressing(self, port: str, access: Access, start: str, end: str) -> list[str]:
        """A statement around an address. Offsets get a variable if they are long or serve several parts."""
        tensor = self.tensors.get(port, port)
        if not access.offsets:
            return [f"{start}{access.pointer}{end}"]
        inline = f"{start}{access.pointer} + {access.offsets}{end}"
        if tensor == port and access.offsets not in self._offsets and len(inline) <= _LONGEST_STATEMENT:
            return [inline]
        lines, offsets = self.offsets_variable(tensor, access.offsets)
        return [*lines, f"{start}{access.pointer} + {offsets}{end}"]

    def offsets_variable(self, tensor: str, offsets: str) -> tuple[list[str], str]:
        if offsets in self._offsets:
            return [], self._offsets[offsets]
        name = self._offsets[offsets] = self.names.of(("offsets", offsets), f"{tensor}_offsets")
        terms = terms_of(offsets)
        if len(f"{name} = {offsets}") <= _LONGEST_STATEMENT or len(terms) < 3:
            return [f"{name} = {offsets}"], name
        return [f"{name} = {' + '.join(terms[:-2])}", f"{name} += {' + '.join(terms[-2:])}"], name

    def operands(self, node: Node) -> list[Text]:
        operands = super().operands(node)
        if self._divides_by_length(node):
            operands[1] = Text(self.extent_behind(node.args[1]))
        return operands

    def compute(self, node: Node) -> list[str]:
        if not node.reduces:
            return super().compute(node)
        return [f"{self.name(node)} = {self.across(node, self.padded(node))}"]

    def loop(self, loop: Loop) -> list[str]:
        outer, self._offsets = self._offsets, {}
        head, *finding = self.loop_head(loop)
        body = self.block(loop.body)
        self._offsets = outer
        lines = [head, *indented([*finding, *body])]
        for gate in self.gates_around(loop):
            lines = [self.if_open(gate), *indented(lines)]
        return lines

    def gates_around(self, loop: Loop) -> list[Gate]:
        """Those that are open or shut for a whole row."""
        return [gate for gate in loop.skip.only_where if gate.condition.along.isdisjoint(loop.group.axes)]

    def if_open(self, gate: Gate) -> str:
        return f"if {self.functions}anywhere({self.in_grid(self.is_open(gate, Binding.ATOM))}):"

    def in_grid(self, condition: str) -> str:
        """A condition on a tile's rows, and false in those that only pad it."""
        return condition

    def start(self, reduction: Node) -> list[str]:
        shape, dtype = self.accumulator_shape(), self.accumulator_type(reduction)
        if reduction.op == "sum":
            return [f"{self.accumulator(reduction)} = tl.zeros({shape}, {dtype})"]
        return [f"{self.accumulator(reduction)} = tl.full({shape}, {self.identity(reduction)}, {dtype})"]

    def accumulator_type(self, reduction: Node) -> str:
        return f"{self.tiles}TOTAL" if reduction in self.totals else self.type_name(reduction)

    def start_carried(self, leaf: Node) -> list[str]:
        first = f"{self.accumulator_shape('1')}, {self.identity(leaf)}, {self.type_name(leaf)}"
        return [f"{self.name(leaf)} = tl.full({first})"]

    def fold(self, reduction: Node) -> list[str]:
        running, value = self.accumulator(reduction), self.padded(reduction)
        if reduction.op == "sum":
            return [f"{running} += {value}"]
        return [f"{running} = {self.extreme(reduction)}({running}, {value})"]

    def finish(self, reduction: Node) -> list[str]:
        rounding = ".to(tl.float32)" if reduction in self.totals else ""
        return [f"{self.name(reduction)} = {self.across(reduction, self.accumulator(reduction))}{rounding}"]

    def needs_fixed_order(self, node: Node) -> bool:
        return self.op.signature.batch_invariant and node.op in ("sum", "cumsum") and node.dtype == "float32"

    def across(self, reduction: Node, value: str) -> str:
        if self.needs_fixed_order(reduction):
            return self.calling("row_sum", value).code
        return self.reduction(reduction, f"{value}, {self.reduced_axis}", ", keep_dims=True")

    def reduction(self, reduction: Node, arguments: str, keywords: str = "") -> str:
        if reduction.op == "sum":
            return f"tl.sum({arguments}{keywords})"
        return f"tl.reduce({arguments}, {self.combiner(reduction)}{keywords})"

    def padded(self, reduction: Node) -> str:
        if reduction in self.unmasked:
            return self.value(reduction.args[0])
        if not (in_row := self.is_in_row(reduction)):
            return self.typed(reduction.args[0]).code
        return self.padded_with(in_row, self.typed(reduction.args[0]).code, self.identity(reduction))

    def extent_behind(self, node: Node) -> str:
        """The parameter that has a scalar's value anyway, if one does."""
        is_count = node.op == "scalar" and node.value == f"count_{self.op.signature.reduced}"
        return self.row_length if is_count else ""

    def _divides_by_length(self, node: Node) -> bool:
        """A mean can divide by the extent as it is, which the kernel has anyway."""
        is_quotient = node.op in QUOTIENTS and "/" in self.form(node).text
        return is_quotient and node.args[0].op != "const" and bool(self.extent_behind(node.args[1]))

    def _converted(self, store: Store) -> str:
        """The value to store, unless `tl.store` may take it as it is."""
        if self._needs_cast(store):
            return self.cast_for(store)
        if self.may_round_scalar(store):
            return self.ties_to_even(self.pointer(store.port), self.typed(store.node).code)
        return ""

    def _needs_cast(self, store: Store) -> bool:
        """`tl.store` itself rounds a float to a half type, but converts little else as PyTorch does."""
        tensor, node = self.tensors.get(store.port), store.node
        if tensor is None:
            return False
        for variant in self.family.variants:
            target = self.step.dtype_of(store.port, variant)
            source = computed_in(variant.dtypes[node.variable]) if node.variable else node.dtype
            is_plain = source == computed_in(target) or (source, target) == ("int32", "int64")
            if target in CARRIERS or not is_plain:
                return True
        return False
