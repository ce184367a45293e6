"""What `opreg bench` runs. The workloads and the peers' calls are data, in workloads.yaml."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from opreg.op import Op, load
from opreg.testing.case import Case
from opreg.testing.sketch import Sketch

_USUAL_DTYPES = ("bfloat16-float32", "bfloat16", "float16", "int32")


class Input(NamedTuple):
    dtype: str
    shape: Sequence[int]
    order: Sequence[int] = ()  # the axes from the outermost in memory; row-major if empty


@dataclass(frozen=True)
class Workload:
    name: str
    op: Op
    inputs: Sequence[Input | int]
    attrs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def expressions(self) -> Mapping[str, str]:
        """How each peer that has this op is called."""
        expressions: Mapping[str, str] = _data()["peers"].get(self.op.name, {})
        return expressions


def suite(name: str, ops: Sequence[Op] = ()) -> list[Workload]:
    """`main` and `shapes` are fixed, and `catalogue` is each of `ops` at one large shape."""
    if name == "catalogue":
        return [fitted(op, *_data()["large"]) for op in ops if op.spec.semantics is not None]
    workloads = [
        Workload(title, _load(row["op"]), [Input(*given) for given in row["inputs"]], row.get("attrs", {}))
        for title, row in _data()[name].items()
    ]
    for grid in _data()["grids"] if name == "shapes" else ():
        workloads += [fitted(_load(op), *size) for op in grid["ops"] for size in grid["sizes"]]
    return workloads


def fitted(op: Op, rows: int, columns: int) -> Workload:
    """A call of any op on about so many elements, in a model's usual dtype, reducing the last axis."""
    labels = [variant.label for variant in op.variants]
    variant = op.variant(next(label for label in (*_USUAL_DTYPES, labels[-1]) if label in labels))

    def fit(rows: int, defaults: bool) -> Case:
        if case := Sketch((rows, columns), defaults=defaults).fit(op, variant):
            return case
        raise ValueError(f"{op.name} takes no input of {rows} by {columns}")

    # Halves, groups and further axes multiply the elements.
    elements = max(math.prod(shape or ()) for shape in fit(rows, True).shapes.values())
    scaled = max(rows * rows * columns // elements, 1)
    plain, full = fit(scaled, True), fit(scaled, False)
    inputs = [
        position  # limits and the like are numbers, here rising
        if operand.bare and operand.default is not None
        else Input(
            variant.tensors[operand.name], plain.shapes[operand.name] or full.shapes[operand.name] or ()
        )
        for position, operand in enumerate(op.signature.inputs)
    ]
    attrs = {**plain.attrs, **{a.name: -1 for a in op.signature.attrs if a.type == "axis"}}
    return Workload(f"{op.name} {rows}x{columns}", op, inputs, attrs)


_load = cache(load)


@cache
def _data() -> Any:
    return YAML(typ="safe", pure=True).load(Path(__file__).with_suffix(".yaml"))
