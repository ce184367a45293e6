"""Draw inputs that find faults: the whole range, special values, ties, and one scale for each row."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from opreg.dtypes import INTEGER_RANGES, ITEMSIZE, Array, DType, float_info, numpy_dtype
from opreg.ir import SCATTERS
from opreg.op import Op
from opreg.runtime.dispatch import Plan
from opreg.spec.range_ends import value_of_end
from opreg.testing import ranged
from opreg.testing.frame import Frame
from opreg.testing.spreads import SPREADS, spread_rows

_ORDINARY_ROWS = ("plain", "negative, peak last", "positive, trough last", "ties", "offset", "large", "small")
_SPECIAL_ROWS = (
    "nan",
    "-inf first",
    "constant",
    "one nonzero",
    "one zero",
    "inf",
    "zeros",
    "extremes",
    "all -inf",
)
# Two ordinary rows come before each special one, so that a few rows already prove something.
ROW_KINDS = tuple(
    kind
    for k, special in enumerate(_SPECIAL_ROWS)
    for kind in (_ORDINARY_ROWS[2 * k % 7], _ORDINARY_ROWS[(2 * k + 1) % 7], special)
)
# Those for which a kernel has code apart, close together for a program that takes few rows.
RARE_ROWS = (
    *("offset", "constant", "inf", "huge", "all -inf", "one nonzero", "extremes", "zeros", "one zero"),
    *("rising", "falling", "small", "nan last", "nan in zeros", "-inf in zeros"),
)
KINDS_BY_DATA: Mapping[str | None, Sequence[str]] = {"rare": RARE_ROWS, "spreads": SPREADS}
NOT_FINITE = {"nan": math.nan, "inf": math.inf, "neginf": -math.inf}
FLAW_KINDS = (*NOT_FINITE, "extremes")
MIXED = "mixed"  # a flaw with all that is NOT_FINITE
FEW = {"fewnan": math.nan, "fewneginf": -math.inf}  # so few that none hides another
PLANTED_FLAWS = (*FEW, "scaled", "halfway")  # these change one port, once all values are drawn
INDEX_FLAWS = ("below", "above", "repeated", "far")


class Flaw(NamedTuple):
    """Special values of one kind in one input. One NaN weight can spoil a whole case, so it gets its own."""

    input: str
    kind: str  # MIXED, or one of FLAW_KINDS, PLANTED_FLAWS or INDEX_FLAWS
    part: int = 0  # of the input's ports, the one that gets a planted flaw


def fill(
    op: Op,
    plan: Plan,
    arrays: Mapping[str, Array],
    rng: Generator,
    flaw: Flaw | None = None,
    first_kind: int = 0,
    is_plain: bool = False,
    kinds: Sequence[str] = ROW_KINDS,
) -> None:
    """The first row is of the kind at `first_kind` in `kinds`, and the others follow, or all are plain."""
    with np.errstate(all="ignore"):
        if is_plain or op.spec.semantics is None:
            # Without a formula there is no telling what mixes with what, so the values stay moderate.
            for array in arrays.values():
                array[...] = _row("plain", array.dtype.name, (1, array.size), rng).reshape(array.shape)
        else:
            in_order = [*kinds[first_kind:], *kinds[:first_kind]]
            _fill_ports(op, Frame(op, plan), arrays, rng, in_order, in_turns=kinds is ROW_KINDS)
        for name, array in arrays.items():
            if flaw and flaw.input == name and flaw.kind not in INDEX_FLAWS:
                _sprinkle(array, flaw.kind, rng)
            if (limits := drawn_range(op, plan, name)) and array.size:
                ranged.fill(op, plan, name, array, limits, rng)
                if flaw and flaw.input == name and flaw.kind == "far":
                    places = _some_places(array, rng, least=min(array.size // 2, 6))
                    array[places] = np.resize(_far_indices(array.dtype.name), np.count_nonzero(places))
                elif flaw and flaw.input == name and flaw.kind in INDEX_FLAWS:
                    wrong = {"below": -1, "above": limits[1], "repeated": array.max()}
                    array[_some_places(array, rng)] = wrong[flaw.kind]


@lru_cache(maxsize=64)
def index_inputs(op: Op) -> Mapping[str, str]:
    """The inputs whose elements are indices as they stand, each with the axis that it indexes."""
    found = {}
    for node in (node for variant in op.variants if variant.formula for node in variant.formula.nodes):
        if node.op in ("gather", *SCATTERS):
            index = node.args[1]
            while index.op in ("cast", "gather"):
                index = index.args[0]
            if index.op == "load":
                found[op.port_tensors[index.value]] = node.at[0]
    return found


def declared_range(op: Op, name: str) -> Sequence[float | str] | None:
    """An input's `range`. An index that has none gets that of its axis."""
    if op.spec.inputs[name].range or not op.forms or name not in index_inputs(op):
        return op.spec.inputs[name].range
    return 0, index_inputs(op)[name]


def drawn_range(op: Op, plan: Plan, name: str) -> tuple[float, float] | None:
    """In one call. The second end is excluded."""
    if not (limits := declared_range(op, name)):
        return None
    named = {**plan.scalars, **plan.extents}
    low, high = (value_of_end(end, named) for end in limits)
    return low, high


def can_be_drawn(op: Op, plan: Plan, name: str) -> bool:
    """Whether an input's range has a value for each of its elements."""
    dtype, shape, _ = plan.tensors[name]
    if not (limits := drawn_range(op, plan, name)) or 0 in shape:
        return True
    low, high = limits
    if dtype not in INTEGER_RANGES:
        return low < high
    first, last = ranged.integer_ends(low, high, dtype)
    if op.spec.inputs[name].unique and first >= 0:
        return last - first + 1 >= ranged.count_unique(op, name, plan.extents)
    return first <= last


def special_values(dtype: DType) -> Array:
    if dtype in INTEGER_RANGES:
        low, high = INTEGER_RANGES[dtype]
        bits = 8 * ITEMSIZE[dtype]
        # Past 2**11, 2**24 and 2**53, a detour through a float loses the last bit.
        sizes = [
            0,
            1,
            2,
            7,
            bits - 1,
            bits,
            *(2**k + d for k in (11, 24, 53) for d in (0, 1)),
            2**32,
            high - 1,
            high,
        ]
        values = {value for size in sizes for value in (size, -size, low) if low <= value <= high}
        return np.array(sorted(values), dtype)
    info = float_info(numpy_dtype(dtype))
    tiny, normal, step, largest = map(float, (info.smallest_subnormal, info.tiny, info.eps, info.max))
    magnitudes = [
        0.0,
        tiny,
        normal,
        0.5,
        1.0,
        1 + step,
        1.5,
        2.0,
        2.5,
        3.0,
        100.0,
        0.5 / step + 0.5,
        largest,
        math.inf,
    ]
    return np.array([*(sign * size for size in magnitudes for sign in (1, -1)), math.nan], numpy_dtype(dtype))


def _fill_ports(
    op: Op, frame: Frame, arrays: Mapping[str, Array], rng: Generator, kinds: Sequence[str], in_turns: bool
) -> None:
    ports: list[Array] = []
    for operand in op.signature.inputs:
        if operand.name in arrays and arrays[operand.name].size:
            ports += frame.ports(operand, arrays[operand.name]).values()
    # An expanded tensor has one element where it seems to have many.
    ports = [
        port[tuple(slice(None if stride else 1) for stride in port.strides)] for port in ports if port.size
    ]
    if frame.reduced:
        _fill_rows(ports, len(frame.kept), rng, kinds, in_turns)
    else:
        _fill_elements(ports, rng)


def _sprinkle(array: Array, kind: str, rng: Generator) -> None:
    if kind in NOT_FINITE:
        choices = np.array([NOT_FINITE[kind]], array.dtype)
    elif kind == MIXED:
        choices = np.array(list(NOT_FINITE.values()), array.dtype)
    else:
        choices = special_values(array.dtype.name)
        finite = rng.permutation(choices[np.isfinite(choices.astype(float))])
        choices = np.concatenate([np.zeros(1, array.dtype), finite])
    hit = _some_places(array, rng, least=len(NOT_FINITE) if kind == MIXED else 1)
    array[hit] = np.resize(choices, np.count_nonzero(hit))


def _far_indices(dtype: DType) -> Array:
    """Out of any range, though a cast to a narrower type would bring some back into it."""
    lowest, highest = INTEGER_RANGES[dtype]
    far = [2**31, 2**32, 1 - 2**32, highest, lowest or highest, -2]
    return np.array([index for index in far if lowest <= index <= highest], dtype)


def _some_places(array: Array, rng: Generator, least: int = 1) -> Array:
    """About one in eight."""
    return np.asarray(rng.permutation(array.size).reshape(array.shape) <= max(array.size // 8, least - 1))


def _fill_elements(ports: Sequence[Array], rng: Generator) -> None:
    """Ports of one shape are drawn together, so that their special values meet in every pairing."""
    drawn: list[Array] = []
    for port in ports:
        values = _mixture(port.dtype.name, port.size, rng).reshape(port.shape)
        if drawn and drawn[0].dtype == port.dtype:
            first = drawn[0][tuple(slice(extent) for extent in port.shape)]
            values = np.where(rng.random(port.shape) < 0.08, first, values)
        drawn.append(values)
    for shape in dict.fromkeys(port.shape for port in ports):
        group = [values.reshape(-1) for values in drawn if values.shape == shape]
        size, patterns = math.prod(shape), 256 ** group[0].itemsize
        if len(ports) == 1 and size >= patterns > 256:
            group[0][:patterns] = rng.permutation(patterns).astype(np.uint16).view(group[0].dtype)
            continue
        specials = [special_values(values.dtype.name) for values in group]
        every_pair = np.argwhere(np.ones([len(choices) for choices in specials[:2]]))
        pairs = rng.permutation(every_pair)[: size // 2]
        places = rng.choice(size, len(pairs), replace=False)
        for k, (target, choices) in enumerate(zip(group, specials, strict=True)):
            target[places] = choices[pairs[:, k]] if k < 2 else rng.choice(choices, len(places))
    for port, values in zip(ports, drawn, strict=True):
        port[...] = values


def _mixture(dtype: DType, count: int, rng: Generator) -> Array:
    if dtype == "bool":
        return np.asarray(rng.random(count) < 0.5)
    any_bits = np.frombuffer(rng.bytes(count * ITEMSIZE[dtype]), numpy_dtype(dtype))
    if dtype in INTEGER_RANGES:
        shortened = any_bits >> rng.integers(0, 8 * ITEMSIZE[dtype], count).astype(dtype)
        kinds, shares = [any_bits, shortened, rng.integers(-9, 10, count)], [0.35, 0.35, 0.3]
    else:
        normal = rng.standard_normal(count)
        kinds = [
            np.where(np.isnan(any_bits.astype(np.float32)), np.nan, any_bits.astype(np.float32)),
            rng.uniform(-1, 1, count),
            normal * 3,
            abs(normal) * 5,
            normal * 2.0 ** rng.integers(-14, 15, count),
            rng.integers(-16, 17, count) / 2,
        ]
        shares = [0.15, 0.2, 0.2, 0.2, 0.15, 0.1]
    stacked = np.stack([kind.astype(numpy_dtype(dtype)) for kind in kinds])
    return np.asarray(stacked[rng.choice(len(kinds), count, p=shares), np.arange(count)])


def _fill_rows(
    ports: Sequence[Array], kept_rank: int, rng: Generator, kinds: Sequence[str], in_turns: bool
) -> None:
    """The ports that have most rows get each kind of row at once, or in turns while the others are plain."""
    counts = [math.prod(port.shape[:kept_rank]) for port in ports]
    takers = [position for position, count in enumerate(counts) if count == max(counts)]
    period = len(kinds) * (len(takers) if in_turns else 1)
    for position, (port, rows) in enumerate(zip(ports, counts, strict=True)):
        values = _row("plain", port.dtype.name, (rows, port.size // rows), rng)
        if position in takers:
            first = takers.index(position) * len(kinds) % period
            for row, kind in zip(range(first, rows), kinds, strict=False):
                values[row::period] = _row(kind, port.dtype.name, values[row::period].shape, rng)
        port[...] = values.reshape(port.shape)


def _row(kind: str, dtype: DType, shape: tuple[int, ...], rng: Generator) -> Array:
    (rows, length), is_float = shape, dtype not in INTEGER_RANGES
    if kind in SPREADS and is_float:
        return spread_rows(kind, dtype, shape, rng)
    limits: tuple[Any, Any] = INTEGER_RANGES.get(dtype, (-math.inf, math.inf))
    lowest, highest = limits
    if is_float:
        exponents = {"large": (6, 11), "small": (-12, -6)}.get(kind, (-2, 3))
        values = rng.standard_normal(shape) * 2.0 ** rng.integers(*exponents, (rows, 1))
    else:
        reach = highest if kind in ("large", "extremes", "rising", "falling") else min(highest, 100)
        values = rng.integers(max(lowest, -reach), reach, shape, endpoint=True)
    one: tuple[Any, ...] = (np.arange(rows), rng.choice([0, length // 2, length - 1], rows))
    match kind:
        case "negative, peak last" | "positive, trough last":
            values = abs(values) + 2
            values[:, -1] = 1
            values *= 128 if is_float else 1  # so far from a padding of zero that exp underflows
            values = -values if kind.startswith("negative") else values
        case "rising" | "falling":
            values = np.sort(abs(values) if is_float else values)[:, :: 1 if kind == "rising" else -1]
        case "ties":
            values = rng.integers(max(lowest, -2), 3, shape)
        case "offset" if is_float:
            values += 8 * values.std()
        case "huge" if is_float:
            values = (values + 8 * values.std()) * (2.0**8 if dtype == "float16" else 2.0**52)
        case "nan" | "inf" if is_float:
            values[one] = float(kind)
        case "nan last" if is_float:
            values[:, -1] = np.nan
        case "nan in zeros" | "-inf in zeros" if is_float:
            values[...] = 0
            values[one] = float(kind.split()[0])
        case "-inf first" if is_float:
            values[:, : length - 2] = -np.inf
            values[:, length - 2 :] -= 200  # so that a kernel which takes -inf for 0 makes exp underflow
        case "constant":
            values[...] = values[:, :1] * (1000 if is_float else 1)
        case "all -inf" if is_float:
            values[...] = -np.inf
        case "one nonzero" | "one zero" | "zeros":
            values[...] = kind == "one zero"
            values[one] = kind == "one nonzero"
        case "extremes":
            return np.asarray(rng.choice(special_values(dtype), shape))
    return values.astype(numpy_dtype(dtype))
