"""Find formulas that lose so many digits that their acceptance intervals would pass a wrong kernel."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from opreg.dtypes import FLOATS, Array
from opreg.ir import Graph
from opreg.op import Op
from opreg.testing.acceptance import acceptance, intermediates
from opreg.testing.frame import Input
from opreg.testing.sketch import Sketch

SHAPE = (4, 64)
WIDE = 2.0**-4  # relative width: barely one digit is pinned down
MOST = 0.75  # over half, since a function such as gelu may be loose on one side of zero

# A sound formula loses 3 of float32's 7 digits to these inputs. One that squares them before cancelling
# loses all.
PROBES: Mapping[str, Callable[[Array], Array]] = {
    "of about 1": lambda noise: noise,
    "near 1000 that differ by about 1": lambda noise: 1000 + noise,
    "of about 1e-6": lambda noise: 1e-6 * noise,
}


def ill_conditioned(op: Op) -> Iterator[str]:
    """A warning for each output that is mostly loose on some probe."""
    floating = [v for v in op.variants if v.formula and any(v.tensors[x] in FLOATS for x in op.spec.inputs)]
    variant = max(floating, key=lambda v: list(v.tensors.values()).count("float32"), default=None)
    if variant is None or (case := Sketch(SHAPE).fit(op, variant)) is None:
        return
    inputs, rng, warned = case.draw(), np.random.default_rng(0), set[str]()
    # A dot's bound is a share of its products' size, so its tests draw no large ones that cancel.
    for description, probe in list(PROBES.items())[: 1 if "dot" in op.forms else None]:
        for name, array in inputs.items():
            if array is not None and array.dtype.name in FLOATS and not op.spec.inputs[name].range:
                array[...] = probe(rng.standard_normal(array.shape))
        skipped = warned | _tied(op, variant.graph, inputs, case.attrs)
        for name, bounds in acceptance(op, inputs, case.attrs).items():
            if name not in skipped and (share := _share_wide(bounds.lower, bounds.upper)) > MOST:
                warned.add(name)
                yield (
                    f"`{name}` is ill-conditioned: on inputs {description}, {share:.0%} of its acceptance "
                    "intervals fix less than two digits, so its tests prove little. "
                    f"Look for a difference of nearly equal values{_or_repeats(variant.graph)}"
                )


def _or_repeats(graph: Graph) -> str:
    return ", or for a `scatter` whose indices repeat (see `unique`)" if graph.leaves("scatter") else ""


def _tied(op: Op, graph: Graph, inputs: Mapping[str, Input], attrs: Mapping[str, Any]) -> set[str]:
    """The outputs behind which a top-k cannot order values, though those have lost no digit."""
    if not (choices := graph.leaves("topk_indices")):
        return set()
    values = intermediates(op, inputs, attrs, [*choices, *(node.args[0] for node in choices)])
    ties = {
        node
        for node in choices
        if _share_wide(values[node].low, values[node].high) > 1 - MOST
        and _share_wide(values[node.args[0]].low, values[node.args[0]].high) < 1 - MOST
    }
    stores = graph.stores.items()
    return {op.port_tensors[port] for port, node in stores if ties.intersection(graph.needed_for([node]))}


def _share_wide(low: Array, high: Array) -> float:
    with np.errstate(all="ignore"):
        lower, upper = low.astype(np.float64), high.astype(np.float64)
        step = 1 if low.dtype.kind in "biu" else 2.0**-100  # a tie in rounding, or underflow
        is_wide = upper - lower > np.maximum(WIDE * np.minimum(abs(lower), abs(upper)), step)
        is_wide |= np.isposinf(upper - lower)
    return float(is_wide.sum() / max((~np.isnan(lower)).sum(), 1))
