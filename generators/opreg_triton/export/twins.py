"""Where a result's tile holds a whole axis that a product also sums along, both take one index and one load.

The gradient of `key` has the columns D, and its scores are sums along D. So it loads `query` once, not twice.
"""

from collections.abc import Hashable, Mapping

from opreg.ir import Node
from opreg.runtime.dispatch.signature import Access
from opreg.schedule import Let, Loop
from opreg_triton.cube.loops import CubeWalker
from opreg_triton.export.merging import renamed
from opreg_triton.walker import Kernel


class TwinWalker(CubeWalker):
    accesses: Mapping[str, Access]  # by port
    twin: str | None = None  # the nested axis that the columns stand in for
    _loaded: frozenset[Node] = frozenset()  # in the loop that is being written

    @property
    def sides(self) -> tuple[str | None, str | None]:
        return (self.axes.rows, None) if self.twin else super().sides

    def index_of(self, axis: str) -> str:
        return super().index_of(self._stand_in(axis))

    def in_range(self, axis: str) -> str:
        return super().in_range(self._stand_in(axis))

    def name(self, node: Node) -> str:
        return super().name(self._plainest(node))

    def loop(self, loop: Loop) -> list[str]:
        lines = super().loop(loop)
        self._loaded = frozenset()
        return lines

    def load(self, let: Let) -> list[str]:
        plainest = self._plainest(let.node)
        if plainest in self._loaded:
            return []
        if self.open_loops and not any(let in branch.lets for branch in self._branches.values()):
            self._loaded |= {plainest}
        return super().load(Let(plainest, let.gate))

    def with_one_block(self, kernel: Kernel) -> Kernel:
        """The first nested axis's block is a parameter, and the kernel states the others."""
        if not self.twin:
            return kernel
        twin, columns = self.axes.block(self.twin), self.axes.block(str(self.axes.columns))
        stated = columns if self.twin == self.axes.nested[0] else twin
        body = [line for line in kernel.body if not line.startswith(f"{stated}: tl.constexpr")]
        same = {twin: columns}
        return kernel._replace(parameters=renamed(kernel.parameters, same), body=renamed(body, same))

    def _stand_in(self, axis: str) -> str:
        return str(self.axes.columns) if axis == self.twin else axis

    def _plainest(self, node: Node) -> Node:
        """The load along the columns that has the same tile, or else the node itself."""
        if node.op != "load" or self.twin not in node.along:
            return node
        loads = [load for load in self.stage.graph.leaves("load") if self.twin not in load.along]
        return next((load for load in loads if self._tile_of(load) == self._tile_of(node)), node)

    def _tile_of(self, load: Node) -> Hashable:
        shape = tuple(map(self._stand_in, self.shape_of(load)))
        along = frozenset(map(self._stand_in, load.along))
        return self.accesses[load.value].source, load.args, along, shape, self.is_raw(load)
