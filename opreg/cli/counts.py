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
    chosen: dict[str, Any] = {**variant.words}
    chosen |= {a.name: variant.dtypes[a.sets] for a in op.signature.attrs if a.sets}
    shapes: Mapping[str, tuple[int, ...] | None]
    if all("=" in text for text in texts):
        shapes = {name: parse_shape(shape) for name, _, shape in (text.partition("=") for text in texts)}
        for name in shapes:
            if name not in op.spec.inputs:
                raise ValueError(f"{op.name} has no input `{name}`{suggest(name, op.spec.inputs)}")
    elif len(texts) == 1:
        dims = [attrs.get(a.name, a.default) for a in op.signature.attrs if a.type == "axis"]
        sketch = Sketch(parse_shape(texts[0]), dim=dims[0] if dims else -1)
        case = sketch.fit(op, variant)
        if case is None or tuple(sketch.axis_extents(op.signature).values()) != sketch.extents:
            raise ValueError(
                f"{op.name} has no call whose axes are {texts[0]}; give --shape NAME=8x4096 for each input"
            )
        shapes = case.shapes
        needed = [a.name for a in op.signature.attrs if a.required or a.name in case.plan.extents]
        chosen |= {name: case.attrs[name] for name in needed}
    else:
        raise ValueError("give --shape once, or as NAME=8x4096 for each input")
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
        if steps:
            yield ""
            yield from _lines(backend.name, costs(plan, steps))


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
