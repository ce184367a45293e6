"""Find work that only the rare side of a choice for each row needs, so that a tile can skip it.

layer_norm corrects its mean with one more sum, but only in a row whose spread is tiny beside that mean.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from opreg.ir import Graph, Node
from opreg.schedule import Finish, Loop, Start, Statement, lets_in
from opreg.schedule.gates import Gate
from opreg.schedule.program import IS_CENTRED


class Guard(NamedTuple):
    """A block in three pieces. Where `condition` holds for no row, each of `choices` is its false side."""

    condition: Node
    choices: tuple[Node, ...]
    before: tuple[Statement, ...]
    guarded: tuple[Statement, ...]
    after: tuple[Statement, ...]


class RareBranch(NamedTuple):
    """A block in three pieces, around a loop. Where `gate` is open for no row, `reductions` stay empty."""

    gate: Gate
    reductions: tuple[Node, ...]
    before: Sequence[Statement]
    guarded: Sequence[Statement]
    after: Sequence[Statement]


def find_rare_branch(statements: Sequence[Statement]) -> RareBranch | None:
    for position, loop in enumerate(statements):
        if isinstance(loop, Loop) and loop.rare_gate:
            starts, finishes = [*map(Start, loop.reductions)], [*map(Finish, loop.reductions)]
            before = [statement for statement in statements[:position] if statement not in starts]
            after = [statement for statement in statements[position + 1 :] if statement not in finishes]
            return RareBranch(loop.rare_gate, loop.reductions, before, [*starts, loop, *finishes], after)
    return None


def deciding_totals(graph: Graph, tensors: Collection[str]) -> set[Node]:
    """The sums of partial results that decide whether a split variance takes its second loop."""
    tests = [node for node in graph.nodes if node.name == IS_CENTRED]
    sums = [node for node in graph.needed_for(tests) if (node.op, node.dtype) == ("sum", "float32")]
    return {node for node in sums if node.args[0].op == "load" and node.args[0].value not in tensors}


def find_guard(graph: Graph, statements: Sequence[Statement]) -> Guard | None:
    """The first that saves a reduction, in the body of a held stage."""
    lets = lets_in(statements)
    wheres = [let.node for let in lets if let.node.op == "where"]
    for condition in dict.fromkeys(node.args[0] for node in wheres):
        choices = tuple(node for node in wheres if node.args[0] is condition)
        if graph.space.groups[-1].axes[0] in condition.along:
            continue
        if any(choice.args[2].along != choice.along for choice in choices):
            continue  # the two sides would be tiles of different shapes
        plain = [condition, *(choice.args[2] for choice in choices)]
        always = set(graph.needed_for([*graph.stores.values(), *plain], known=choices))
        rare = {node for node in graph.nodes if node not in always}
        later: set[Node] = set()
        for node in graph.nodes:
            if node in always and any(arg in later or arg in rare for arg in node.args):
                later.add(node)
        is_circular = not later.isdisjoint(arg for node in rare for arg in node.args)
        if is_circular or not rare.isdisjoint(plain) or not any(node.reduces for node in rare):
            continue
        # What neither side needs may as well stay after both, where it is.
        early = set(graph.needed_for([*rare, *plain]))
        before = tuple(let for let in lets if let.node in early and let.node not in rare)
        guarded = tuple(let for let in lets if let.node in rare)
        after = tuple(statement for statement in statements if statement not in before + guarded)
        return Guard(condition, choices, before, guarded, after)
    return None
