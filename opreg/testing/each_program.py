"""Values for an op's later programs. Each has its own code for them, and small cases meet only the first."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from opreg.op import Variant
from opreg.testing import arguments
from opreg.testing.frame import Frame, row_axes
from opreg.testing.sketch import Sketch
from opreg.testing.tiles import Probe
from opreg.testing.values import LAST, MIXED, RARE_ROWS, Flaw, declared_range

MOST_CASES_FOR_ROWS = 3


def fineness(variant: Variant) -> int:
    """A half type's rounding hides a small error, such as that of a sum in half precision."""
    return list(variant.tensors.values()).count("float32")


def finest_of(probes: Sequence[Probe]) -> Probe:
    return max(probes, key=lambda probe: fineness(probe.variant))


def later(probe: Probe, sketches: Sequence[Sketch]) -> list[Sketch]:
    """For each program that a roomy call does not take, the sketch that asks most of its loops."""
    features = {sketch: probe.features(sketch) for sketch in sketches}
    programs = {program for own in features.values() for program, _, _ in own}
    programs -= {tiling.program for tiling in probe.tilings(arguments.roomy(probe.op))}
    found = [
        max(sketches, key=lambda sketch: sum(feature[0] == program for feature in features[sketch]))
        for program in sorted(programs)
    ]
    return list(dict.fromkeys(found))


def weights(probe: Probe, sketches: Sequence[Sketch], every_flaw: bool = False) -> Iterator[Sketch]:
    """Each sketch without the optional inputs, and with special values in each narrow one."""
    op = probe.op
    optional = tuple(operand.name for operand in op.signature.inputs if operand.default is not None)
    flaws = [sketch.flaw for sketch in arguments.flaws(op, probe.variant) if sketch.flaw]
    if not every_flaw:
        flaws = [Flaw(flaw.input, MIXED) for flaw in flaws if flaw.kind == "nan"]
    for sketch in sketches:
        if optional:
            yield replace(sketch, left_out=optional)
        yield from (replace(sketch, flaw=flaw) for flaw in flaws)


def rare_rows(probe: Probe, sketches: Sequence[Sketch]) -> Iterator[Sketch]:
    """Each sketch with the RARE_ROWS, in several cases if it has few rows."""
    for sketch in sketches if row_axes(probe.op) else ():
        rows = count_rows(probe, sketch)
        firsts = range(0, len(RARE_ROWS), rows)[:MOST_CASES_FOR_ROWS] if rows > 1 else ()
        yield from (replace(sketch, data="rare", first_kind=first) for first in firsts)


def peaks(probe: Probe, sketches: Sequence[Sketch]) -> Iterator[Sketch]:
    """A maximum depends on one element, so a loop may drop any other. Here it starts a tile or a share."""
    op = probe.op
    has_extreme = any(node.reduces and node.op != "sum" for node in probe.variant.graph.nodes)
    for sketch in sketches if has_extreme and not declared_range(op, op.signature.inputs[0].name) else ():
        length = sketch.extents[-1]
        cuts = [cut for tiling in probe.tilings(sketch) for cut in tiling.cuts]
        if tiles := [tile for extent, tile in cuts if tile < extent == length]:
            yield replace(sketch, data="plain", peak=max(tiles))


def last_parts(probe: Probe) -> Iterator[Sketch]:
    """A NaN in a narrow input's last part or segment alone. One in another part would hide it."""
    op = probe.op
    packed = {operand.name for operand in op.signature.inputs if len(operand.ports) > 1}
    for sketch in arguments.flaws(op, probe.variant):
        if sketch.flaw and sketch.flaw.kind == "nan" and sketch.flaw.input in packed:
            yield replace(sketch, data="plain", flaw=Flaw(sketch.flaw.input, LAST))


def count_rows(probe: Probe, sketch: Sketch) -> int:
    """Those of the input that has most."""
    case = sketch.fit(probe.op, probe.variant)
    if case is None:
        return 1
    frame = Frame(probe.op, case.plan)
    inputs = {name: np.empty(shape, bool) for name, shape in case.shapes.items() if shape is not None}
    return max(math.prod(port.shape[: len(frame.kept)]) for port in frame.input_ports(inputs).values()) or 1
