"""The few cases that an exported test has: each dtype, program, word and flag, and awkward values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from opreg.dtypes import FLOATS, kind_of
from opreg.op import Op, Variant
from opreg.testing import addressing, arguments, dot_cases, steps
from opreg.testing.derive import MOST_ELEMENTS
from opreg.testing.frame import row_axes
from opreg.testing.sketch import Sketch
from opreg.testing.standalone import scatters
from opreg.testing.standalone.axes import has_free_rank
from opreg.testing.standalone.calibration import Values
from opreg.testing.tiles import Probe, Tiler

Features = set[tuple[str, int, str]]  # as `Probe.features` gives them


class Wanted(NamedTuple):
    variant: Variant
    sketch: Sketch
    suffix: str = ""  # of its name. Only a case without one may get other values than it asks for
    values: Values = Values()


def wanted_cases(op: Op, variants: Sequence[Variant], tiler: Tiler, strided: bool) -> Iterator[Wanted]:
    probes = [Probe(op, variant, tiler, MOST_ELEMENTS["quick"]) for variant in variants]
    by_variant = dict(zip(variants, probes, strict=True))
    for each in _for_all_code(op, probes, strided):
        probe, roomier = by_variant[each.variant], scatters.with_room(op, each.variant, each.sketch)
        is_alike = roomier is each.sketch or probe.program(roomier) == probe.program(each.sketch)
        yield each._replace(sketch=roomier) if is_alike else each


def _for_all_code(op: Op, probes: Sequence[Probe], strided: bool) -> Iterator[Wanted]:
    wanted = list((_with_forms if op.forms else _without_forms)(op, probes, _finest(probes), strided))
    yield from wanted
    by_code: dict[object, list[Probe]] = {}
    for probe in probes:
        kinds = map(kind_of, probe.variant.tensors.values())
        by_code.setdefault((*probe.variant.words.values(), *kinds), []).append(probe)
    for alike in by_code.values():
        yield from _for_own_code(alike, wanted, strided)
        yield from _rising(_finest(alike))
        yield from _large(_finest(alike))


def _rising(probe: Probe) -> Iterator[Wanted]:
    """Among evenly drawn values the first tile has the maximum, near enough, and nothing is rescaled."""
    op, along_row = probe.op, {}
    if "dot" in op.forms or not any(node.op in ("amax", "amin") for node in probe.variant.graph.nodes):
        return
    for sketch in sorted(_crossing(probe), key=lambda sketch: max(sketch.extents, default=0)):
        extents = sketch.axis_extents(op.signature)
        if not op.forms or max(extents, key=extents.__getitem__).partition("-")[0] in row_axes(op):
            along_row[probe.program(sketch)] = sketch
    for sketch in along_row.values():
        dense = replace(sketch, storage="dense", strided_outputs=False, data=None)
        yield Wanted(probe.variant, dense, "rising", Values(rise=8))


def _large(probe: Probe) -> Iterator[Wanted]:
    """Ordinary values may never reach a clamp."""
    op, variant = probe.op, probe.variant
    limits = [node for node in variant.graph.nodes if node.op in ("maximum", "minimum")]
    is_clamped = any(arg.op == "const" and arg.value for node in limits for arg in node.args)
    if is_clamped and variant.tensors[op.signature.inputs[0].name] in FLOATS:
        sketches = [replace(arguments.roomy(op), data=None), *([] if op.forms else _crossing(probe))]
        for sketch in {probe.program(sketch): sketch for sketch in reversed(sketches)}.values():
            yield Wanted(variant, sketch, "large", Values(first_scale=256))


def _finest(probes: Sequence[Probe]) -> Probe:
    return max(probes, key=lambda probe: list(probe.variant.tensors.values()).count("float32"))


def _for_own_code(alike: Sequence[Probe], given: Sequence[Wanted], strided: bool) -> Iterator[Wanted]:
    """Each word, kind of dtype and value of a flag chooses other code, which must meet the tiles too."""
    probe, probes = _finest(alike), {each.variant: each for each in alike}
    op, variant = probe.op, probe.variant
    read = {node.value for node in variant.graph.leaves("scalar")}
    flags = [each.name for each in op.signature.attrs if each.type == "bool" and each.name in read]
    for value in (False, True) if flags else (None,):
        met: Features = set()
        for each in given:
            case = each.sketch.fit(op, each.variant) if each.variant in probes and not each.suffix else None
            if case and all(case.attrs.get(flag) is value for flag in flags):
                met |= probes[each.variant].features(each.sketch)
        sketches = [_cheapened(probe, sketch, strided) for sketch in _unmet(probe, met)]
        for square in dot_cases.square(probe) if "dot" in op.forms else ():
            # An int attribute may be a window, which has a second edge only if it is the shorter.
            sketches += [square, replace(square, ints=square.ints // 4 - 1)] if square.ints else [square]
        yield from (Wanted(variant, replace(sketch, flags=value, data=None)) for sketch in sketches)


def _unmet(probe: Probe, met: Features) -> Iterator[Sketch]:
    """The longest call, unless others ask as much of the loops, and one for each program that has not run."""
    longest_first = sorted(_crossing(probe), key=lambda sketch: -max(sketch.extents, default=0))
    for position, sketch in enumerate(longest_first):
        features = probe.features(sketch)
        if any(position == 0 or event == "runs" for _, _, event in features - met):
            met = met | features
            yield sketch


def _crossing(probe: Probe) -> list[Sketch]:
    if not probe.op.forms:
        return addressing.dense(probe)
    return dot_cases.strided(probe) if "dot" in probe.op.forms else steps.strided(probe)


def _cheapened(probe: Probe, sketch: Sketch, strided: bool) -> Sketch:
    """Other cases test the strides, so this one keeps its gaps only if they take it to its program."""
    sketch = replace(sketch, strided_outputs=False)
    dense = replace(sketch, storage="dense")
    if not strided or probe.program(dense) == probe.program(sketch):
        sketch = dense
    return probe.trimmed(sketch, range(len(sketch.extents)))


def _without_forms(op: Op, probes: Sequence[Probe], finest: Probe, strided: bool) -> Iterator[Wanted]:
    crossings = addressing.dense(finest)
    met = set(finest.tiler.programs(finest.variant))
    for probe in probes:
        for position, sketch in enumerate(addressing.dense(probe)):
            if probe is finest or position == 0 or probe.program(sketch) not in met:
                yield Wanted(probe.variant, sketch)
        met.update(probe.tiler.programs(probe.variant))

    variant, small = finest.variant, addressing.with_rows(op, crossings[0], 9)
    if strided:
        for program in finest.tiler.programs(variant):
            for sketch in addressing.strided(finest, program):
                yield Wanted(variant, replace(sketch, strided_outputs=False))
    if op.signature.reduced:
        # Padding with zeros shows only where every value lies on one side of zero.
        for sketch in crossings:
            yield Wanted(variant, sketch, "negative", Values((-30, -20), (-100, -20)))
        yield Wanted(variant, small, "positive", Values((20, 30), (20, 100)))
        yield from _near_zero(variant, small)
        if longest := addressing.longest_row(finest, small):
            yield Wanted(variant, longest)
    if any(variant.tensors[name] in FLOATS for name in op.spec.inputs):
        sketch = addressing.with_rows(op, small, 41) if op.signature.reduced else small
        yield Wanted(variant, sketch, "specials", Values(specials=0.02 if op.signature.reduced else 0.7))

    others = [*arguments.defaults(op), *list(arguments.settings(op, variant))[:2]]
    if arguments.has_axis_attribute(op):
        others += [Sketch((3, 37, 5), dim=-2), Sketch((37, 5), dim=0)]
    else:
        others = [replace(sketch, extents=small.extents) for sketch in others]
    others.append(Sketch((1,) * len(small.extents)))
    if has_free_rank(op.signature) and arguments.has_any_rank(op):
        broadcasts = strided and not op.signature.reduced
        others.append(Sketch((2, 3, *small.extents[1:]), "row" if broadcasts else "full"))
    if strided and op.signature.broadcast == "axis":
        others.append(Sketch((3, 5, 7), "middle"))
    yield from (Wanted(variant, sketch) for sketch in others)


def _with_forms(op: Op, probes: Sequence[Probe], finest: Probe, strided: bool) -> Iterator[Wanted]:
    roomy, met = replace(arguments.roomy(op), data=None), set[str]()
    for probe in dict.fromkeys([finest, *probes]):
        sketches = [roomy]
        if not met.issuperset(programs := probe.tiler.programs(probe.variant)):
            sketches += _crossing(probe)
        met.update(programs)
        if probe is finest:
            sketches += [*arguments.defaults(op), *list(arguments.settings(op, probe.variant))[:2]]
            sketches += [*list(arguments.axes(op, roomy.extents))[::2], Sketch((1,) * len(roomy.extents))]
            if "dot" in op.forms:
                sketches += dot_cases.each_widest(probe)
        for sketch in sketches:
            storage = sketch.storage if strided else "dense"
            yield Wanted(probe.variant, replace(sketch, storage=storage, strided_outputs=False, data=None))
    dense = replace(roomy, storage="dense", strided_outputs=False)
    if "dot" not in op.forms and any(step.row for step in op.steps):
        yield from _near_zero(finest.variant, dense)
    if any(_may_be_padding(op, finest.variant, name) for name in op.spec.inputs):
        # A real write would hide one that padding should not have made.
        yield Wanted(finest.variant, dense, "padding", Values(only_padding=True))
    if "nested" in op.forms:  # beside ordinary scores, that of a padded key has no weight
        for sketch in dict.fromkeys([dense, _with_indexed_reversed(op, dense)]):
            yield Wanted(finest.variant, sketch, "level", Values(first_scale=2.0**-8))


def _may_be_padding(op: Op, variant: Variant, name: str) -> bool:
    low, _ = op.spec.inputs[name].range or (0, 0)
    return variant.tensors[name] in ("int32", "int64") and not isinstance(low, str) and low < 0


def _with_indexed_reversed(op: Op, sketch: Sketch) -> Sketch:
    """A causal mask hides the padded keys, unless there are more queries than keys."""
    extents = sketch.axis_extents(op.signature)
    indexed = [axis for axis in extents if axis in op.signature.indexed]
    extents |= {axis: extents[other] for axis, other in zip(indexed, reversed(indexed), strict=True)}
    return replace(sketch, extents=tuple(extents.values()))


def _near_zero(variant: Variant, sketch: Sketch) -> Iterator[Wanted]:
    """An epsilon, or the floor of a scale, hardly shows beside ordinary values."""
    if any(dtype in FLOATS for dtype in variant.tensors.values()):
        yield Wanted(variant, sketch, "small", Values((-0.001, 0.001)))
        yield Wanted(variant, sketch, "zeros", Values((0, 0)))
