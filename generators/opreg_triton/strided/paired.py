"""The pointwise kernel for dense operands whose two parts alternate. `support/_pairs.py` says why."""

from opreg.emit.families import Family
from opreg.op import Op
from opreg.schedule import Let, Stage, Store
from opreg_triton.strided.kernels import PointwiseWalker
from opreg_triton.support._axes import ON_950, Axes

SUMMARY = "On Ascend, for dense pairs. Both parts move as one tile."


def has_paired_kernel(op: Op, family: Family) -> bool:
    names = Axes(op.signature).paired
    return bool(names) and all(
        "float" in variant.tensors[name] for variant in family.variants for name in names
    )


class PairedWalker(PointwiseWalker):
    def __init__(self, op: Op, family: Family, stage: Stage) -> None:
        super().__init__(op, family, stage)
        self._loaded: set[str] = set()
        self._first_parts: dict[str, str] = {}  # by output, the value that waits for the other part

    def tile_body(self) -> list[str]:
        found = ", ".join(map(self.local, ("both", "in_wide_rows", "in_both")))
        arguments = [self.tile, "size", self.axes.all[-1].extent, self.local("in_rows")]
        return [
            f"{found} = pairs.locate({', '.join(arguments)}, BLOCK_ROWS, BLOCK_COLUMNS)",
            *super().tile_body(),
        ]

    def load(self, let: Let) -> list[str]:
        node, tensor = let.node, self.op.port_tensors.get(let.node.value, "")
        if node.op != "load" or tensor not in self.axes.paired:
            return super().load(let)
        parts = [self.local(f"{tensor}_{part}") for part in ("even", "odd")]
        lines: list[str] = []
        if tensor not in self._loaded:
            self._loaded.add(tensor)
            lines, offsets = self._wide_offsets(node.value)
            masks = f"{self.local('in_wide_rows')}, {self.local('in_both')}"
            both = f"tiles.load({tensor}_ptr, {offsets}, {masks})"
            lines.append(f"{', '.join(parts)} = pairs.split({both}, {ON_950})")
        return [*lines, f"{self.name(node)} = {parts[self.parts[node.value]]}.to(tl.float32)"]

    def store(self, store: Store) -> list[str]:
        tensor, value = self.op.port_tensors[store.port], self.typed(store.node).code
        if tensor not in self.axes.paired:
            return super().store(store)
        if tensor not in self._first_parts:
            self._first_parts[tensor] = value
            return []
        first = self._first_parts[tensor]
        even, odd = (first, value) if self.parts[store.port] else (value, first)
        lines, offsets = self._wide_offsets(store.port)
        stored = self.local(f"{tensor}_stored")
        mask = f"{self.local('in_wide_rows')} & {self.local('in_both')}"
        return [
            *lines,
            f"{stored} = pairs.joined({tensor}_ptr, {even}, {odd}, {self.mask})",
            f"tl.store({tensor}_ptr + {offsets}, {stored}, {mask})",
        ]

    def _wide_offsets(self, port: str) -> tuple[list[str], str]:
        term = "tiles.step({}, {})" if self.broadcasts(port) else "{} * {}"
        outer = [term.format(index, stride) for index, stride in self.terms(port)[:-1]]
        return self.offsets_variable(self.op.port_tensors[port], " + ".join([*outer, self.local("both")]))
