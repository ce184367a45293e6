"""Share out the cases of addressing among the ops of one test run.

Tile edges, broadcasts and odd shapes test the dispatcher, the launcher and the loops, which are alike for
all ops whose tensors have the same axes. So they are run once for each signature, by one variant for
each item size, in turns.
"""

import json
import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from opreg.dtypes import ITEMSIZE
from opreg.op import Op, Variant

VARIABLE = "OPREG_ADDRESSING"  # the environment carries the choice to the processes that derive the cases


class Turn(NamedTuple):
    """A variant's place among those that test one signature."""

    position: int
    among: int


@contextmanager
def shared_addressing(tested: Mapping[Op, Sequence[Variant]]) -> Iterator[None]:
    """Within this, the quick tier counts on all these variants being tested."""
    os.environ[VARIABLE] = json.dumps(_assigned(tested))
    try:
        yield
    finally:
        del os.environ[VARIABLE]


def turns(op: Op, variants: Sequence[Variant]) -> dict[str, Turn]:
    """By label, the variants that test addressing. An op that is tested alone relies on no other."""
    assigned = json.loads(os.environ.get(VARIABLE, "{}"))
    if op.name not in assigned:
        assigned = _assigned({op: variants})
    return {label: Turn(*turn) for label, turn in assigned[op.name].items()}


def stand_ins(op: Op, tested: Mapping[Op, Sequence[Variant]]) -> list[Op]:
    """The ops that test addressing for this one."""
    assigned = _assigned(tested)
    return [
        other for other in tested if assigned[other.name] and _port_signature(other) == _port_signature(op)
    ]


def _assigned(tested: Mapping[Op, Sequence[Variant]]) -> dict[str, dict[str, Turn]]:
    chosen: dict[Hashable, dict[int, tuple[Op, Variant]]] = {}
    candidates = [(op, variant) for op, variants in tested.items() if not op.forms for variant in variants]
    for op, variant in sorted(candidates, key=lambda candidate: _unfitness(*candidate)):
        itemsize = ITEMSIZE[variant.tensors[op.signature.inputs[0].name]]
        chosen.setdefault(_port_signature(op), {}).setdefault(itemsize, (op, variant))
    assigned: dict[str, dict[str, Turn]] = {op.name: {} for op in tested}
    for by_itemsize in chosen.values():
        for position, (op, variant) in enumerate(by_itemsize.values()):
            assigned[op.name][variant.label] = Turn(position, len(by_itemsize))
    return assigned


def _port_signature(op: Op) -> Hashable:
    signature = op.signature
    inputs = tuple((operand.shape, operand.bare) for operand in signature.inputs)
    outputs = tuple((operand.shape, operand.reduced) for operand in signature.outputs)
    indexed = tuple(axis for axis in signature.indexed if axis != signature.reduced)
    return inputs, outputs, signature.groups, signature.bounds, indexed


def _unfitness(op: Op, variant: Variant) -> tuple[int, bool, bool, int]:
    """A wrong address shows best where every input is read, every element counts, and results are varied."""
    graph = variant.graph
    return (
        -len(graph.leaves("load")),
        not any(node.op == "sum" for node in graph.nodes),
        "bool" in variant.tensors.values(),
        len(graph.nodes),
    )
