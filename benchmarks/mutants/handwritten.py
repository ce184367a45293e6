"""A test in the usual hand-written style: each dtype on normal random values of one shape."""

import numpy as np

from benchmarks.mutants.routes import Route
from opreg.dtypes import FLOATS
from opreg.op import Op, Variant
from opreg.testing import Case, acceptance
from opreg.testing.sketch import Sketch
from opreg.testing.values import declared_range

SHAPE, TOLERANCE = (72, 71), 1e-3


def cases(op: Op, variants: list[Variant]) -> list[Case]:
    return [case for variant in variants if (case := Sketch(SHAPE).fit(op, variant))]


def check(route: Route, case: Case) -> None:
    """The tolerance starts from any right result."""
    op, rng = case.op, np.random.default_rng(0)
    inputs, outputs = case.draw(), case.poisoned_outputs()
    for array in (x for name, x in inputs.items() if x is not None and not declared_range(op, name)):
        noise = rng.standard_normal(array.shape)
        is_float, is_bool = array.dtype.name in FLOATS, array.dtype == bool
        array[...] = noise if is_float else noise > 0 if is_bool else (10 * noise).astype(np.int64)
    expected = acceptance(op, inputs, case.attrs)
    outputs |= {name: inputs[source] for name, source in case.aliases.items()}
    route.plain_kernel(op)(inputs, case.attrs, outputs)
    for name, bounds in expected.items():
        got, lower, upper = (x.astype(float) for x in (outputs[name], bounds.lower, bounds.upper))
        is_close = np.isclose(got, np.clip(got, lower, upper), rtol=TOLERANCE, atol=TOLERANCE)
        assert (is_close | (bounds.nan & np.isnan(got))).all(), f"{name}: elements are wrong"
