"""What a forward call keeps for its backward, besides the inputs: the results of long reductions."""

import math
from collections import defaultdict
from collections.abc import Sequence

from opreg.backward.algebra import Algebra
from opreg.ir import Graph, Node
from opreg.runtime.dispatch import Signature, is_parts
from opreg.schedule.pieces import in_order

LONGEST_RECOMPUTED = 1024  # elements, by the spec's bounds


def to_save(algebra: Algebra, forward: Graph, roots: Sequence[Node], signature: Signature) -> list[Node]:
    """Of what the gradients at `roots` need, the nodes to read and not work out again."""

    def is_worth_saving(node: Node) -> bool:
        if node in algebra.outputs.values() and node not in forward.uses:
            return True
        return node not in algebra.adjoints and _is_long(node, signature) and _is_small(node, signature)

    needed = list(in_order(roots, lambda node: () if is_worth_saving(node) else node.args))
    readers: dict[Node, set[Node]] = defaultdict(set)
    for node in (node for node in needed if not is_worth_saving(node)):
        for arg in node.args:
            readers[arg].add(node)

    def last_of_its_size(node: Node) -> Node:
        """Where only `rsqrt(mean + eps)` is read, that is saved, and not the mean."""
        if len(readers[node]) == 1 and node not in forward.roots:
            (reader,) = readers[node]
            is_plain = not (reader.at or reader.over or any(_reads(a) for a in reader.args if a is not node))
            is_number = reader.dtype != "bool" and (reader.op != "convert" or reader.value == reader.dtype)
            if reader in forward.uses and reader.along == node.along and is_plain and is_number:
                return last_of_its_size(reader)
        return node

    return list(dict.fromkeys(last_of_its_size(node) for node in needed if is_worth_saving(node)))


def _is_long(node: Node, signature: Signature) -> bool:
    bounds = dict(signature.bounds)
    extents = [int(axis) if axis.isdigit() else bounds.get(axis, math.inf) for axis in node.over]
    # Other integers may have a dtype that differs from variant to variant.
    has_one_dtype = node.dtype == "float32" or node.op in ("topk_indices", "argmax", "argmin")
    return has_one_dtype and math.prod(extents) > LONGEST_RECOMPUTED


def _is_small(node: Node, signature: Signature) -> bool:
    """A `dot` that no output is as large as, such as attention's scores, is worked out again."""
    if any(axis.isdigit() and is_parts(int(axis)) for axis in node.along):  # no type can say such an axis
        return False
    return node.op != "dot" or any(node.along <= set(output.axes) for output in signature.outputs)


def _reads(node: Node) -> bool:
    return any(each.op == "load" for each in in_order([node], lambda each: each.args))
