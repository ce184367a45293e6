"""The split program. A share is one view, and so are the shares' results, so no loop carries a value.

Within a view, one reduction may wait for another at no cost. So a formula is split *before* it is lowered if
its lowered form would read the row for each of those: in a variance, or in an integer's extreme or position.
"""

from opreg.ir import Graph
from opreg.ir.remembering import remembered
from opreg.lower.carry import carry
from opreg.lower.centring import subtracted_means
from opreg.schedule import Stage
from opreg_pypto.lowering import written_and_expanded
from opreg_pypto.moments import by_share, written_out
from opreg_pypto.narrow import narrow
from opreg_pypto.rewrites import in_one_trip
from opreg_pypto.target import TARGET


@remembered
def to_split_early(graph: Graph) -> Graph | None:
    """From a step's own graph. None if its lowered one is to be split, as that of a gather always is."""
    if graph.space.subscripted or graph.carried or graph.leaves("dot"):
        return None
    graph = narrow(graph)
    extremes = [node for node in graph.reductions if node.op in ("amax", "amin")]
    if subtracted_means(graph) or any(node.dtype == "int32" for node in extremes):
        return by_share(carry(graph, TARGET.carriers))
    return None


def lowered_late(stage: Stage) -> tuple[Graph, Graph]:
    """For a stage of such a graph: as it is written, and in instructions only."""
    row = frozenset(stage.shared.axes if stage.shared else ())
    written, expanded, _ = written_and_expanded(written_out(in_one_trip(stage.graph), row))
    return written, expanded
