"""What `check` says of a formula that is right, but could be written to run faster."""

import itertools
from collections.abc import Iterator

from opreg.ir import Node
from opreg.op import Op
from opreg.runtime.dispatch import REST
from opreg.schedule.frames import LONGEST_NESTED


def hidden_matmuls(op: Op) -> Iterator[str]:
    """A warning for each line with a `sum(a * b, K)` that is a matrix product."""
    sums = [node for variant in op.variants if variant.formula for node in variant.graph.leaves("sum")]
    for line, axes in dict.fromkeys(
        (node.line, tuple(sorted(node.over))) for node in filter(_is_matmul, sums)
    ):
        written = axes[0] if len(axes) == 1 else f"({', '.join(axes)})"
        yield (
            f"`{line}` has a matrix product, which runs on the vector unit as written; "
            f"`dot(a, b, {written})` is `sum(a * b, {written})` on the matrix unit"
        )


def stored_scores(op: Op) -> Iterator[str]:
    """A warning for each axis that keeps attention from being one loop, since nothing bounds it."""
    bounded, axes, of_values = dict(op.signature.bounds), [], []
    for graph in (variant.graph for variant in op.variants if variant.formula):
        for weighted in graph.leaves("dot"):
            peaks = [n for n in graph.needed_for([weighted]) if n.op == "amax" and n.over == weighted.over]
            scores = [n for n in graph.needed_for(peaks) if n.op == "dot" and weighted.over <= n.along]
            axes += [axis for dot in scores if len(dot.over) == 1 for axis in dot.over]
            if scores and op.spec.backward:  # the weights' gradient is a dot along the values' own axis
                of_values += sorted(weighted.along.difference(*(node.along for node in (*scores, *peaks))))
    for axis in dict.fromkeys(axes):
        if axis not in bounded and axis != REST:
            yield (
                f"the scores go through memory, since `{axis}` may have any length; "
                f"`axes: {{{axis}: {{max: {LONGEST_NESTED}}}}}` or less makes attention one flash kernel"
            )
    for axis in dict.fromkeys(of_values):
        if axis not in (*bounded, *axes, REST):
            yield (
                f"the scores' gradient goes through memory, since `{axis}` may have any length; "
                f"`axes: {{{axis}: {{max: {LONGEST_NESTED}}}}}` or less keeps it on the chip"
            )


def _is_matmul(total: Node) -> bool:
    """Two factors span the summed axes, and each has an axis that the other lacks."""
    factors = [node.along for node in _factors(total.args[0]) if total.over <= node.along]
    return any(a - b and b - a for a, b in itertools.combinations(factors, 2))


def _factors(product: Node) -> set[Node]:
    """With the partial products, since `a * scale` may be one operand."""
    found, pending = {product}, [product]
    while pending:
        if (node := pending.pop()).op == "mul":
            pending += set(node.args) - found
            found.update(node.args)
    return found
