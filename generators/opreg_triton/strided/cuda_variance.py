"""CUDA's kernels for a variance whose row no tile holds, and which stores only a row's own results."""

from opreg.emit.families import Family
from opreg.emit.infix import indented
from opreg.ir import Node
from opreg.op import Op
from opreg.schedule import Stage, Store, schedule
from opreg_triton.guards import RareBranch
from opreg_triton.strided.kernels import RowWalker
from opreg_triton.walker import SUMMARIES, Kernel

_SPLIT = "For a few long rows, which cores share: stage {} of 2."


def variance_kernels(op: Op, family: Family, stem: str) -> dict[str, Kernel]:
    """By field of the family. There are none for any other op."""
    programs = schedule(family.graph, online=True, skips_loops=True)
    if programs.closing is None or op.signature.batch_invariant:
        return {}
    assert programs.streamed and programs.split
    streamed = FoldingWalker(op, family, programs.streamed.stages[0])
    opening = OpeningWalker(op, family, programs.split.stages[0])
    closing = ClosingWalker(op, family, programs.closing)
    return {
        "streamed": streamed.written(f"{stem}_folding", SUMMARIES["streamed"]),
        "opening": opening.written(f"{stem}_opening", _SPLIT.format(1)),
        "closing": closing.written(f"{stem}_closing", _SPLIT.format(2)),
    }


class FoldingWalker(RowWalker):
    """Each thread adds up its own elements of a trip. A sum for each would leave no room for loads."""

    def __init__(self, op: Op, family: Family, stage: Stage) -> None:
        super().__init__(op, family, stage)
        self.constants += ["BLOCK_FOLDED", "BLOCK_PARTIALS"]

    def is_last_read(self, node: Node) -> bool:
        """The second loop is too rare for the cache to keep a row for."""
        return self.is_whole_tile(node)

    def is_folded(self, reduction: Node) -> bool:
        return reduction.op == "sum" and self.trip_length == self.axes.block

    def start(self, reduction: Node) -> list[str]:
        if not self.is_folded(reduction):
            return super().start(reduction)
        shape = self.accumulator_shape("BLOCK_FOLDED")
        return [f"{self.accumulator(reduction)} = tl.zeros({shape}, {self.type_name(reduction)})"]

    def fold(self, reduction: Node) -> list[str]:
        if not self.is_folded(reduction):
            return super().fold(reduction)
        running, tile = self.accumulator(reduction), f"{self.axes.block}, {self.reduced_axis}"
        return [f"{running} += {self.tiles}folded({self.padded(reduction)}, {running}, {tile})"]


class OpeningWalker(FoldingWalker):
    """The first stage of a split row. It also clears the count that `ClosingWalker` keeps."""

    def tile_body(self) -> list[str]:
        return [*super().tile_body(), f"tl.store(_arrivals_ptr + {self.tile} // n_shares, 0)"]


class ClosingWalker(FoldingWalker):
    """A row's first share stores its results, or after the rare loop, whichever share ends that last."""

    def __init__(self, op: Op, family: Family, stage: Stage) -> None:
        super().__init__(op, family, stage)
        self.totals = set()  # all shares add in one order, since they run one kernel
        self.trip_length = "BLOCK_PARTIALS"  # until the rare loop

    def rare_branch(self, branch: RareBranch) -> list[str]:
        self.trip_length = self.axes.block
        share, stores, row_tile = map(self.local, ("share", "stores", "row_tile"))
        posting, collecting = [], []
        for k, name in enumerate(map(self.name, branch.reductions)):
            box = f"_posts_ptr + ({row_tile} * {len(branch.reductions)} + {k}) * n_shares * BLOCK_ROWS"
            posting.append(f"sharing.post({name}, {box}, {share})")
            collecting.append(f"{name} = sharing.total({name}, {box}, n_shares)")
        ending = [
            f"{row_tile} = {self.tile} // n_shares",
            *posting,
            f"{stores} = sharing.is_last(_arrivals_ptr + {row_tile}, n_shares)",
            f"if {stores}:",
            *indented(collecting),
        ]
        return [f"{stores} = {share} == 0", *super().rare_branch(branch), *indented(ending)]

    def store(self, store: Store) -> list[str]:
        return [f"if {self.local('stores')}:", *indented(super().store(store))]
