"""Plans an op's kernels: one for each group of dtypes that compute alike, on a tile that fits them all."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from opreg.dtypes import ITEMSIZE, DType, kind_of
from opreg.emit import Names
from opreg.errors import Unsupported
from opreg.ir import Graph
from opreg.op import Op, Variant
from opreg_pto_isa.barriers import place_barriers
from opreg_pto_isa.listing import Listing
from opreg_pto_isa.program import Instruction, Program, Value
from opreg_pto_isa.registers import LONGEST_LINE, USABLE_BYTES, Region, Register, allocate, lay_out
from opreg_pto_isa.rewrite import simplified, with_partials
from opreg_pto_isa.selection import PORT, select
from opreg_pto_isa.target import lowered

BACKEND = "pto-isa"
# Transfers of 16 KiB are long enough, and with few sizes the kernels share their instantiations.
LANES = (4096, 2048, 1024, 512)
CPP_TYPES = {"float32": "float", "float16": "half", "bfloat16": "bfloat16_t", "bool": "uint8_t"}


@dataclass(frozen=True, eq=False)
class Body:
    """A program with its registers and barriers."""

    program: Program
    registers: Mapping[Value, Register]
    fenced: Collection[Instruction]


@dataclass(frozen=True)
class Kernel:
    """`instances` gives the template arguments for each variant."""

    name: str
    parameters: tuple[str, ...]
    instances: Mapping[Variant, tuple[str, ...]]
    statements: str
    regions: Mapping[str, Region]


def line_ports(variant: Variant) -> frozenset[str]:
    """The output ports that have one element for each result of the reduction."""
    graph = variant.graph
    return frozenset(
        port for port, node in graph.stores.items() if graph.reduced and not graph.per_element(node)
    )


def refusal(op: Op, variant: Variant) -> str | None:
    try:
        body_of(op, variant)
    except Unsupported as error:
        return str(error)
    return None


def supported(op: Op) -> list[Variant]:
    return [variant for variant in op.variants if refusal(op, variant) is None]


@lru_cache(maxsize=1024)
def body_of(op: Op, variant: Variant) -> Body:
    """Raises `Unsupported` if the target lacks an instruction, or the tile does not fit."""
    port_dtypes = {port: variant.tensors[tensor] for port, tensor in op.port_tensors.items()}
    graph = simplified(lowered(variant.graph).graph, port_dtypes)
    body = _compile(op, graph, line_ports(variant))
    _fitting_lanes(op, body, variant)
    return body


@lru_cache(maxsize=256)
def _compile(op: Op, graph: Graph, lines: frozenset[str]) -> Body:
    named_axes = {axis for operand in op.signature.inputs for axis in operand.axes}
    program = select(with_partials(graph, named_axes), lines)
    registers = allocate(program)
    return Body(program, registers, place_barriers(program.body, registers))


def regions_of(op: Op, body: Body, variant: Variant, lanes: int) -> dict[str, Region]:
    lines, graph = line_ports(variant), variant.graph

    def widest(ports: Iterable[str]) -> int:
        itemsizes = {port: ITEMSIZE[variant.tensors[op.port_tensors[port]]] for port in ports}
        sizes = (
            size * (min(lanes, LONGEST_LINE) if port in lines else lanes) for port, size in itemsizes.items()
        )
        return max(sizes, default=0)

    return lay_out(
        body.registers, lanes, widest(load.value for load in graph.leaves("load")), widest(graph.stores)
    )


def _fitting_lanes(op: Op, body: Body, variant: Variant) -> int:
    tiling = op.spec.tiling.get(BACKEND)
    asked = tiling and tiling.tile and [max(LANES[-1], 1 << (math.prod(tiling.tile) - 1).bit_length())]
    for lanes in asked or LANES:
        needed = regions_of(op, body, variant, lanes)["store buffers"].end
        if needed <= USABLE_BYTES:
            return lanes
    raise Unsupported(
        f"a tile of {lanes} elements needs {needed:,} bytes of the unified buffer, "
        f"and {USABLE_BYTES:,} are available"
    )


def lanes_for(op: Op, variants: Sequence[Variant]) -> int:
    return min(_fitting_lanes(op, body_of(op, variant), variant) for variant in variants)


def kernels_for(op: Op, variants: Sequence[Variant]) -> list[Kernel]:
    lanes = lanes_for(op, variants)
    listings: dict[tuple[Body, tuple[Region, ...]], str] = {}
    groups: dict[str, list[Variant]] = {}
    for variant in variants:
        body = body_of(op, variant)
        regions = regions_of(op, body, variant, lanes)
        if (key := (body, tuple(regions.values()))) not in listings:
            listings[key] = Listing(body.program, body.registers, body.fenced, regions).text()
        groups.setdefault(listings[key], []).append(variant)
    names = Names(())
    return [_kernel(op, names.fresh(_name(group)), text, group, lanes) for text, group in groups.items()]


def _kernel(op: Op, name: str, text: str, variants: list[Variant], lanes: int) -> Kernel:
    """Types that differ between the variants become template parameters."""
    columns = list(zip(*(_types(op, variant) for variant in variants), strict=True))
    varying = [column for column in dict.fromkeys(columns) if len(set(column)) > 1]
    parameters = dict(zip(varying, ["T", "U", *(f"T{k}" for k in range(2, len(varying)))], strict=False))
    spelt = [parameters.get(column, column[0]) for column in columns]
    return Kernel(
        name,
        tuple(parameters.values()),
        {variant: tuple(column[k] for column in varying) for k, variant in enumerate(variants)},
        re.sub(r"\$(\d+)\$", lambda found: spelt[int(found[1])], text),
        regions_of(op, body_of(op, variants[0]), variants[0], lanes),
    )


def _types(op: Op, variant: Variant) -> list[str]:
    def dtype(site: str) -> DType:
        return variant.tensors[op.port_tensors[site.removeprefix(PORT)]] if site.startswith(PORT) else site

    return [CPP_TYPES.get(dtype(site), f"{dtype(site)}_t") for site in body_of(op, variant).program.types]


def _name(variants: list[Variant]) -> str:
    """Such as FloatKernel, or Int8FloatKernel for two type variables."""
    columns = zip(*(variant.dtypes.values() for variant in variants), strict=True)
    words = (column[0] if len(set(column)) == 1 else kind_of(column[0]) for column in columns)
    return "".join(word.title() for word, _ in groupby(words)) + "Kernel"
