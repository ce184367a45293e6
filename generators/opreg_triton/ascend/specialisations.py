"""The kernels that an op's launcher compiles on Ascend, found by asking it to plan typical calls."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

from opreg.board import DEFAULT_SOC, chip
from opreg.op import Op, Variant
from opreg.runtime.dispatch import REST
from opreg.runtime.importing import import_generated
from opreg.schedule.frames import LONGEST_NESTED
from opreg.testing.arguments import roomy
from opreg.testing.sketch import Sketch
from opreg.testing.tiles import stretched
from opreg_triton.ascend.planner import compiled_layouts

POINTERS = {"bool": "*i1", "uint8": "*u8", "int8": "*i8", "int16": "*i16", "int32": "*i32", "int64": "*i64"}
POINTERS |= {"float16": "*fp16", "bfloat16": "*bf16", "float32": "*fp32"}
_MANY = 1000  # rows, to give each core some
_SOME = 300  # rows: too many to hold down columns, and too few to split


class Specialisation(NamedTuple):
    op: str
    dtype: str  # the label of the op's variant
    layout: str
    name: str  # the kernel's, with what sets this one apart
    kernel: Any
    signature: Mapping[str, str]
    constexprs: Mapping[str, Any]
    double_buffered: bool = True


def specialisations(
    op: Op,
    folder: Path,
    tile: int | None = None,
    soc: str = DEFAULT_SOC,
    dtypes: Collection[str] | None = None,
    layouts: Collection[str] | None = None,
) -> Iterator[Specialisation]:
    """In each layout the most usual comes first. `tile` replaces the planned number of elements."""
    operator, target = import_generated(folder, op.name).OPERATOR, chip(soc)
    machine = import_generated(folder, "_machine").Machine("npu", target.family.arch, target.vector_cores)
    for variant in op.variants:
        if variant.key not in operator.by_variant or (dtypes is not None and variant.label not in dtypes):
            continue
        planned = [tiles.get(machine.arch, ()) for _, tiles in operator.by_variant[variant.key].values()]
        budgets = [tile] * 3 if tile else None
        for position, layout in enumerate(compiled_layouts(op)):
            if layouts is not None and layout not in layouts:
                continue
            if op.signature.steps and layout == "whole":
                sketches = _whole_sketches(
                    op, dict(zip(operator.by_variant[variant.key], planned, strict=True))
                )
            elif op.signature.steps:
                families = [family for family, _ in operator.by_variant[variant.key].values()]
                sketches = _cube_sketches(op, layout, families) or _step_sketches(op, layout)
            else:
                own = budgets or planned[0]
                if position >= len(own) or not own[position]:  # it reads its rows once anyway
                    continue
                sketches = _sketches(op, layout, own[position] if layout != "chunks" else max(own))
            has_nests = op.signature.steps and not op.signature.has_dot
            spare = _spare_sketches(op, layout) if has_nests and layout != "whole" else {}
            seen: list[tuple[Any, ...]] = []
            launches = _launches(op, variant, sketches | spare, operator, machine, budgets)
            for label, launch, stored_as in launches:
                if label in spare and any(launch.kernel is kernel for kernel, *_ in seen):
                    continue
                signature, constexprs = specialised(launch, stored_as)
                if launch.tiling.layout == layout and (launch.kernel, signature, constexprs) not in seen:
                    seen.append((launch.kernel, signature, constexprs))
                    name = f"{launch.kernel.__name__} {layout} {label}".strip()
                    is_double = launch.tiling.double_buffered
                    yield Specialisation(
                        op.name, variant.label, layout, name, launch.kernel, signature, constexprs, is_double
                    )


def _launches(
    op: Op, variant: Variant, sketches: Mapping[str, Sketch], operator: Any, machine: Any, budgets: Any
) -> Iterator[tuple[str, Any, dict[str, str]]]:
    """Each with the label of its sketch, and the dtype of each tensor."""
    for label, sketch in sketches.items():
        case = sketch.fit(op, variant)
        if case is None:
            continue
        if any(call.tensors_to_copy for call in operator.calls(case.plan, machine, budgets).values()):
            continue  # it goes through copies, to the kernel for dense rows
        work = operator.work(case.plan, machine, budgets)
        stored_as = {**variant.tensors, **{name: scratch.dtype for name, scratch in work.scratch.items()}}
        yield from ((label, launch, stored_as) for launch in work.launches)


def _cube_sketches(op: Op, layout: str, families: Sequence[Any]) -> dict[str, Sketch]:
    """A product's tile is largest where all its axes are long. With only its depth long, cores share that."""
    steps = [family.axes for family in families if op.steps[family.step].has_dot]
    usual = Sketch(roomy(op).extents, storage="stepped" if layout == "strided" else "dense")
    names = [REST if name == f"{REST}-1" else name for name in usual.axis_extents(op.signature)]
    short = {axis for axis, bound in op.signature.bounds if bound <= LONGEST_NESTED}

    def sketch(long: Mapping[str | None, int], width: int, others: int) -> Sketch:
        extents = (long.get(name, others) if name not in short else width for name in names)
        return replace(usual, extents=tuple(extents))

    sketches: dict[str, Sketch] = {}
    for axes in steps:
        long = dict.fromkeys((axes.rows, axes.depth, axes.columns), 1024)
        sketches |= {f"large {axes.depth}": sketch(long, 128, 2), f"small {axes.depth}": sketch({}, 16, 16)}
        sketches[f"split {axes.depth}"] = sketch({axes.depth: 32, axes.shared: 2**13}, 64, 1)
        if short:
            sketches[f"wide {axes.depth}"] = sketch(long, LONGEST_NESTED, 2)
    return sketches


def _step_sketches(op: Op, layout: str) -> dict[str, Sketch]:
    """Any axis may be a step's row, so each in turn is long. Only the plans are made, never the tensors."""
    usual = Sketch((32,) * len(roomy(op).extents), storage="stepped" if layout == "strided" else "dense")
    sketches = {"narrow": stretched(usual, 0, _MANY)}
    for axis, name in enumerate(usual.axis_extents(op.signature)):
        sketches[f"{name}={_MANY}"] = stretched(usual, axis, _MANY)
        sketches[f"long {name}"] = stretched(replace(usual, extents=(3,) * len(usual.extents)), axis, 2**17)
    return sketches


def _spare_sketches(op: Op, layout: str) -> dict[str, Sketch]:
    """For kernels that the others miss: a long row is streamed only if there are rows for all cores."""
    usual = Sketch((1,) * len(roomy(op).extents), storage="stepped" if layout == "strided" else "dense")
    axes = enumerate(usual.axis_extents(op.signature))
    return {
        f"long {name}, {other}={_SOME}": stretched(stretched(usual, axis, 2**17), other_axis, _SOME)
        for (axis, name), (other_axis, other) in permutations(axes, 2)
    }


def _whole_sketches(op: Op, budgets: Mapping[int, Sequence[int]]) -> dict[str, Sketch]:
    """For each step that may hold a row with a single buffer, the longest such row."""
    usual = Sketch((32,) * len(roomy(op).extents))
    names = list(usual.axis_extents(op.signature))
    sketches = {}
    for number, (_, _, *whole) in budgets.items():
        if whole and (row := op.steps[number].row):
            axis, longest = row.axes[0], whole[0]
            sketches[f"{axis}={longest}"] = stretched(usual, names.index(axis), longest)
    return sketches


def _sketches(op: Op, layout: str, elements: int) -> dict[str, Sketch]:
    """Calls that reach the extreme shapes of a layout's tile."""
    narrow, wide, long = (_MANY, 32), (_MANY, elements), (_MANY, 4 * elements)
    bound = op.signature.groups[-1].bound
    longest = {"longest": Sketch((_MANY, bound))} if bound else {}
    return {
        "flat": {"": Sketch((4 * elements,))},
        "tiles": {
            "narrow": Sketch(narrow, storage="pitched"),
            "wide": Sketch(wide, storage="pitched"),
            "by row": Sketch(narrow, "row"),
            "by column": Sketch((2, *narrow), "middle"),
            "long": Sketch(long, storage="pitched"),
        },
        "rows": {
            "wide": Sketch(wide),
            "narrow": Sketch(narrow),
            "columns": Sketch((8, 4 * elements), dim=0),
            **longest,
        },
        "whole": {"": Sketch(wide)},
        "kept": {"": Sketch(wide)},
        "chunks": {
            "": Sketch(long),
            "columns": Sketch((elements // 16, 32 * _MANY), dim=0),
            "split": Sketch((1, 64 * elements)),
        },
        "strided": {
            "narrow": Sketch(narrow, storage="stepped"),
            "wide": Sketch(long if op.signature.reduced else wide, storage="stepped"),
            "long": Sketch(long, storage="stepped"),
        },
    }[layout]


def specialised(launch: Any, stored_as: Mapping[str, str]) -> tuple[dict[str, str], dict[str, Any]]:
    """Sort the arguments as Triton's launcher does."""
    signature, constexprs = {}, {}
    for parameter, value in zip(launch.kernel.params, launch.args, strict=True):
        is_one = isinstance(value, int) and value == 1 and not parameter.do_not_specialize
        if parameter.is_constexpr or value is None or is_one:
            constexprs[parameter.name] = value
        elif isinstance(value, float):
            signature[parameter.name] = "fp32"
        elif isinstance(value, int):
            signature[parameter.name] = "i32" if -(2**31) <= value < 2**31 else "i64"
        else:
            signature[parameter.name] = POINTERS[stored_as[value.tensor]]
    return signature, constexprs
