"""One kernel: its parameters, its loops, and the loads and stores of a view."""

import re
from collections.abc import Mapping, Sequence

from opreg.dtypes import DType, kind_of
from opreg.emit.forms import LONGEST_OPERAND, Text
from opreg.emit.infix import indented
from opreg.emit.walker import Quotes
from opreg.ir import Node
from opreg.op import Op
from opreg.schedule import Let, Stage, Store
from opreg_pypto.formulas import Cut, Cuts, FormulaWalker
from opreg_pypto.layouts import ONE, Axis, tensor_of
from opreg_pypto.support._layouts import Layout

EXTENTS = "_extents"  # a tensor that gives the length of the row, where every input may broadcast along it

_SINGULAR = {"batches": "batch", "rows": "row", "columns": "column", "elements": "element"}


class KernelWalker(FormulaWalker):
    """A stage in which one view holds all that a reduction takes: a row, a share, or the shares' results."""

    def __init__(
        self,
        stage: Stage,
        quotes: Quotes,
        op: Op,
        axes: Sequence[Axis],
        layout: Layout,
        dtypes: Mapping[str, set[DType]],
    ) -> None:
        """`dtypes` is those that each of the step's tensors has in the family."""
        super().__init__(stage, quotes)
        self.op, self.axes, self.layout, self.dtypes = op, axes, layout, dtypes
        self.whole = {k: self._cut(k, axis) for k, axis in enumerate(axes) if axis != ONE}
        graph = stage.graph
        leaves = [node for kind in ("load", "index", "scalar") for node in graph.leaves(kind)]
        ports = [*(node.value for node in leaves), *graph.stores]
        self.parameters: dict[str, str] = {}  # by tensor
        for name in dict.fromkeys(map(self._tensor_of, ports)):
            # A number is used whole, so its parameter has the formula's name for it.
            is_number = name not in dtypes and not layout.spans[name]
            self.parameters[name] = (
                self.names.of(name, name) if is_number else self.names.fresh(f"{name}_tensor")
            )
        stored = [*(node.value for node in graph.leaves("load")), *graph.stores]
        self.temporaries = [port for port in stored if self._tensor_of(port) not in dtypes]
        if self.temporaries and layout.reduced is not None:
            count = self.names.fresh("n_shares")
            self.shares = Cut(layout.reduced, count, self.names.fresh("view_shares"), "0", count)

    def kernel(self) -> tuple[list[str], list[str]]:
        """The parameters, and the body."""
        body = self.walk()
        lists = [field for field in ("offsets", "valid") if mentions(body, field)]
        if lists:
            spelt = (self._spelt(Cuts(self.whole.values()), field) for field in lists)
            body.insert(0, f"{', '.join(lists)} = {', '.join(spelt)}")
        for position, cut in reversed(self.whole.items()):
            if cut.offsets != "0":
                loop = f'pypto.loop(0, {cut.extent}, {cut.view}, name="{self.axes[position].name}")'
                valid = f"{cut.valid} = pypto.min({cut.extent} - {cut.offsets}, {cut.view})"
                body = [f"for {cut.offsets} in {loop}:", *indented([valid, *body])]
        sizes = [self.whole[k].view if k in self.whole else "_" for k in range(len(self.axes))]
        sizes = [size if size != "_" and mentions(body, size) else "_" for size in sizes]
        head = self._extents(body)
        if set(sizes) != {"_"}:
            head.append(f"{', '.join(sizes)} = view")
        return self._signature(), [*head, "pypto.set_vec_tile_shapes(*tile)", *body]

    def listed(self, cuts: Cuts, field: str) -> str:
        if cuts and cuts == Cuts(self.whole.values()):
            return field
        return self._spelt(cuts, field)

    def load(self, let: Let) -> list[str]:
        node, name = let.node, self._tensor_of(let.node.value)
        self.cuts[node] = cuts = self._cuts_of(name)
        if name in self.temporaries:
            self.cuts[node] = cuts = cuts - {self.whole[self.shares.position]} | {self.shares}
        if self.parameters[name] == self.name(node):
            return []
        tensor, offsets = self.parameters[name], self._offsets(node.value, cuts)
        view, valid = self.listed(cuts, "view"), self.listed(cuts, "valid")
        value = f"pypto.view({tensor}, {view}, {offsets}, valid_shape={valid})"
        variable = self.name(node)
        if name in self.layout.broadcasting:
            spans = self._spans(name)
            return [f"{variable} = tiles.broadcast_view({tensor}, {spans}, {view}, {offsets}, {valid})"]
        if not self._is_stored_narrower(name, node):
            return [f"{variable} = {value}"]
        widened = "pypto.cast({}, pypto.DT_FP32)" if kind_of(node.dtype) == "float" else "tiles.widen({})"
        if len(value) <= LONGEST_OPERAND:
            return [f"{variable} = {widened.format(value)}"]
        return [f"{variable} = {value}", f"{variable} = {widened.format(variable)}"]

    def expression(self, node: Node) -> Text:
        if node.reduces:
            return self._reduction(node)
        if node.op == "prelu":
            values, slopes = node.args
            self.cuts[node], columns = Cuts(self.whole.values()), self.whole[1]
            vector = f"pypto.reshape({self.value(slopes)}, [{columns.view}], valid_shape=[{columns.valid}])"
            return Text(f"pypto.prelu({self.expanded(values, self.cuts[node]).code}, {vector})")
        wide = [port for port, stored in self.stage.graph.stores.items() if stored is node]
        if node.dtype == "int64" and wide:  # PyPTO cannot expand int64, so the operand is expanded
            self.cuts[node] = Cuts().union(*(self._cuts_of(self._tensor_of(port)) for port in wide))
            return self.form(node).spell(node, self.operands(node), node.dtype)
        return super().expression(node)

    def store(self, store: Store) -> list[str]:
        name = self._tensor_of(store.port)
        tensor, cuts = self.parameters[name], self._cuts_of(name)
        offsets = self._offsets(store.port, cuts)
        if name in self.temporaries:
            row = self.whole[self.shares.position]
            cuts -= {row}
            offsets = self._spelt(cuts | {row._replace(offsets=f"{row.offsets} // {row.view}")}, "offsets")
        if self.cuts.get(store.node, cuts) > cuts:  # int64, which was expanded for another output
            view, origin, valid = (
                self.listed(cuts, "view"),
                self._spelt(Cuts(), "offsets"),
                self.listed(cuts, "valid"),
            )
            value = f"pypto.view({self.value(store.node)}, {view}, {origin}, valid_shape={valid})"
        else:
            value = self.expanded(store.node, cuts).code
        if self._is_stored_narrower(name, store.node):
            function = "pypto.cast" if kind_of(store.node.dtype) == "float" else "tiles.narrow"
            value = f"{function}({value}, {tensor}.dtype)"
        return [f"pypto.assemble({value}, {offsets}, {tensor})"]

    def _reduction(self, node: Node) -> Text:
        (operand,), axis = node.args, self.layout.reduced
        assert axis is not None
        of_shares = operand.op == "load" and operand.value in self.temporaries
        row = self.shares if of_shares else self.whole[axis]
        self.cuts[node] = self.cuts.get(operand, Cuts()) - {row}
        value = self.expanded(operand, self.cuts[node] | {row}).code
        if node.op == "sum" and node.dtype == "int32":
            return Text(f"tiles.{'add_counts' if of_shares else 'count'}({value}, {axis})")
        return Text(f"pypto.{node.op}({value}, {axis}, keepdim=True)")

    def _cut(self, position: int, axis: Axis) -> Cut:
        stem, fresh = axis.name.lower(), self.names.fresh
        is_named = [group.axes for group in axis.groups[:1]] == [(axis.name,)]
        is_named = is_named and axis.name not in self.op.signature.parameters and not axis.inner
        extent, view = fresh(axis.name if is_named else f"n_{stem}"), fresh(f"view_{stem}")
        if axis.is_reduced and self.stage.shared is None:
            return Cut(position, extent, view, "0", extent)
        offset = _SINGULAR.get(stem) or (f"{stem}_start" if stem == extent else stem)
        return Cut(position, extent, view, fresh(offset), fresh(f"valid_{stem}"))

    def _extents(self, body: Sequence[str]) -> list[str]:
        """Reads each extent from a tensor that surely has it: an output, if there is one."""
        extents = {}
        firm = [name for name in reversed(self.parameters) if name not in self.layout.broadcasting]
        for position, cut in self.whole.items():
            if not mentions(body, cut.extent):
                continue
            having = [name for name in firm if position in self.layout.spans[name]]
            if position == self.layout.reduced:
                having = [name for name in having if name not in self.temporaries]
            if not having:
                having = [EXTENTS]
                self.parameters[EXTENTS] = self.names.fresh("row_tensor")
            extent = f"{self.parameters[having[0]]}.shape[{position}]"
            if self.layout.parts.get(having[0]) == position:
                extent += f" // {len(self._ports(having[0]))}"
            extents[cut.extent] = extent
        for tensor in self.parameters.values():
            if list(extents.values()) == [f"{tensor}.shape[{k}]" for k in range(len(self.axes))]:
                extents = {", ".join(extents): f"{tensor}.shape"}
        if self.temporaries and mentions(body, self.shares.extent):
            tensor = self.parameters[self.temporaries[0]]
            extents[self.shares.extent] = f"{tensor}.shape[{self.shares.position}]"
        return [f"{variable} = {extent}" for variable, extent in extents.items()]

    def _signature(self) -> list[str]:
        parameters = []
        for name, parameter in self.parameters.items():
            shape = ["pypto.DYNAMIC" if k in self.layout.spans[name] else "1" for k in range(len(self.axes))]
            parts_axis = self.layout.parts.get(name)
            if parts_axis is not None and shape[parts_axis] == "1":
                shape[parts_axis] = str(len(self._ports(name)))
            parameters.append(f"{parameter}: pypto.Tensor([{', '.join(shape)}])")
        if not any("pypto.DYNAMIC" in parameter for parameter in parameters):
            # With no dynamic axis at all, PyPTO takes every tensor for float32.
            parameters[-1] = re.sub(r"\[\d+", "[pypto.DYNAMIC", parameters[-1])
        parameters += ["view", "tile"]
        parameters += [self._spans(name) for name in self.parameters if name in self.layout.broadcasting]
        if next(iter(self.parameters)) in self.temporaries:  # those that it reads come first
            parameters.append(self.shares.view)
        return parameters

    def _offsets(self, port: str, cuts: Cuts) -> str:
        name = self._tensor_of(port)
        part = self._ports(name).index(port) if name != port else 0
        if not part:
            return self.listed(cuts, "offsets")
        position = self.layout.parts[name]
        cut = self.whole.get(position)
        if cut is None or cut not in cuts:
            return self._spelt(cuts | {Cut(position, "1", "1", str(part), "1")}, "offsets")
        start = cut.extent if part == 1 else f"{part} * {cut.extent}"
        moved = cut._replace(offsets=start if cut.offsets == "0" else f"{start} + {cut.offsets}")
        return self._spelt(cuts - {cut} | {moved}, "offsets")

    def _spelt(self, cuts: Cuts, field: str) -> str:
        words = {cut.position: getattr(cut, field) for cut in cuts}
        elsewhere = "0" if field == "offsets" else "1"
        return f"[{', '.join(words.get(k, elsewhere) for k in range(len(self.axes)))}]"

    def _cuts_of(self, name: str) -> Cuts:
        return Cuts(self.whole[position] for position in self.layout.spans[name])

    def _spans(self, name: str) -> str:
        return self.names.of((name, "spans"), f"{name}_spans")

    def _tensor_of(self, port: str) -> str:
        return tensor_of(self.op, port)

    def _ports(self, name: str) -> list[str]:
        return [port for port, tensor in self.op.port_tensors.items() if tensor == name]

    def _is_stored_narrower(self, name: str, node: Node) -> bool:
        return self.dtypes.get(name, {node.dtype}) != {node.dtype}


def mentions(lines: Sequence[str], name: str) -> bool:
    """Whether any statement reads a variable."""
    statements = (line for line in lines if not line.lstrip().startswith("#"))
    return any(re.search(rf'(?<![\w."]){name}\b(?!=)', line) for line in statements)
