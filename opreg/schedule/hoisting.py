"""For a backend that gives one axis of the grid a loop of its own, so that a core keeps what it shares."""

from collections.abc import Collection, Iterable

from opreg.ir import Node
from opreg.runtime.dispatch import Group
from opreg.schedule.program import Let, Loop, Statement


def looping_over(
    group: Group, statements: Iterable[Statement], staying: Collection[Node] = ()
) -> tuple[Statement, ...]:
    """The values that do not change along a group, and then a loop over it with the rest of a held body."""
    before: list[Statement] = []
    body: list[Statement] = []
    inside = set(staying)
    for statement in statements:
        node = statement.node if isinstance(statement, Let) else None
        if node and node.along.isdisjoint(group.axes) and inside.isdisjoint((node, *node.args)):
            before.append(Let(node))  # its gate may vary along the loop
            continue
        body.append(statement)
        if node:
            inside.add(node)
    return *before, Loop(group, tuple(body))
