"""The kernel that CUDA takes for products of narrow types: Hopper's copy engine fetches its operands.

That leaves the warps free to multiply. A call passes a descriptor for each operand that the engine can
address, and None for any other.
"""

from opreg.emit.families import Family
from opreg.emit.infix import indented
from opreg.ir import Node
from opreg.op import Op, StepGraphs
from opreg.schedule import Let, Stage
from opreg_triton.cube.loops import CubeWalker
from opreg_triton.support._cube_axes import CubeAxes, descriptor_of, turn_of

_MOST_DIMS = 5  # of a descriptor


class DescriptorWalker(CubeWalker):
    on_950 = False

    def __init__(self, op: Op, step: StepGraphs, family: Family, stage: Stage, axes: CubeAxes) -> None:
        tensors = [*stage.ports, *step.tensors.values()]
        reserved = [name for tensor in tensors for name in (descriptor_of(tensor), turn_of(tensor))]
        super().__init__(op, step, family, stage, axes, reserved)
        # By port, the axes of its descriptor. The tile spans the last two.
        self.described = {
            node.value: self._dims(node) for node in stage.graph.leaves("load") if self._is_described(node)
        }
        self.addresses += [descriptor_of(self.owners[port]) for port in self.described]
        self.constants += [turn_of(self.owners[port]) for port in self.described]

    def load(self, let: Let) -> list[str]:
        node, by_pointers = let.node, super().load(let)
        if node.op != "load" or not self._is_described(node):
            return by_pointers
        *outer, rows, columns = self._dims(node)
        owner = self.owners[node.value]
        starts = [self.first(axis) if axis not in self.axes.nested else "0" for axis in (rows, columns)]
        matrix = f"[{', '.join(map(self.index_of, outer))}]"
        fetching = f"cube.fetch({', '.join([descriptor_of(owner), matrix, *starts, turn_of(owner)])})"
        return [
            f"if {descriptor_of(owner)} is None:",
            *indented(by_pointers),
            "else:",
            *indented([f"{self.name(node)} = {fetching}"]),
        ]

    def _dims(self, node: Node) -> tuple[str, ...]:
        shape = self.shape_of(node)
        return (*(axis for axis in self.kernel_axes(node.along) if axis not in shape), *shape)

    def _is_described(self, node: Node) -> bool:
        if not self.axes.rows or node.args or not self.is_raw(node) or len(self.shape_of(node)) != 2:
            return False
        is_narrow = any(self.step.dtype_of(node.value, v) != "float32" for v in self.family.variants)
        return is_narrow and len(self._dims(node)) <= _MOST_DIMS
