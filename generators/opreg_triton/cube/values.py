"""Loads, stores and arithmetic in a kernel whose values are scalars, vectors and matrices."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from opreg.dtypes import HALVES, DType, kind_of
from opreg.emit import Names
from opreg.emit.families import Family
from opreg.emit.forms import Binding, Form, Text
from opreg.emit.infix import indented
from opreg.ir import Node, axes_in
from opreg.op import Op, StepGraphs, Variant
from opreg.schedule import Let, Stage, Store
from opreg_triton.cube.axes import as_product, tiled_axes, turned_matrices
from opreg_triton.cube.fetching import is_scaled_into_store, needs_fetching
from opreg_triton.support._axes import ON_950
from opreg_triton.support._cube_axes import HAS_TERMS, SHARES, CubeAxes, with_outer_rest
from opreg_triton.walker import RESERVED, StageWalker, dtype_parameters

_LONGEST_STATEMENT = 92


def taken_as(dot: Node, variant: Variant) -> DType:
    """The dtype in which the matrix unit takes its operands."""
    dtype: DType = variant.dtypes[dot.value_variable] if dot.value_variable else dot.value
    return dtype


def owners_of(step: StepGraphs) -> dict[str, str]:
    """The ports whose parameters are named after their tensor, which has no other port."""
    tensors = list(step.tensors.values())
    return {port: name for port, name in step.tensors.items() if name != port and tensors.count(name) == 1}


class Move(NamedTuple):
    """One term of an offset."""

    along: str | int  # an axis, or which of a port's subscripts it is
    position: str
    rank: int


class ValueWalker(StageWalker):
    cube = "cube."  # the module of its own helpers
    index_type = "INDEX"  # of positions along an axis
    n_terms = has_terms = HAS_TERMS  # a number that is 0 if the sums are empty, and the test that it is not

    def __init__(
        self,
        op: Op,
        step: StepGraphs,
        family: Family,
        stage: Stage,
        axes: CubeAxes,
        reserved: Sequence[str] = (),
    ) -> None:
        self.axes = axes
        self.owners = {port: port for port in stage.ports} | owners_of(step)
        stems = dict.fromkeys(self.owners[port] for port in stage.ports)
        self.addresses = [f"{stem}_ptr" for stem in stems]
        most_subscripts = max((len(node.args) for node in stage.graph.leaves("load")), default=0) + 1
        for stem in stems:
            self.addresses += [f"{stem}_start", *(axes.stride(stem, axis) for axis in axes.all)]
            self.addresses += [f"{stem}_step_{k}" for k in range(most_subscripts)]
        self.sizes = [*map(axes.extent, axes.all), "n_tiles"]
        self.constants = [*map(axes.block, axes.tiled), *map(axes.any_of, axes.nested), HAS_TERMS, "INDEX"]
        self.constants += [ON_950, *dtype_parameters(family)]
        names = Names([*RESERVED, *reserved, *self.addresses, *self.sizes, *self.constants])
        for node in stage.graph.leaves("load"):
            if self.owners[node.value] != node.value:
                names.of(node if node.args else node.value, self.owners[node.value])
        super().__init__(op, step, family, stage, names)
        scalars = [node for node in stage.graph.leaves("scalar") if node.value]
        sizes = {f"size_{axis}": extent for axis, extent in self.known_extents().items()}
        self._extents = {
            n: sizes[n.value] for n in scalars if n.value in sizes and n.dtype == "int32" and not n.variable
        }
        self.scalars = {self.name(node): node for node in scalars if node not in self._extents}
        self._turned = turned_matrices(step, family.graph, axes)
        # Split's own two axes are one to a kernel.
        self._shares = axes_in(stage.graph.space.groups) - axes_in(step.groups)

    def known_extents(self) -> Mapping[str, str]:
        """The parameters on offer that have an axis's extent."""
        return {axis: self.axes.extent(axis) for axis in self.axes.all}

    def name(self, node: Node) -> str:
        return self.n_terms if node.op == "scalar" and node.value is None else super().name(node)

    def index_of(self, axis: str) -> str:
        label = self.axes.label(axis)
        return self.names.of(("index", axis), label if self.names.is_free(label) else f"{label}_index")

    @property
    def matrix(self) -> str:
        """The index that counts along all batch axes."""
        return self.index_of(self.axes.batch[0]) if len(self.axes.batch) == 1 else self.local("matrix")

    def kernel_axes(self, along: Iterable[str]) -> list[str]:
        among = {SHARES if axis in self._shares else axis for axis in with_outer_rest(along)}
        return [axis for axis in self.axes.all if axis in among]

    def shape_of(self, node: Node) -> tuple[str, ...]:
        return self.shape(node.along)

    def is_tile(self, node: Node) -> bool:
        return bool(self.shape_of(node))

    def shape(self, along: Iterable[str]) -> tuple[str, ...]:
        axes = tiled_axes(self.axes, along)
        return axes[::-1] if axes in self._turned else axes

    def full(self, shape: Sequence[str], value: str, dtype: str) -> str:
        blocks = ", ".join(map(self.axes.block, shape)) + ("," if len(shape) == 1 else "")
        if value == "0" and shape:
            return f"tl.zeros(({blocks}), {dtype})"
        return f"tl.full(({blocks}), {value}, {dtype})"

    def lined_up(self, text: Text, own: Sequence[str], shape: Sequence[str]) -> Text:
        """A vector as a row or a column of a matrix."""
        if len(own) != 1 or len(shape) != 2:
            return text
        return Text(text.within(Binding.ATOM) + ("[:, None]" if own[0] == shape[0] else "[None, :]"))

    def operands(self, node: Node) -> list[Text]:
        texts, graph = [], self.stage.graph
        has_one_tile = sum(bool(self.shape_of(arg)) for arg in node.args) == 1
        for text, arg in zip(super().operands(node), node.args, strict=True):
            is_scaled = has_one_tile and self.shape_of(arg) and is_scaled_into_store(graph, node, arg)
            if is_scaled or needs_fetching(graph, node, arg):
                text = self.helper("fetched", 1).spell(node, [text], "")
            texts.append(self.lined_up(text, self.shape_of(arg), self.shape_of(node)))
        return texts

    def form(self, node: Node) -> Form:
        is_weight = node.op == "exp" and self.axes.depth in node.along and bool(self.axes.nested)
        dots = self.stage.graph.leaves("dot")
        if is_weight and not any(dot.value == "float32" and not dot.value_variable for dot in dots):
            return self.weight(dots[0])
        return super().form(node)

    def may_choose_by_scalar(self, choice: Node) -> bool:
        return bool(self.shape_of(choice)) and not self.shape_of(choice.args[0])

    def weight(self, dot: Node) -> Form:
        """The exponential whose result that product takes."""
        return Form(f"cube.weight({{0}}, {self.matrix_type(dot)})")

    def tensor_pointer(self, port: str) -> str:
        return f"{self.owners[port]}_ptr"

    def pointer(self, port: str) -> str:
        """To the port's first element."""
        return self.tensor_pointer(port)

    def offset_terms(self, port: str, moves: Sequence[Move]) -> list[str]:
        """The scalars come first."""
        owner = self.owners[port]
        return [
            f"{index} * {self.axes.stride(owner, along)}"
            if isinstance(along, str)
            else f"{index}.to(INDEX) * {owner}_step_{along}"
            for along, index, _ in sorted(moves, key=lambda move: move.rank)
        ]

    def flat_index(self, node: Node) -> str:
        """An index that counts along several of the kernel's axes."""
        return " + ".join(
            [*self._terms(node.value, node.along, (), self.shape_of(node)), f"{node.value}_start"]
        )

    def load_masks(self, node: Node) -> list[str]:
        return self._masks(self.shape_of(node))

    def matrix_type(self, dot: Node) -> str:
        if dot.value_variable and dot.value != "int8":
            return f"DTYPE_{dot.value_variable}"
        return f"tl.{dot.value}"

    def is_raw(self, node: Node) -> bool:
        """Whether a load goes to the matrix unit as it is, and nowhere else."""
        if node.op != "load" or node.value not in self.step.tensors or self.default(node) is not None:
            return False
        tensor = self.step.tensors[node.value]
        if any(operand.name == tensor and operand.scales for operand in self.op.signature.inputs):
            return False
        if node in self.stage.graph.roots:
            return False
        for reader in self.stage.graph.readers(node):
            if reader.op != "dot" or not as_product(self.axes, reader):
                return False
            for variant in self.family.variants:
                if self.step.dtype_of(node.value, variant) != taken_as(reader, variant):
                    return False
        return True

    def load(self, let: Let) -> list[str]:
        node, name = let.node, self.name(let.node)
        if node in self._extents:
            return [f"{name} = tl.cast({self._extents[node]}, tl.int32)"]
        if node.op == "scalar":
            return self.typing_scalar(node)
        if node.op == "index":
            return self._index(node)
        shape = self.shape_of(node)
        strided = dict(self.stage.graph.space.subscripted).get(node.value, node.along)
        terms = self._terms(node.value, strided, node.args, shape)
        mask = f", {' & '.join(masks)}, other=0" if (masks := self.load_masks(node)) else ""
        conversion = "" if self.is_raw(node) else self.conversion(node)
        lines = self._addressing(node.value, terms, f"{name} = tl.load(", f"{mask}){conversion}")
        if (default := self.default(node)) is None:
            return lines
        number = float(default) if kind_of(node.dtype) == "float" else int(default)
        filled = self.full(shape, self.literal(Node("const", node.dtype, value=number)), self.type_name(node))
        return [f"{name} = {filled}", f"if {self.tensor_pointer(node.value)} is not None:", *indented(lines)]

    def store(self, store: Store) -> list[str]:
        space = self.stage.graph.space
        shape = self.shape(space.axes_of(store.port))
        strided = dict(space.subscripted).get(store.port, space.axes_of(store.port))
        terms = self._terms(store.port, strided, [store.subscript] if store.subscript else [], shape)
        value = self.lined_up(self.typed(store.node), self.shape_of(store.node), shape).code
        stored_as = self.dtypes_of(store.port)
        is_float = stored_as <= {*HALVES, "float32"} and store.node.dtype == "float32"
        is_same = stored_as <= {store.node.dtype} and not store.node.variable
        if not is_float and not is_same:
            value = f"{self.tiles}cast_for({self.tensor_pointer(store.port)}, {value})"
        elif self.may_round_scalar(store):
            value = self.ties_to_even(self.tensor_pointer(store.port), value)
        masks = self._masks(shape)
        if store.only_where:
            only_where = self.lined_up(self.typed(store.only_where), self.shape_of(store.only_where), shape)
            masks.append(only_where.within(Binding.ATOM))
        end = f", {value}, {' & '.join(masks)})" if masks else f", {value})"
        return self._addressing(store.port, terms, "tl.store(", end)

    def in_range(self, axis: str) -> str:
        return self.local(f"in_{self.axes.label(axis)}")

    def _index(self, node: Node) -> list[str]:
        axes, cast = self.kernel_axes(node.along), f".to({self.type_name(node)})"
        if len(axes) == 1:
            return [f"{self.name(node)} = {self.index_of(axes[0])}{cast}"]
        return [f"{self.name(node)} = ({self.flat_index(node)}){cast}"]

    def _terms(
        self, port: str, strided: Iterable[str], subscripts: Sequence[Node], shape: Sequence[str]
    ) -> list[str]:
        if SHARES in self.kernel_axes(strided):
            return [self._place_of_partial(port, shape)]
        # On Ascend, a load by a vector of subscripts ignores its mask, so padding must stay in the tensor.
        is_indexed = any(self.shape_of(subscript) for subscript in subscripts)
        moves = []
        for axis in self.kernel_axes(strided):
            own, index = tiled_axes(self.axes, [axis]), self.index_of(axis)
            if own and is_indexed:
                index = f"tl.where({self.in_range(axis)}, {index}, 0)"
            moves.append(Move(axis, self.lined_up(Text(index), own, shape).code, len(own)))
        for k, subscript in enumerate(subscripts):
            own = self.shape_of(subscript)
            position = self.lined_up(self.typed(subscript), own, shape).within(Binding.ATOM)
            moves.append(Move(k, position, len(own)))
        return self.offset_terms(port, moves)

    def _place_of_partial(self, port: str, shape: Sequence[str]) -> str:
        """A split program's temporary is dense, with a result for each share of each matrix.

        A program stores its own share's result, and loads each share's in turn.
        """
        place = self.index_of(SHARES) if port in self.stage.graph.stores else self.local("each_share")
        if self.axes.batch:
            place = f"({self.matrix} * n_shares + {place})"
        for axis in shape:
            index = self.lined_up(Text(self.index_of(axis)), [axis], shape).code
            place = f"({place} * {self.axes.extent(axis)} + {index})"
        return place

    def _masks(self, shape: Sequence[str]) -> list[str]:
        return [self.lined_up(Text(self.in_range(axis)), [axis], shape).code for axis in shape]

    def _addressing(self, port: str, terms: Sequence[str], start: str, end: str) -> list[str]:
        """A statement around an address, which gets a variable if it is long."""
        address = " + ".join([self.pointer(port), *terms])
        if len(start + address + end) <= _LONGEST_STATEMENT or not terms:
            return [start + address + end]
        name = self.local(f"{self.owners[port]}_ptrs")
        if len(f"{name} = {address}") <= _LONGEST_STATEMENT or len(terms) < 3:
            return [f"{name} = {address}", start + name + end]
        base = " + ".join([self.pointer(port), *terms[:-2]])
        return [f"{name} = {base}", f"{name} += {' + '.join(terms[-2:])}", start + name + end]

    def default(self, load: Node) -> float | None:
        """The number that stands for an input which may be left out."""
        for operand in self.op.signature.inputs:
            if operand.name == self.step.tensors.get(load.value) and isinstance(operand.default, int | float):
                return operand.default
        return None
