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
from opreg.testing.standalone import support
from opreg.testing.values import drawn_range

SEEDS = 3
MOST_TIES = 12  # that a case lists
ANY_BYTE = 255  # as an `atol`
TIGHT = 2.0**-10  # of a typical value; for a case that needs more, other seeds are tried


class Values(NamedTuple):
    """How a case's inputs are drawn, unless the spec gives them a range."""

    floats: tuple[float, float] = (-4, 4)
    integers: tuple[int, int] = (-100, 100)
    specials: float = 0


class Open(NamedTuple):
    """Why a case cannot be written out."""

    reason: str


# For formulas that leave some results open, such as an integer division by zero or the cast of a NaN.
_TAME = (Values((-4, 4), (1, 100)), Values((0.25, 1), (1, 8)), Values((1, 4), (1, 3)))


def calibrated(
    case: Case, reference: Callable[..., Any], values: Values, may_be_tamed: bool
) -> support.Case | Open:
    """The tightest of a few draws, unless the formula leaves some element open in each."""
    for attempt in (values, *_TAME) if may_be_tamed else (values,):
        inputs, found = dict(_inputs(case, attempt)), []
        for seed in range(SEEDS):
            written = support.Case(reference, inputs, dict(case.attrs), {}, seed, _extents(case))
            bounded = _with_bounds(case, written)
            if isinstance(bounded, Open):
                refusal = bounded
                continue
            found.append(bounded)
            if bounded[0] <= TIGHT:
                break
        if found:
            return min(found, key=lambda each: each[0])[1]
    return refusal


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
            low, high = limits or values.floats
            is_spared = case.op.signature.reduced and operand is not case.op.signature.inputs[0]
            specials = 0 if limits or is_spared else values.specials  # one NaN weight may spoil every row
            yield operand.name, support.Input(dtype, shape, max(low, -6e4), min(high, 6e4), specials)
        else:
            (low, high), (lowest, highest) = limits or values.integers, INTEGER_RANGES[dtype]
            if dtype == "bool" and not limits:
                low, high = 0, 2
            elif high <= lowest:  # negative values of an unsigned dtype
                low, high = -high, -low
            low, high, declared = (
                math.ceil(max(low, lowest)),
                min(high, highest + 1),
                case.op.spec.inputs[operand.name],
            )
            is_unique = declared.unique and math.prod(shape) <= high - low
            order = "unique" if is_unique else "sorted" if declared.sorted else ""
            yield operand.name, support.Input(dtype, shape, low, high, order=order)


def _with_bounds(case: Case, written: support.Case) -> tuple[float, support.Case] | Open:
    """With how loose its loosest output is."""
    drawn = support.draw(written)
    given = {
        name: None if spec.default is not None else drawn[name].astype(numpy_dtype(spec.dtype))
        for name, spec in written.inputs.items()
    }
    if has_index_outside(case.op, given, case.attrs):
        return Open("an index falls outside its table")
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
            size = np.abs(golden[np.isfinite(golden)].astype(float))
            if dtype in FLOATS:
                output = support.Output(dtype, golden.shape, *_tolerances(errors, size))
            else:
                output = _integer_output(dtype, golden.shape, errors)
            outputs[name] = output
            typical = float(np.median(size[size > 0])) if size.any() else 1
            looseness = max(looseness, output.rtol + output.atol / typical)
    return looseness, written._replace(outputs=outputs)


def _steps_allowed(case: Case, written: support.Case, dtype: str) -> int:
    """A quantised value near a tie may round either way. A wider choice of integers would prove nothing.

    The exception is a quantiser's row that has a NaN. Its bytes may be any, but its scale must show it.
    """
    has_specials = any(spec.specials for spec in written.inputs.values())
    has_scale = any(case.variant.tensors[name] in FLOATS for name in case.op.spec.outputs)
    if dtype in ("int8", "uint8") and has_specials and has_scale:
        return ANY_BYTE
    return 0 if dtype == "bool" else 1


def _integer_output(dtype: str, shape: tuple[int, ...], errors: Array) -> support.Output:
    most, ties = int(errors.max(initial=0)), np.flatnonzero(errors).tolist()
    atol = ANY_BYTE if most > 1 else most  # the golden of a NaN differs between machines
    ties_end = ties[MOST_TIES] if len(ties) > MOST_TIES else None
    return support.Output(dtype, shape, atol=atol, ties=tuple(ties[:MOST_TIES]), ties_end=ties_end)


def _errors(golden: Array, bounds: Bounds) -> Array | None:
    """How far each finite element may be off. None if some element is open, or the golden is no answer."""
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
    value, lower, upper = (array[is_finite].astype(float) for array in (golden, bounds.lower, bounds.upper))
    return np.asarray(np.maximum(abs(value - lower), abs(upper - value)))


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
