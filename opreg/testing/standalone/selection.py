"""The few cases that an exported test has: each dtype, program, word and flag, and awkward values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from opreg.dtypes import FLOATS, kind_of
from opreg.op import Op, Variant
from opreg.testing import addressing, arguments, dot_cases, steps
from opreg.testing.derive import MOST_ELEMENTS
from opreg.testing.sketch import Sketch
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
    wanted = list((_with_forms if op.forms else _without_forms)(op, probes, _finest(probes), strided))
    yield from wanted
    by_code: dict[object, list[Probe]] = {}
    for probe in probes:
        kinds = map(kind_of, probe.variant.tensors.values())
        by_code.setdefault((*probe.variant.words.values(), *kinds), []).append(probe)
    for alike in by_code.values():
        yield from _for_own_code(alike, wanted, strided)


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
        sketches += dot_cases.square(probe) if "dot" in op.forms else []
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
    if "dot" not in op.forms and any(step.row for step in op.steps):
        yield from _near_zero(finest.variant, replace(roomy, storage="dense", strided_outputs=False))


def _near_zero(variant: Variant, sketch: Sketch) -> Iterator[Wanted]:
    """An epsilon, or the floor of a scale, hardly shows beside ordinary values."""
    if any(dtype in FLOATS for dtype in variant.tensors.values()):
        yield Wanted(variant, sketch, "small", Values((-0.001, 0.001)))
        yield Wanted(variant, sketch, "zeros", Values((0, 0)))
