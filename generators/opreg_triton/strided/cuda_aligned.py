"""CUDA's held kernel for long rows that start anywhere. `support/_aligned.py` says how its tile lies."""

from collections.abc import Sequence

from opreg.emit.families import Family
from opreg.ir import Node
from opreg.op import Op
from opreg.schedule import Let, Stage, Statement, Store
from opreg_triton.strided.kernels import RowWalker
from opreg_triton.support._axes import Axes
from opreg_triton.vector_walker import Access

SUMMARY = "For long rows of odd length. Lanes follow memory and not the row, so that loads are wide."


def may_align(op: Op, stage: Stage) -> bool:
    """Whether it maps one row to one row, and treats all of its places alike."""
    signature, axes = op.signature, Axes(op.signature)
    along_row = [operand for operand in signature.outputs if len(axes.grid) in axes.spans[operand.name]]
    if len(signature.inputs) != 1 or len(along_row) != 1 or stage.graph.leaves("index"):
        return False
    (x,), (y,) = signature.inputs, along_row
    return (
        len(x.ports) == len(y.ports) == 1 and x.default is None and axes.spans[x.name] == axes.spans[y.name]
    )


class AlignedWalker(RowWalker):
    """A tile is one row. The launcher sees to it that the input and the output have the same lead."""

    def __init__(self, op: Op, family: Family, stage: Stage) -> None:
        super().__init__(op, family, stage)
        self.lane = self.local("lane")
        self.input = op.signature.inputs[0].ports[0]

    def held_columns(self) -> str:
        return f"{self.lane} = tl.arange(0, {self.axes.block})[None, :]"

    def masking(self, statements: Sequence[Statement]) -> list[str]:
        return []

    def is_in_row(self, reduction: Node) -> str:
        return f"aligned.in_row({self._place(self.input)})"

    def loading(self, let: Let, access: Access) -> list[str]:
        node = let.node
        arguments = [access.pointer, self._place(node.value), *self.past_the_end(node)]
        loading = f"aligned.load({', '.join(arguments)}){self.conversion(node)}"
        return [self._starting(node.value), f"{self.name(node)} = {loading}"]

    def storing(self, store: Store, access: Access, value: str) -> list[str]:
        if access.mask != self.mask:  # one value for the row
            return super().storing(store, access, value)
        storing = f"aligned.store({access.pointer}, {self._place(store.port)}, {value})"
        return [self._starting(store.port), storing]

    def _starting(self, port: str) -> str:
        *across, _ = (self.term(index, stride) for index, stride in self.terms(port))
        return f"{self._start(port)} = {' + '.join(across)}"

    def _start(self, port: str) -> str:
        return self.local(f"{port}_offset")

    def _place(self, port: str) -> str:
        return f"{self._start(port)}, {self.lane}, {self.axes.all[-1].extent}"
