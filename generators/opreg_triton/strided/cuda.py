"""The kernels that CUDA takes in place of a family's own, or beside them."""

from collections.abc import Sequence
from dataclasses import replace

from opreg.emit.families import Family
from opreg.emit.infix import indented
from opreg.ir import Node
from opreg.op import Op
from opreg.schedule import Let, Program, Stage, Statement, Store, loads_in, schedule
from opreg.schedule.program import reads
from opreg_triton.guards import find_guard
from opreg_triton.strided import cuda_aligned
from opreg_triton.strided.cuda_position import position_kernels
from opreg_triton.strided.cuda_variance import variance_kernels
from opreg_triton.strided.kernels import RowWalker
from opreg_triton.vector_walker import Access
from opreg_triton.walker import Kernel


def cuda_kernels(op: Op, family: Family, programs: Sequence[Program], stem: str) -> dict[str, Kernel]:
    """By field of the family."""
    by_name, last = {program.name: program for program in programs}, programs[-1]
    (stage,) = schedule(family.graph).held.stages
    found = {}
    if op.signature.reduced and find_guard(stage.graph, stage.body):
        summary = "Loads after the rare branch, so that fewer registers are in use across it."
        found["late"] = LateWalker(op, family, stage).written(f"{stem}_late", summary)
    if _may_cooperate(op, family, last):
        summary = "For long rows. Several programs hold one between them, so it is read once."
        found["cooperative"] = CooperativeWalker(op, family, stage).written(f"{stem}_cooperative", summary)
        if "late" not in found and cuda_aligned.may_align(op, stage):
            walker = cuda_aligned.AlignedWalker(op, family, stage)
            found["aligned"] = walker.written(f"{stem}_aligned", cuda_aligned.SUMMARY)
    if "streamed" in by_name:
        found |= position_kernels(op, family, by_name["streamed"], stem)
    if "split" in by_name:
        found |= variance_kernels(op, family, stem)
    return found


def _may_cooperate(op: Op, family: Family, last: Program) -> bool:
    """Whether CUDA gains by holding a long row in several programs, and can."""
    if op.signature.batch_invariant:  # the order in which shares are added is the compiler's
        return False
    reading = [stage for stage in last.stages if stage.shared and not stage.loops[-1].rare_gate]
    if len(reading) < 2:  # the row is read once anyway, or seldom again
        return False
    if any(t.reduction.variable or t.reduction.dtype == "int64" for t in last.temporaries):
        return False  # results travel in 32 bits
    # One program could overwrite a row's own input, in place, before another had read it.
    graph, reduced = family.graph, op.signature.reduced
    reads_by_row = any(reduced not in node.along for node in graph.leaves("load"))
    return not reads_by_row or all(reduced in axes for _, axes in graph.space.outputs)


class LateWalker(RowWalker):
    """The held stage with each load just before its use. On CUDA, registers decide how many programs run."""

    def __init__(self, op: Op, family: Family, stage: Stage) -> None:
        body = _loading_late(stage.prologue + stage.body)
        super().__init__(op, family, replace(stage, prologue=(), body=body))


class CooperativeWalker(LateWalker):
    """The held stage, for a row that several programs hold between them."""

    def walk(self) -> list[str]:
        return [f"{self.local('share')} = tl.program_id(0).to(INDEX) % n_shares", *super().walk()]

    def access(self, port: str) -> Access:
        """The row's start is added first. Otherwise each load keeps an offset of its own from row to row."""
        access, terms = super().access(port), self.terms(port)
        if len(terms) < 2 or terms[-1][0] != self.column:
            return access
        *across, along = (self.term(index, stride) for index, stride in terms)
        return access._replace(pointer=f"{access.pointer} + ({' + '.join(across)})", offsets=along)

    def masking(self, statements: Sequence[Statement]) -> list[str]:
        """A tile is one row, so the mask is the same for all."""
        return [f"{self.mask} = {self.in_row}"] if super().masking(statements) else []

    def held_columns(self) -> str:
        start = f"{self.local('share')} * {self.axes.block} + "
        return f"{self.column} = {self.along_columns(start)}"

    def grid(self) -> list[str]:
        counts, finding = self.row_tiles()
        first, teams = self.local("first"), self.local("teams")
        return [
            self.counting_rows(),
            f"{first}, {teams} = tl.program_id(0).to(INDEX) // n_shares, tl.num_programs(0) // n_shares",
            f"for {self.tile} in range({first}, {' * '.join(counts)}, {teams}):",
            *indented([*finding, *self.tile_body()]),
        ]

    def compute(self, node: Node) -> list[str]:
        lines = super().compute(node)
        if not node.reduces:
            return lines
        reductions = self.stage.graph.reductions
        box = f"_mail_ptr + ({self.tile} * {len(reductions)} + {reductions.index(node)}) * n_shares"
        name, shares = self.name(node), self.local("shares")
        exchange = f"exchange({name}, {box}, {self.local('share')}, n_shares, {self.identity(node)})"
        return [*lines, f"{shares} = {exchange}", f"{name} = {self.reduction(node, f'{shares}, 0')}"]


def _loading_late(statements: Sequence[Statement]) -> tuple[Statement, ...]:
    """With each load just before the first statement that reads it, or before the first store."""
    waiting = {let.node: let for let in loads_in(statements)}
    ordered: list[Statement] = []
    for statement in statements:
        if isinstance(statement, Let) and statement.node.op == "load":
            continue
        wanted = list(waiting) if isinstance(statement, Store) else reads(statement)
        ordered += [waiting.pop(node) for node in wanted if node in waiting]
        ordered.append(statement)
    return tuple(ordered)
