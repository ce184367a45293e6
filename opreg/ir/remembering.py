"""Work on a graph once. Most of an op's variants have the same graphs: all float types do."""

from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from opreg.ir.graph import Graph

Rest = ParamSpec("Rest")
Result = TypeVar("Result")


def remembered(
    function: Callable[Concatenate[Graph, Rest], Result],
) -> Callable[Concatenate[Graph, Rest], Result]:
    """For a pure function of a graph and other hashable arguments."""

    @lru_cache(maxsize=512)
    def cached(_labels: Hashable, *args: Any, **keywords: Any) -> Result:
        return function(*args, **keywords)

    @wraps(function)
    def lookup(graph: Graph, /, *args: Any, **keywords: Any) -> Result:
        # Equal graphs may differ in their names, comments and type variables, which a result may show.
        return cached(tuple(node.labels for node in graph.nodes), graph, *args, **keywords)

    return lookup
