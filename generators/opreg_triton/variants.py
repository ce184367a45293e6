"""The kernels that an op's launcher compiles on Ascend, found by asking it to plan typical calls."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from opreg.board import DEFAULT_SOC, chip
from opreg.op import Op
from opreg.runtime.importing import import_generated
from opreg.testing.sketch import Sketch
from opreg_triton.source import dtypes_key, layouts_of

_POINTERS = {"bool": "*i1", "uint8": "*u8", "int8": "*i8", "int16": "*i16", "int32": "*i32", "int64": "*i64"}
_POINTERS |= {"float16": "*fp16", "bfloat16": "*bf16", "float32": "*fp32"}
_MANY = 1000  # rows, to give each core some


class Variant(NamedTuple):
    op: str
    dtype: str  # the label of the op's variant
    layout: str
    name: str  # the kernel's, with what sets this variant apart
    kernel: Any
    signature: Mapping[str, str]
    constexprs: Mapping[str, Any]
    double_buffered: bool = True


def variants(
    op: Op,
    folder: Path,
    tile: int | None = None,
    soc: str = DEFAULT_SOC,
    dtypes: Collection[str] | None = None,
    layouts: Collection[str] | None = None,
) -> Iterator[Variant]:
    """In each layout the most usual comes first. `tile` replaces the planned number of elements."""
    operator, target = import_generated(folder, op.name).OPERATOR, chip(soc)
    machine = import_generated(folder, "_machine").Machine("npu", target.family.arch, target.vector_cores)
    for variant in op.variants:
        if dtypes_key(variant) not in operator.by_dtypes or (
            dtypes is not None and variant.label not in dtypes
        ):
            continue
        _, planned = operator.by_dtypes[dtypes_key(variant)]
        budgets = [tile] * 3 if tile else planned[machine.arch]
        for layout, elements in zip(layouts_of(op), budgets, strict=True):
            if layouts is not None and layout not in layouts:
                continue
            seen = []
            sketches = _sketches(
                layout, elements if layout != "chunks" else max(budgets), bool(op.signature.reduced)
            )
            if layout == "rows" and (bound := op.signature.groups[-1].bound):
                sketches["longest"] = Sketch((_MANY, bound))
            for label, case in ((label, sketch.fit(op, variant)) for label, sketch in sketches.items()):
                if case is None:
                    continue
                call = operator.call(case.plan, machine, budgets)
                if call.needs_dense_rows:  # it goes through copies, to the kernel for dense rows
                    continue
                work = call.work()
                stored_as = {
                    **variant.tensors,
                    **{name: scratch.dtype for name, scratch in work.scratch.items()},
                }
                for launch in (each for each in work.launches if each.tiling.layout == layout):
                    signature, constexprs = specialised(launch, stored_as)
                    if (launch.kernel, signature, constexprs) not in seen:
                        seen.append((launch.kernel, signature, constexprs))
                        name = f"{launch.kernel.__name__} {layout} {label}".strip()
                        yield Variant(
                            op.name,
                            variant.label,
                            layout,
                            name,
                            launch.kernel,
                            signature,
                            constexprs,
                            launch.tiling.double_buffered,
                        )


def _sketches(layout: str, elements: int, reduces: bool) -> dict[str, Sketch]:
    """Calls that reach the extreme shapes of a layout's tile."""
    narrow, wide, long = (_MANY, 32), (_MANY, elements), (_MANY, 4 * elements)
    return {
        "flat": {"": Sketch((4 * elements,))},
        "tiles": {
            "narrow": Sketch(narrow, storage="pitched"),
            "wide": Sketch(wide, storage="pitched"),
            "by row": Sketch(narrow, "row"),
            "by column": Sketch((2, *narrow), "middle"),
        },
        "rows": {"wide": Sketch(wide), "narrow": Sketch(narrow), "columns": Sketch((8, 4 * elements), dim=0)},
        "chunks": {
            "": Sketch(long),
            "columns": Sketch((elements // 16, 32 * _MANY), dim=0),
            "split": Sketch((1, 64 * elements)),
        },
        "strided": {
            "narrow": Sketch(narrow, storage="stepped"),
            "wide": Sketch(long if reduces else wide, storage="stepped"),
        },
    }[layout]


def specialised(launch: Any, stored_as: Mapping[str, str]) -> tuple[dict[str, str], dict[str, Any]]:
    """Sort the arguments as Triton's launcher does."""
    signature, constexprs = {}, {}
    for parameter, value in zip(launch.kernel.params, launch.args, strict=True):
        is_one = isinstance(value, int) and value == 1 and not parameter.do_not_specialize
        if parameter.is_constexpr or value is None or is_one:
            constexprs[parameter.name] = value
        elif isinstance(value, int | float):
            kind = "fp32" if isinstance(value, float) else "i32" if -(2**31) <= value < 2**31 else "i64"
            signature[parameter.name] = kind
        else:
            signature[parameter.name] = _POINTERS[stored_as[value.tensor]]
    return signature, constexprs
