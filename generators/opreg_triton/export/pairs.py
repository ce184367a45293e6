"""Stores to a tensor whose two parts alternate, as in `(H, 2)`."""

from opreg.schedule import Store
from opreg_triton.export.helpers import Helpers
from opreg_triton.vector_walker import Access, VectorWalker

_REASON = "# With a constant 2, triton-ascend 3.2.0 would join the stores of a pair, and crash."


class PairWalker(VectorWalker):
    helpers: Helpers

    def storing(self, store: Store, access: Access, value: str) -> list[str]:
        if self.helpers.for_cuda or not access.offsets.endswith(" * 2"):
            return super().storing(store, access, value)
        step = self.local("pair_step")
        if _REASON not in self._before_loops:
            self._before_loops += [_REASON, f"{step} = tl.minimum(tl.num_programs(0) + 1, 2)"]
        return super().storing(store, access._replace(offsets=access.offsets.removesuffix("2") + step), value)
