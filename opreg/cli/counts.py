"""`opreg explain --shape`: what one call costs on each Ascend backend."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from opreg.backend import Backend
from opreg.board import Chip
from opreg.cli import common
from opreg.cli.verify import parse_attributes
from opreg.costs import Costs, costs
from opreg.errors import suggest
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan, View, bind, dense_strides
from opreg.testing import Case
from opreg.testing.sketch import Sketch
from opreg.verify.claims import parse_shape


def show_counts(
    op: Op,
    variants: Sequence[Variant],
    shapes: Sequence[str],
    attrs: Sequence[str],
    backends: Sequence[Backend],
    chip: Chip,
) -> None:
    if op.spec.semantics is None:
        common.fail(f"{op.name} has no `semantics`, so it has no kernels to count")
    try:
        given = parse_attributes(op, attrs)
        words = {a.name: given.get(a.name, a.default) for a in op.signature.attrs if a.type == "word"}
        fitting = [variant for variant in variants if variant.words == words] or variants
        usual = next((variant for variant in fitting if variant.dtype == "float16"), fitting[0])
        plan = plan_of(op, usual, shapes, given)
    except (TypeError, ValueError) as error:
        common.fail(error)
    print(*report(op, plan, backends, chip), sep="\n")


def plan_of(op: Op, variant: Variant, texts: Sequence[str], attrs: Mapping[str, Any]) -> Plan:
    """A call on dense tensors. Raises ValueError or TypeError."""
    if all("=" in text for text in texts):
        shapes = {name: parse_shape(shape) for name, _, shape in (text.partition("=") for text in texts)}
        for name in shapes:
            if name not in op.spec.inputs:
                raise ValueError(f"{op.name} has no input `{name}`{suggest(name, op.spec.inputs)}")
        return _bound(op, variant, shapes, attrs)
    if len(texts) > 1:
        raise ValueError("give --shape once, or as NAME=8x4096 for each input")

    shape = parse_shape(texts[0])
    case = _with_axes(op, variant, shape, attrs)
    if case is not None and shape and shape not in case.shapes.values():  # the last axis may be two halves
        halved = _with_axes(op, variant, (*shape[:-1], shape[-1] // 2), attrs)
        if halved is not None and shape in halved.shapes.values():
            case = halved
    if case is None or shape not in case.shapes.values():
        try:
            return _bound(op, variant, {op.signature.inputs[0].name: shape}, attrs)
        except (TypeError, ValueError) as error:
            if case is None and len(op.signature.inputs) == 1:
                raise
            if case is None:
                raise ValueError(f"{error}. --shape NAME=8x4096 gives each input its own shape") from None
    needed = [a.name for a in op.signature.attrs if a.required or a.name in case.plan.extents]
    return _bound(op, variant, case.shapes, {**{name: case.attrs[name] for name in needed}, **attrs})


def _with_axes(op: Op, variant: Variant, extents: tuple[int, ...], attrs: Mapping[str, Any]) -> Case | None:
    """The call whose axes have these extents. None where one is an attribute that `--attr` must give."""
    dims = [attrs.get(a.name, a.default) for a in op.signature.attrs if a.type == "axis"]
    sketch = Sketch(extents, dim=dims[0] if dims else -1)
    axes = sketch.axis_extents(op.signature)
    if tuple(axes.values()) != extents or any(a.required and a.name in axes for a in op.signature.attrs):
        return None
    return sketch.fit(op, variant)


def _bound(
    op: Op, variant: Variant, shapes: Mapping[str, tuple[int, ...] | None], attrs: Mapping[str, Any]
) -> Plan:
    chosen: dict[str, Any] = {**variant.words}
    chosen |= {a.name: variant.dtypes[a.sets] for a in op.signature.attrs if a.sets}
    views = [
        None
        if (shape := shapes.get(name)) is None
        else View(variant.tensors[name], shape, dense_strides(shape))
        for name in op.spec.inputs
    ]
    return bind(op.signature, views, {**chosen, **attrs}, contiguous=True)


def report(op: Op, plan: Plan, backends: Sequence[Backend], chip: Chip) -> Iterator[str]:
    tensors = [
        f"{name} {view.dtype}{list(view.shape)}"
        for name, view in plan.tensors.items()
        if name not in plan.constants
    ]
    yield f"{op.name} on {chip.name}: {', '.join(tensors)}"
    if plan.empty:
        yield "No output has an element, so nothing is launched."
        return
    for backend in backends:
        if refusal := backend.why_refused(op, op.variant_of(plan)):
            yield f"\n{backend.name}: refused: {refusal}"
            continue
        try:
            steps = backend.tiled(op, plan, chip)
        except ModuleNotFoundError as error:
            yield f"\n{backend.name}: its launcher needs {error.name}; see `opreg doctor`"
            continue
        except ValueError as error:  # the call is past one of its limits
            yield f"\n{backend.name}: refused: {error}"
            continue
        if steps:
            yield ""
            yield from _lines(backend.name, costs(plan, steps))
        elif len(backends) == 1:
            yield f"\n{backend.name}: has no counts, since it does not run on Ascend"


def _lines(backend: str, counted: Costs) -> Iterator[str]:
    launches, elements = counted.launches, max(counted.elements, 1)
    moved = sum(launch.bytes_moved for launch in launches)
    operations = sum(launch.lane_operations for launch in launches) / elements
    least = counted.least_bytes
    yield (
        f"{backend}: {moved / max(least, 1):.2f} times the least bytes ({least:,}), "
        f"{operations:.1f} vector instructions for each element, "
        f"{len(launches)} {'launch' if len(launches) == 1 else 'launches'}"
    )
    width = max(len(launch.name) for launch in launches)
    for launch in launches:
        yield (
            f"  {launch.name:{width}}  {launch.bytes_moved:>15,} bytes  "
            f"{launch.lane_operations / elements:6.1f} instructions  "
            f"{launch.busy_cores} of {launch.cores} cores"
        )
