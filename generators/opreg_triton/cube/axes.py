"""Choose which axes of a step become a matrix's rows, columns and depth, and list its matrices."""

from collections.abc import Iterable, Sequence

from opreg.emit.families import Family
from opreg.errors import Unsupported
from opreg.ir import Graph, Node
from opreg.op import StepGraphs
from opreg.schedule import Stage, flattened, loads_in
from opreg_triton.support._cube_axes import OUTER_REST, CubeAxes, Matrix, Needs, with_outer_rest


def axes_of(stage: Stage) -> CubeAxes:
    """`stage` is the streamed one. An axis that would give some value three tiled axes is not tiled."""
    graph = stage.graph
    grid = with_outer_rest(axis for group in stage.grid for axis in group.axes)
    row = graph.space.row
    assert row
    reduced = with_outer_rest(row.axes)
    depth = _depth(stage, reduced)
    outer = tuple(axis for axis in reduced if axis != depth)
    nested = tuple(axis for group in graph.space.groups if group.nested for axis in group.axes)
    rows, columns = _free_axes(graph, grid, frozenset(row.axes))
    for tiled in ((rows, columns), (rows, None), (None, columns), (None, None)):
        batch = tuple(axis for axis in grid if axis not in tiled)
        axes = CubeAxes(batch, *tiled, outer, depth, nested)
        if all(len(tiled_axes(axes, span)) <= 2 for span in _spans(graph, axes)):
            return axes
    raise Unsupported("Triton has no tile for a value along two short axes and a long one; raise a `max`")


def tiled_axes(axes: CubeAxes, along: Iterable[str]) -> tuple[str, ...]:
    """A value's shape."""
    among = set(along)
    return tuple(axis for axis in axes.tiled if axis in among)


def as_product(axes: CubeAxes, dot: Node) -> tuple[Node, Node, str] | None:
    """The left operand, the right one and the axis between them, if `tl.dot` can take them."""
    result, summed = tiled_axes(axes, dot.along), tiled_axes(axes, dot.over)
    if len(result) != 2:
        return None
    for left, right in (dot.args, dot.args[::-1]):
        if result[1] not in left.along and result[0] not in right.along:
            return left, right, summed[0]
    return None


def turned_matrices(step: StepGraphs, graph: Graph, axes: CubeAxes) -> set[tuple[str, ...]]:
    """The operands that are loaded as the spec declares them, and transposed for the product.

    Ascend's cube does that on the way in. A load across the memory's order would go through the UB.
    """
    orders: dict[tuple[str, ...], tuple[str, ...]] = {}
    for port, declared in step.declared_axes.items():
        if port not in graph.stores:
            subscripted = step.accesses[port].subscripts
            order = tuple(axis for axis in declared if axis in axes.tiled and axis not in subscripted)
            orders.setdefault(tiled_axes(axes, order), order)
    results = {tiled_axes(axes, dot.along) for dot in graph.leaves("dot")}
    return {shape for shape, order in orders.items() if order != shape and shape not in results}


def needs_of(step: StepGraphs, family: Family, axes: CubeAxes, stage: Stage) -> Needs:
    products = []
    for dot in stage.graph.leaves("dot"):
        if product := as_product(axes, dot):
            rows, columns = tiled_axes(axes, dot.along)
            products.append((rows, product[2], columns))
    turned = turned_matrices(step, family.graph, axes)
    transposed = []
    for _, summed, columns in products:
        shape = tiled_axes(axes, (summed, columns))
        if (shape[::-1] if shape in turned else shape) == (columns, summed):
            transposed.append((summed, columns))
    loads = [let.node for let in loads_in(flattened([*stage.prologue, *stage.body]))]
    operands = {arg for dot in stage.graph.leaves("dot") for arg in dot.args}
    computed = [node for node in stage.graph.nodes if not (node.op == "load" and node in operands)]
    spans = [*(node.along for node in computed), *_multiplied(stage.graph, axes)]
    return Needs(
        tuple(products),
        _matrices(axes, (node.along for node in loads if axes.depth in node.along)),
        _matrices(axes, (node.along for node in loads if axes.depth not in node.along and node in operands)),
        tuple(dict.fromkeys(_matrices(axes, spans))),
        tuple(dict.fromkeys(transposed)),
    )


def _matrices(axes: CubeAxes, spans: Iterable[frozenset[str]]) -> tuple[Matrix, ...]:
    shapes = (tiled_axes(axes, span) for span in spans)
    return tuple((shape[0], shape[1]) for shape in shapes if len(shape) == 2)


def _depth(stage: Stage, reduced: Sequence[str]) -> str:
    """The last reduced axis, preferring one along which no subscript varies."""
    subscripts = [arg for node in stage.graph.leaves("load") for arg in node.args]
    candidates = [axis for axis in reduced if axis != OUTER_REST]
    return max(reversed(candidates), key=lambda axis: not any(axis in node.along for node in subscripts))


def _free_axes(graph: Graph, grid: Sequence[str], row: frozenset[str]) -> tuple[str | None, str | None]:
    """The last axis of the grid that only one operand has, and the last that only the other has."""
    dots = graph.leaves("dot")
    dot = next((node for node in dots if node.over == row), dots[0])
    has_scores = [graph.derives_from(arg, "dot") for arg in dot.args]
    a, b = dot.args[::-1] if has_scores[1] else dot.args
    rows, columns = _last_of(grid, a.along - b.along), _last_of(grid, b.along - a.along)
    if any(has_scores):  # the scores are the left operand, whatever the order of the output's axes
        return rows, columns
    if rows and columns:  # columns are best the last axis of the output
        return (rows, columns) if grid.index(rows) < grid.index(columns) else (columns, rows)
    return (None, rows or columns) if dot.over == row else (rows or columns, None)


def _last_of(grid: Sequence[str], among: frozenset[str]) -> str | None:
    return next((axis for axis in reversed(grid) if axis in among), None)


def _spans(graph: Graph, axes: CubeAxes) -> list[frozenset[str]]:
    """The axes of each value that the kernel would have."""
    spans = [node.along if node.op == "dot" else node.along | node.over for node in graph.nodes]
    return [*spans, *_multiplied(graph, axes), *(along for _, along in graph.space.outputs)]


def _multiplied(graph: Graph, axes: CubeAxes) -> list[frozenset[str]]:
    """Those of the products that are left to the vector unit."""
    return [dot.along | dot.over for dot in graph.leaves("dot") if not as_product(axes, dot)]
