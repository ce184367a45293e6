"""Find formulas that lose so many digits that their acceptance intervals would pass a wrong kernel."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from opreg.dtypes import FLOATS, Array
from opreg.ir import TOPK
from opreg.op import Op, Variant
from opreg.testing import Bounds, acceptance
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
    inputs, rng, settled = case.draw(), np.random.default_rng(0), _choices(op, variant)
    # A dot's bound is a share of its products' size, so its tests draw no large ones that cancel.
    for description, probe in list(PROBES.items())[: 1 if "dot" in op.forms else None]:
        for name, array in inputs.items():
            if array is not None and array.dtype.name in FLOATS and not op.spec.inputs[name].range:
                array[...] = probe(rng.standard_normal(array.shape))
        for name, bounds in acceptance(op, inputs, case.attrs).items():
            if name not in settled and (share := _share_wide(bounds)) > MOST:
                settled.add(name)
                yield (
                    f"`{name}` is ill-conditioned: on inputs {description}, {share:.0%} of its acceptance "
                    "intervals fix less than two digits, so its tests prove little. "
                    "Look for a difference of nearly equal values"
                )


def _choices(op: Op, variant: Variant) -> set[str]:
    """The outputs that a top-k's order decides. Near ties leave them open, though no digit is lost."""
    graph = variant.graph
    return {
        op.port_tensors[port]
        for port, node in graph.stores.items()
        if any(each.op == "topk_indices" for each in graph.needed_for([node]))
        or (node.dtype not in FLOATS and any(each.op in TOPK for each in graph.needed_for([node])))
    }


def _share_wide(bounds: Bounds) -> float:
    with np.errstate(all="ignore"):
        lower, upper = bounds.lower.astype(np.float64), bounds.upper.astype(np.float64)
        step = 2.0**-100 if bounds.lower.dtype.name in FLOATS else 1  # underflow, or a tie in rounding
        is_wide = upper - lower > np.maximum(WIDE * np.minimum(abs(lower), abs(upper)), step)
        is_wide |= np.isposinf(upper - lower)
    return float(is_wide.sum() / max((~np.isnan(lower)).sum(), 1))
