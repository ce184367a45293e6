"""Check a call against an op's signature, collapse its axes and pick a layout.

A kernel sees no shapes, only a `Plan`: the extents of the axes that it keeps and of those that it
reduces, and an offset and strides for each port. All strides and offsets count elements.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

MAX_RANK = 8
LONGEST_UNROLLED = 8
ITEMSIZE = {"bool": 1, "uint8": 1, "int8": 1, "int16": 2, "int32": 4, "int64": 8}
ITEMSIZE |= {"float16": 2, "bfloat16": 2, "float32": 4}
INTEGER_RANGES = {"bool": (0, 1), "uint8": (0, 255)}
INTEGER_RANGES |= {f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)}
LARGEST_FLOATS = {"float16": 65504.0, "bfloat16": 2.0**128 - 2.0**120, "float32": 2.0**128 - 2.0**104}
ALL_AXES = "all"


class Operand(NamedTuple):
    name: str
    dtype: str  # a dtype or a type variable
    shape: tuple[str, ...] = ("...|1",)  # terms such as "N", "C|1", "2*H" and "..."
    default: float | str | None = None  # a number, "lowest" or "highest"
    bare: bool = False  # leading axes may be left out
    reduced: bool = False  # an output that loses the reduced axes, unless keepdim is set


class Attribute(NamedTuple):
    name: str
    type: str  # float, int, bool, axis, dtype, or a type variable
    default: Any = None
    required: bool = False
    min: float | str | None = None
    max: float | str | None = None
    choices: tuple[Any, ...] = ()
    sets: str | None = None  # the type variable that a dtype attribute chooses


class Signature(NamedTuple):
    name: str
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    dtypes: tuple[Mapping[str, tuple[str, ...]], ...] = ({},)  # each row allows all its combinations
    attrs: tuple[Attribute, ...] = ()
    broadcast: str = "numpy"
    layouts: tuple[str, ...] = ("flat", "tiles", "strided")
    reduced: str | None = None  # a named axis, an axis attribute, or ALL_AXES
    keepdim: str | None = None
    indexed: tuple[str, ...] = ()  # axes whose index the formula reads
    sized: tuple[str, ...] = ()  # axes whose extent it reads
    needs_elements: bool = False  # the reduction has no value for an empty axis

    @property
    def parameters(self) -> list[str]:
        return [operand.name for operand in self.inputs] + [attribute.name for attribute in self.attrs]


class View(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Port(NamedTuple):
    """A walk over one tensor. An index port has no tensor: its offset at each point is the index."""

    tensor: str | None
    offset: int
    kept: tuple[int, ...]
    reduced: tuple[int, ...]


class Plan(NamedTuple):
    dtypes: dict[str, str]  # by type variable
    tensors: dict[str, View]  # inputs, then outputs
    constants: dict[str, float]  # inputs left out or given as numbers: pass each as a one-element tensor
    scalars: dict[str, Any]  # attributes, and size_AXIS (int) and count_AXIS (float)
    extents: dict[str, int]  # before collapsing; "..." stands for "...-1", "...-2" and so on
    layout: str
    kept: tuple[int, ...]  # outermost first; never empty
    reduced: tuple[int, ...]  # empty only if the op reduces nothing
    ports: dict[str, Port]
    empty: bool  # no output has an element, so there is nothing to launch


def bind(
    signature: Signature,
    inputs: Sequence[View | float | None],
    attrs: Mapping[str, Any],
    outputs: Sequence[View] | None = None,
    contiguous: bool = False,
) -> Plan:
    """Plan one call, or raise TypeError or ValueError.

    Without `outputs`, the plan says how to allocate them: in the memory order of the first input of
    the same shape, or row-major if `contiguous`.
    """
    try:
        return _bind(signature, inputs, attrs, outputs, contiguous)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{signature.name}: {error}") from None


def check_overlap(signature: Signature, plan: Plan, addresses: Mapping[str, int]) -> None:
    """Allow an output to share memory only with an input that is walked in exactly the same way."""

    def span(name: str) -> range:
        dtype, shape, strides = plan.tensors[name]
        last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
        return range(addresses[name], addresses[name] + (0 not in shape) * (last + 1) * ITEMSIZE[dtype])

    def walk(name: str) -> tuple[range, list[tuple[Any, ...]]]:
        return span(name), [port[1:] for port in plan.ports.values() if port.tensor == name]

    written = [output.name for output in signature.outputs]
    for name in written:
        for other in addresses.keys() - {name}:
            ours, theirs = span(name), span(other)
            shared = max(ours.start, theirs.start) < min(ours.stop, theirs.stop)
            if shared and (other in written or walk(name) != walk(other)):
                raise ValueError(f"{signature.name}: output {name} overlaps {other}; pass a separate tensor")


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(max(extent, 1) for extent in shape[axis + 1 :]) for axis in range(len(shape)))


def factors_of(term: str) -> list[str]:
    return term.removesuffix("|1").split("*")


def is_unrolled(factor: str) -> bool:
    """A short literal axis is not looped over: each position along it is a port of its own."""
    return factor.isdigit() and int(factor) <= LONGEST_UNROLLED


def port_names(operand: Operand) -> list[str]:
    parts = math.prod(int(f) for term in operand.shape for f in factors_of(term) if is_unrolled(f))
    return [operand.name] if parts == 1 else [f"{operand.name}_{part}" for part in range(parts)]


def shape_of(terms: Sequence[str], extents: Mapping[str, int]) -> tuple[int, ...]:
    terms = _spell_out(terms, sum(axis.startswith("...") for axis in extents))
    return tuple(math.prod(int(f) if f.isdigit() else extents[f] for f in factors_of(t)) for t in terms)


_Axis = tuple[str, int, int]  # a term of the signature, with the tensor's extent and stride there


def _bind(
    signature: Signature,
    inputs: Sequence[View | float | None],
    attrs: Mapping[str, Any],
    outputs: Sequence[View] | None,
    contiguous: bool,
) -> Plan:
    given = dict(zip(signature.inputs, inputs, strict=True))
    views = {operand: view for operand, view in given.items() if isinstance(view, View)}
    scalars = _with_defaults(signature, attrs)
    dtypes = _bind_dtypes(signature, views, scalars)
    scalars = {a.name: _convert_attribute(a, scalars[a.name], dtypes) for a in signature.attrs}

    tensors, constants = {}, {}
    for operand, value in given.items():
        dtype = dtypes.get(operand.dtype, operand.dtype)
        tensors[operand.name] = views.get(operand, View(dtype, (), ()))
        if operand not in views:
            constants[operand.name] = _constant(operand, value, dtype)

    aligned = _align(signature, views, scalars)
    extents = _solve_extents(signature, aligned, scalars)
    for attribute in signature.attrs:
        _check_bounds(attribute, scalars[attribute.name], extents)
    reduced = _axes_meant(signature.reduced, extents, scalars) if signature.reduced else []

    if outputs is not None and len(outputs) != len(signature.outputs):
        raise ValueError(f"out has {len(outputs)} tensors, not {len(signature.outputs)}")
    for position, operand in enumerate(signature.outputs):
        terms = _spell_out(operand.shape, sum(axis.startswith("...") for axis in extents))
        if operand.reduced:
            keepdim = signature.keepdim and scalars[signature.keepdim]
            terms = ["1" if t in reduced else t for t in terms if keepdim or t not in reduced]
        dtype, shape = dtypes.get(operand.dtype, operand.dtype), shape_of(terms, extents)
        alike = [v.strides for v in views.values() if v.shape == shape and _is_dense(v) and not contiguous]
        view = View(dtype, shape, alike[0] if alike and 0 not in shape else dense_strides(shape))
        if outputs is not None:
            view = _checked_output(operand.name, outputs[position], view)
        tensors[operand.name] = view
        aligned[operand] = list(zip(terms, shape, view.strides, strict=True))

    empty = all(0 in tensors[operand.name].shape for operand in signature.outputs)
    if signature.needs_elements and not empty and any(extents[axis] == 0 for axis in reduced):
        raise ValueError("the reduced axis is empty, and this reduction has no value for that")
    for name in signature.sized:
        size = math.prod(extents[axis] for axis in _axes_meant(name, extents, scalars))
        scalars |= {f"size_{name}": size, f"count_{name}": float(size)}

    walks = _walks(signature, aligned, extents, scalars)
    layout, kept, across, ports = _collapse(signature, walks, extents, reduced)
    return Plan(dtypes, tensors, constants, scalars, extents, layout, kept, across, ports, empty)


# Dtypes and attributes


def _with_defaults(signature: Signature, attrs: Mapping[str, Any]) -> dict[str, Any]:
    known = {attribute.name: attribute for attribute in signature.attrs}
    for name in sorted(attrs.keys() - known.keys()):
        raise TypeError(f"there is no attribute {name}; it has {', '.join(known) or 'none'}")
    for name in (name for name in known if known[name].required and name not in attrs):
        raise TypeError(f"attribute {name} is required")
    return {name: attrs.get(name, attribute.default) for name, attribute in known.items()}


def _dtype_name(dtype: Any) -> str:
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def _bind_dtypes(
    signature: Signature, views: Mapping[Operand, View], attrs: Mapping[str, Any]
) -> dict[str, str]:
    uses = [(operand.name, operand.dtype, view.dtype) for operand, view in views.items()]
    uses += [(a.name, a.sets, _dtype_name(attrs[a.name])) for a in signature.attrs if a.sets]
    bound: dict[str, str] = {}
    for name, declared, actual in uses:
        expected = declared if declared in ITEMSIZE else bound.setdefault(declared, actual)
        if actual != expected:
            raise TypeError(f"{name} is {actual}, but must be {expected} here; nothing is promoted silently")
    for row in signature.dtypes:
        if all(dtype in row[variable] for variable, dtype in bound.items()):
            for variable in (
                variable for variable in row if variable not in bound and len(row[variable]) > 1
            ):
                raise TypeError(f"at least one input of type {variable} must be a tensor")
            return {variable: bound.get(variable, options[0]) for variable, options in row.items()}
    found = ", ".join(f"{name} is {actual}" for name, declared, actual in uses if declared in bound)
    rows = (", ".join(f"{v} in {'/'.join(row[v])}" for v in bound) for row in signature.dtypes)
    raise TypeError(f"{found}, but the spec has only {'; '.join(rows)}")


def _number(name: str, value: Any, dtype: str) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if dtype not in INTEGER_RANGES:
        return float(value)
    number: Any = value
    low, high = INTEGER_RANGES[dtype]
    if not low <= number <= high or number != int(number):
        raise ValueError(f"{name} is {value}, which {dtype} cannot hold")
    return bool(number) if dtype == "bool" else int(number)


def _constant(operand: Operand, value: Any, dtype: str) -> float:
    if value is not None:
        return _number(operand.name, value, dtype)
    if operand.default is None:
        raise TypeError(f"input {operand.name} is required")
    low, high = INTEGER_RANGES.get(dtype, (-math.inf, math.inf))
    if isinstance(operand.default, str):
        sign, end = (1, high) if operand.default == "highest" else (-1, low)
        return sign * LARGEST_FLOATS[dtype] if dtype in LARGEST_FLOATS else _number(operand.name, end, dtype)
    return _number(operand.name, min(max(operand.default, low), high), dtype)


def _convert_attribute(attribute: Attribute, value: Any, dtypes: Mapping[str, str]) -> Any:
    if attribute.type == "dtype":
        return _dtype_name(value)
    if attribute.type != "axis":
        dtype = {"float": "float32", "int": "int32", "bool": "bool", **dtypes}[attribute.type]
        return _number(attribute.name, value, dtype)
    try:
        if isinstance(value, list | tuple):
            return tuple(map(operator.index, value))
        return None if value is None else operator.index(value)
    except TypeError:
        raise TypeError(f"{attribute.name} must be an integer, a tuple of them, or None") from None


def _check_bounds(attribute: Attribute, value: Any, extents: Mapping[str, int]) -> None:
    low, high = (extents[b] if isinstance(b, str) else b for b in (attribute.min, attribute.max))
    if low is not None and not value >= low:
        raise ValueError(f"{attribute.name} is {value}, but must be at least {low}")
    if high is not None and not value <= high:
        raise ValueError(f"{attribute.name} is {value}, but must be at most {high}")
    if attribute.choices and value not in attribute.choices:
        raise ValueError(f"{attribute.name} is {value}, but must be one of {list(attribute.choices)}")


# Shapes


def _spell_out(terms: Sequence[str], rank: int) -> list[str]:
    """Replace `...` with `rank` axes, numbered from the right as broadcasting aligns them."""
    return [
        spelt
        for term in terms
        for spelt in ([f"...{k}{term[3:]}" for k in range(-rank, 0)] if term in ("...", "...|1") else [term])
    ]


def _align(
    signature: Signature, views: Mapping[Operand, View], attrs: Mapping[str, Any]
) -> dict[Operand, list[_Axis]]:
    """Give each axis of each input the term that describes it."""
    ranks = [len(view.shape) for view in views.values()]
    if max(ranks, default=0) > MAX_RANK:
        raise ValueError(f"an input has {max(ranks)} axes, and the limit is {MAX_RANK}")
    axis = attrs["axis"] if signature.broadcast == "axis" else -1
    if axis != -1 and not 0 <= axis <= max(ranks) - min(ranks):
        raise ValueError(f"axis is {axis}, but must be -1 or from 0 to {max(ranks) - min(ranks)}")
    aligned = {}
    for operand, (_, shape, strides) in views.items():
        named = sum(not term.startswith("...") for term in operand.shape)
        before = max(named - len(shape), 0) if operand.bare else 0
        after = 0 if axis == -1 else max(max(ranks) - len(shape) - axis, 0)
        shape, strides = (1,) * before + shape + (1,) * after, (0,) * before + strides + (0,) * after
        terms = _spell_out(operand.shape, max(len(shape) - named, 0))
        if len(terms) != len(shape):
            raise ValueError(f"{operand.name} has shape {list(shape)}, not [{', '.join(operand.shape)}]")
        aligned[operand] = list(zip(terms, shape, strides, strict=True))
    return aligned


def _solve_extents(
    signature: Signature, aligned: Mapping[Operand, list[_Axis]], attrs: Mapping[str, Any]
) -> dict[str, int]:
    def mismatch(operand: Operand) -> ValueError:
        found = (
            f"{o.name} {[size for _, size, _ in axes]} as [{', '.join(o.shape)}]"
            for o, axes in aligned.items()
        )
        return ValueError(f"the shape of {operand.name} does not fit: {', '.join(found)}")

    ranks = {o: sum(term.startswith("...") for term, _, _ in axes) for o, axes in aligned.items()}
    rank = max(ranks.values(), default=0)
    for operand in (o for o in aligned if "..." in o.shape and ranks[o] != rank):
        raise mismatch(operand)

    declared = [t for o in (*signature.outputs, *signature.inputs) for t in _spell_out(o.shape, rank)]
    names = dict.fromkeys(f for term in declared for f in factors_of(term) if not is_unrolled(f))
    known = {
        name: int(name) if name.isdigit() else attrs[name]
        for name in names
        if name.isdigit() or name in attrs
    }
    uses = [(o, term, size) for o, axes in aligned.items() for term, size, _ in axes]
    # Axes that may be 1 cannot fix an extent for the others, and a product needs all factors but one.
    for operand, term, size in sorted(uses, key=lambda use: ("|" in use[1], "*" in use[1])):
        if size == 1 and "|" in term:
            continue
        unknown = [f for f in factors_of(term) if f not in known and not f.isdigit()]
        product = math.prod(int(f) if f.isdigit() else known.get(f, 1) for f in factors_of(term))
        quotient = size // max(product, 1) if unknown else 1
        if len(unknown) > 1 or product * quotient != size:
            raise mismatch(operand)
        known |= dict.fromkeys(unknown, quotient)
    return {name: known.get(name, 1) for name in names}


def _axes_meant(name: str, extents: Mapping[str, int], attrs: Mapping[str, Any]) -> list[str]:
    """The axes that a named axis, an axis attribute or ALL_AXES stands for in this call."""
    if name in extents:
        return [name]
    axes, dims = list(extents), attrs.get(name)
    if dims is None or dims == ():
        return axes
    rank, dims = max(len(axes), 1), dims if isinstance(dims, tuple) else (dims,)
    if not all(-rank <= dim < rank for dim in dims):
        raise ValueError(f"{name} is {attrs[name]}, but must be from {-rank} to {rank - 1}")
    if len({dim % rank for dim in dims}) < len(dims):
        raise ValueError(f"{name} is {attrs[name]}, which names an axis twice")
    return [axis for position, axis in enumerate(axes) if position in {dim % rank for dim in dims}]


def _by_stride(view: View) -> list[tuple[int, int]]:
    return sorted((stride, size) for size, stride in zip(view.shape, view.strides, strict=True) if size > 1)


def _is_dense(view: View) -> bool:
    axes = _by_stride(view)
    return all(stride == math.prod(size for _, size in axes[:k]) for k, (stride, _) in enumerate(axes))


def _checked_output(name: str, given: View, expected: View) -> View:
    if given.dtype != expected.dtype:
        raise TypeError(f"output {name} is {given.dtype}, but must be {expected.dtype}")
    if given.shape != expected.shape:
        raise ValueError(f"output {name} has shape {list(given.shape)}, but must have {list(expected.shape)}")
    reach = 0
    for stride, size in _by_stride(given) if 0 not in given.shape else ():
        if stride <= reach:
            raise ValueError(f"output {name} has elements that share memory")
        reach += stride * (size - 1)
    return given


# Ports and layout

_Walk = tuple[str | None, int, dict[str, int]]  # tensor, offset, and stride by axis


def _walks(
    signature: Signature,
    aligned: Mapping[Operand, list[_Axis]],
    extents: Mapping[str, int],
    attrs: Mapping[str, Any],
) -> dict[str, _Walk]:
    walks: dict[str, _Walk] = {}
    for operand in (*signature.inputs, *signature.outputs):
        strides, step = {}, 0
        for term, size, stride in aligned.get(operand, ()):
            for factor in reversed(factors_of(term)) if size != 1 else ():
                if not is_unrolled(factor):
                    strides[factor] = stride
                elif factor != "1":
                    step = stride
                stride *= int(factor) if factor.isdigit() else extents[factor]
        walks |= {port: (operand.name, k * step, strides) for k, port in enumerate(port_names(operand))}
    for name in signature.indexed:
        axes = _axes_meant(name, extents, attrs)
        shape = [extents[axis] for axis in axes]
        if math.prod(shape) >= 2**31:
            raise ValueError(f"an index along {name} would not fit 32 bits")
        walks[f"index_{name}"] = (None, 0, dict(zip(axes, dense_strides(shape), strict=True)))
    return walks


def _collapse(
    signature: Signature, walks: Mapping[str, _Walk], extents: Mapping[str, int], reduced: Sequence[str]
) -> tuple[str, tuple[int, ...], tuple[int, ...], dict[str, Port]]:
    """Order the axes as memory does, and merge neighbours that every port steps over evenly."""
    stored = [k for k, (tensor, _, _) in enumerate(walks.values()) if tensor]
    # The port that spans most axes sets the order; among equals, the last output.
    *_, (_, _, leader) = sorted(
        (w for w in walks.values() if w[0]), key=lambda w: sum(map(bool, w[2].values()))
    )

    def merged(names: Sequence[str]) -> list[tuple[int, list[int]]]:
        axes: list[tuple[int, list[int]]] = []
        for name in sorted((n for n in names if extents[n] != 1), key=lambda n: -(leader.get(n) or math.inf)):
            extent, strides = extents[name], [walk[2].get(name, 0) for walk in walks.values()]
            if axes and axes[-1][1] == [stride * extent for stride in strides]:
                extent *= axes.pop()[0]
            axes.append((extent, strides))
        if len(axes) > MAX_RANK:
            raise ValueError(f"{len(axes)} axes remain after collapsing, and the limit is {MAX_RANK}")
        return axes or [(1, [0] * len(walks))]

    def is_unit(axis: tuple[int, list[int]], ports: Sequence[int] = stored) -> bool:
        return all(axis[1][k] in (0, 1) for k in ports)

    kept = merged([axis for axis in extents if axis not in reduced])
    across = merged(reduced) if signature.reduced else []
    if across:
        fitting = ["rows"] * is_unit(across[0]) + ["columns"] * is_unit(kept[-1]) if len(across) == 1 else []
    elif is_unit(kept[-1]):
        fitting = ["flat"] * (len(kept) == 1) + ["tiles"]
    else:
        # A transposed operand is dense along another axis: make that one the tile's second.
        transposed = [k for k in stored if not is_unit(kept[-1], [k])]
        second = [axis for axis in kept[:-1] if all(axis[1][k] == 1 for k in transposed)][:1]
        kept = [axis for axis in kept[:-1] if axis not in second] + second + kept[-1:]
        fitting = ["tiles"] * len(second)
    layout = next((layout for layout in fitting if layout in signature.layouts), "strided")
    ports = {
        name: Port(tensor, offset, tuple(s[k] for _, s in kept), tuple(s[k] for _, s in across))
        for k, (name, (tensor, offset, _)) in enumerate(walks.items())
    }
    return layout, tuple(extent for extent, _ in kept), tuple(extent for extent, _ in across), ports
