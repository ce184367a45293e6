"""Give a written-out case its ranges of values, and the least bounds that hold its acceptance intervals."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from opreg.dtypes import FLOATS, INTEGER_RANGES, Array, numpy_dtype
from opreg.emit.lining import Lining
from opreg.runtime.dispatch import REST, rest_axes, shape_of
from opreg.runtime.dispatch.shapes import rest_rank
from opreg.testing.acceptance import Bounds, before_storing, has_index_outside
from opreg.testing.case import Case
from opreg.testing.standalone import scatters, support
from opreg.testing.values import drawn_range

SEEDS = 3
MOST_TIES = 500  # that a case lists
ANY_BYTE = 255  # as a `step`
_JUMP, _MOST_JUMPS = 64, 1 / 16  # how many times the usual error, and in how many of the elements
TIGHT = 2.0**-10  # of a typical value; for a case that needs more, other seeds are tried
USELESS = 1 / 8  # likewise; then tamer values are tried too
_FEW_ROUNDOFFS = 2.0**-22


class Values(NamedTuple):
    """How a case's inputs are drawn, unless the spec gives them a range."""

    floats: tuple[float, float] = (-4, 4)
    integers: tuple[int, int] = (-100, 100)
    specials: float = 0
    rise: float = 0
    only_padding: bool = False  # an integer input whose range starts below 0 stays below it
    first_scale: float = 1  # of the first input's floats


class Open(NamedTuple):
    """Why a case cannot be written out."""

    reason: str
    is_about_indices: bool = False


class Calibrated(NamedTuple):
    written: support.Case
    looseness: float  # the error that its loosest output is allowed, as a share of a typical value

    @property
    def is_useful(self) -> bool:
        return self.looseness < USELESS


# For formulas that leave some results open, such as an integer division by zero or the cast of a NaN,
# and for those whose terms cancel, or have sizes too far apart for one `atol`.
_TAME = (Values((-4, 4), (1, 100)), Values((0.25, 1), (1, 8)), Values((1, 4), (1, 3)))


def calibrated(
    case: Case, reference: Callable[..., Any], values: Values, may_be_tamed: bool
) -> Calibrated | Open:
    """The tightest of a few draws, unless the formula leaves some element open in each."""
    found: list[Calibrated] = []
    for attempt in (values, *_TAME) if may_be_tamed else (values,):
        inputs = dict(_inputs(case, attempt))
        for seed in range(SEEDS):
            written = support.Case(reference, inputs, dict(case.attrs), {}, seed, _extents(case))
            bounded = _with_bounds(case, written)
            if isinstance(bounded, Open):
                refusal = bounded
                continue
            found.append(bounded)
            if bounded.looseness <= TIGHT:
                break
        if any(each.is_useful for each in found):
            break
    return min(found, key=lambda each: each.looseness) if found else refusal


def _extents(case: Case) -> dict[str, Any] | None:
    if not case.op.signature.steps:
        return None
    extents = case.plan.extents
    rest = tuple(extents[axis] for axis in rest_axes(rest_rank(extents)))
    signature = case.op.signature.with_words(case.plan.words)
    return {axis: rest if axis == REST else extents[axis] for axis in Lining(signature, "").order}


def _inputs(case: Case, values: Values) -> Iterator[tuple[str, support.Input]]:
    for operand in case.op.signature.inputs:
        dtype, shape = case.variant.tensors[operand.name], case.shapes[operand.name]
        limits = drawn_range(case.op, case.plan, operand.name)
        if shape is None:
            whole = shape_of(operand.shape, case.plan.extents, case.plan.scalars)
            yield operand.name, support.Input(dtype, whole, default=case.plan.constants[operand.name])
        elif dtype in FLOATS:
            is_first = operand is case.op.signature.inputs[0]
            scale = values.first_scale if is_first else 1
            low, high = limits or (scale * values.floats[0], scale * values.floats[1])
            drawn = support.Input(dtype, shape, max(low, -6e4), min(high, 6e4))
            if not limits:
                drawn = drawn._replace(rise=values.rise)
            if not limits and (is_first or not case.op.signature.reduced):  # a NaN weight may spoil every row
                drawn = drawn._replace(specials=values.specials)
            yield operand.name, drawn
        else:
            (low, high), (lowest, highest) = limits or values.integers, INTEGER_RANGES[dtype]
            if dtype == "bool" and not limits:
                low, high = 0, 2
            elif high <= lowest:  # negative values of an unsigned dtype
                low, high = -high, -low
            low, high = math.ceil(max(low, lowest)), min(high, highest + 1)
            if values.only_padding and limits and low < 0:
                high = min(high, 0)
            drawn = support.Input(dtype, shape, low, high, is_sorted=case.op.spec.inputs[operand.name].sorted)
            yield operand.name, scatters.without_repeats(case, operand.name, drawn)


def _with_bounds(case: Case, written: support.Case) -> Calibrated | Open:
    drawn = support.draw(written)
    given = {
        name: None if spec.default is not None else np.asarray(drawn[name]).astype(numpy_dtype(spec.dtype))
        for name, spec in written.inputs.items()
    }
    if has_index_outside(case.op, given, case.attrs):
        return Open("an index falls outside its table", is_about_indices=True)
    with np.errstate(all="ignore"):
        results = support.results(written)
        outputs, looseness = {}, 0.0
        for name, bounds in before_storing(case.op, given, case.attrs, case.leeway).items():
            dtype = case.variant.tensors[name]
            golden = support.rounded(results[name], bounds.lower.dtype.name).reshape(bounds.lower.shape)
            errors = _errors(golden, bounds)
            if errors is None or (
                dtype not in FLOATS and (errors > _steps_allowed(case, written, dtype)).any()
            ):
                return Open(f"the formula leaves some of `{name}` open")
            outputs[name], own = _output(dtype, golden, errors)
            looseness = max(looseness, own)
    return Calibrated(written._replace(outputs=outputs), looseness)


def _steps_allowed(case: Case, written: support.Case, dtype: str) -> int:
    """A quantised value near a tie may round either way. A wider choice of integers would prove nothing.

    The exception is a quantiser's row that has a NaN. Its bytes may be any, but its scale must show it.
    """
    has_specials = any(spec.specials for spec in written.inputs.values())
    has_scale = any(case.variant.tensors[name] in FLOATS for name in case.op.spec.outputs)
    if dtype in ("int8", "uint8") and has_specials and has_scale:
        return ANY_BYTE
    return 0 if dtype == "bool" else 1


def _output(dtype: str, golden: Array, errors: Array) -> tuple[support.Output, float]:
    """With its looseness, which is the share of its ties if that is greater. Mere NaNs say nothing."""
    sizes = np.where(np.isfinite(golden), np.abs(golden.astype(float)), 0)
    typical = float(np.median(sizes[sizes > 0])) if sizes.any() else 1
    if dtype in FLOATS:
        is_tie = _jumps(errors / np.maximum(sizes, typical))
        rtol, atol = _tolerances(errors[~is_tie], sizes[~is_tie])
        step = _rounded_up(errors[is_tie].max(initial=0))
    else:
        is_tie, rtol, atol, most = errors > 0, 0, 0, int(errors.max(initial=0))
        step = ANY_BYTE if most > 1 else most  # the golden of a NaN differs between machines
    ties = np.flatnonzero(is_tie).tolist()
    ties_end = ties[MOST_TIES] if len(ties) > MOST_TIES else None
    gaps = " ".join(map(str, np.diff(ties[:MOST_TIES], prepend=0))) if ties else ""
    output = support.Output(dtype, golden.shape, rtol, atol, gaps, ties_end, step)
    if np.isnan(golden).mean() > 1 - USELESS:
        return output, math.inf
    return output, max(rtol + atol / typical, len(ties) / max(errors.size, 1))


def _jumps(shares: Array) -> Array:
    """The few elements that may be off by far more than the others, as `floor(x / y)` may at x = 3 * y."""
    usual = np.quantile(shares, 1 - _MOST_JUMPS) if shares.size else 0
    return np.asarray(shares > _JUMP * max(usual, _FEW_ROUNDOFFS))


def _errors(golden: Array, bounds: Bounds) -> Array | None:
    """How far each element may be off. None if some element is open, or the golden is no answer."""
    is_finite = np.isfinite(golden)
    is_decided = np.where(
        is_finite,
        np.isfinite(bounds.lower) & np.isfinite(bounds.upper) & ~bounds.nan,
        np.where(
            np.isnan(golden), np.isnan(bounds.lower), (bounds.lower == golden) & (bounds.upper == golden)
        ),
    )
    if not (is_decided & bounds.accepts(golden.astype(bounds.lower.dtype))).all():
        return None
    value, lower, upper = (array.astype(float) for array in (golden, bounds.lower, bounds.upper))
    return np.where(is_finite, np.maximum(abs(value - lower), abs(upper - value)), 0)


def _tolerances(errors: Array, sizes: Array) -> tuple[float, float]:
    """`rtol` serves the usual elements, and `atol` those that cancel."""
    shares = errors[(errors > 0) & (sizes > 0)] / sizes[(errors > 0) & (sizes > 0)]
    rtol = _rounded_up(shares[shares <= 8 * np.median(shares)].max()) if shares.size else 0
    return rtol, _rounded_up((errors - rtol * sizes).max(initial=0))


def _rounded_up(value: float) -> float:
    """To one digit, with a margin."""
    if value <= 0:
        return 0
    exponent = math.floor(math.log10(value))
    return float(f"{math.ceil(1.05 * value / 10.0**exponent)}e{exponent}")
