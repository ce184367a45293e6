"""The two files of an export: the op with its kernels, and its test."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from opreg.backend import ExportTarget
from opreg.board import Chip
from opreg.dtypes import kind_of
from opreg.emit.families import Family
from opreg.errors import Unsupported
from opreg.op import Op, Variant
from opreg.powers import power_at_least, power_at_most
from opreg.runtime.dispatch import REST, Plan
from opreg.testing import Tiler, Tiling, standalone
from opreg_triton.ascend.planner import SMALLEST_TILE, tile_elements
from opreg_triton.export.brevity import (
    MOST_LINES,
    Brevity,
    for_any_row,
    length_of,
    serves_short_rows,
    stating,
)
from opreg_triton.export.casts import with_float32_joined
from opreg_triton.export.function import (
    CUDA_TILE,
    CUDA_WIDEST,
    MOST_PARAMETERS,
    TARGET,
    Exported,
    distinct,
    launched_alike,
)
from opreg_triton.export.helpers import Helpers
from opreg_triton.export.kernels import ExportWalker
from opreg_triton.export.layout import Layout, broadcasts, layout_of
from opreg_triton.export.merging import merged, with_common_names
from opreg_triton.export.one_step import OneStepFunction, word_constant
from opreg_triton.export.passes import passes_of, with_shared_loads
from opreg_triton.export.steps import exported_steps
from opreg_triton.export.temporaries import without_temporaries
from opreg_triton.lines import words_in
from opreg_triton.lowering import named_families
from opreg_triton.source import TEMPLATES
from opreg_triton.strided.source import programs_of
from opreg_triton.walker import SUMMARIES, Kernel


class Kernels(NamedTuple):
    """Those of one family."""

    family: Family
    by_program: dict[str, tuple[Kernel, ExportWalker]]
    tile: int  # elements
    widest: int  # the most columns of a tile


def export_files(op: Op, variants: Sequence[Variant], target: ExportTarget) -> dict[str, str]:
    chip = target if isinstance(target, Chip) else None
    source, exported = _short_kernel_file(op, variants, chip)
    imports, device = f"from {op.name} import {op.name}", "npu" if chip else "cuda"
    # A matrix product runs on the cube cores, of which there is one for two vector cores.
    one_core = {"VECTOR_CORES": 2 if "dot" in op.forms else 1} if chip else {}
    fixture = TEMPLATES.render("export_interpreting.py.jinja") if chip else ""
    test = standalone.pytest_file(op, variants, exported.tiler, imports, op.name, device, one_core, fixture)
    return {f"{op.name}.py": source, f"test_{op.name}.py": test}


def _short_kernel_file(op: Op, variants: Sequence[Variant], chip: Chip | None) -> tuple[str, Exported]:
    """With as little brevity as makes it short enough."""
    source, exported = best = _kernel_file(op, variants, chip, Brevity.NONE)
    if not any(passes_of(kernel.body) for kernel in exported.kernels):
        return best
    length = length_of(source)
    most = max(MOST_PARAMETERS, *(len(kernel.parameters) for kernel in exported.kernels))
    for brevity in _brevities(op):
        if length <= MOST_LINES:
            break
        source, exported = _kernel_file(op, variants, chip, brevity)
        if source == best[0] or any(len(kernel.parameters) > most for kernel in exported.kernels):
            continue
        # Copies must not be for nothing.
        wanted = MOST_LINES if brevity == Brevity.NO_STRIDES else length - 1
        if (shorter := length_of(source)) <= wanted:
            best, length = (source, exported), shorter
    return best


def _brevities(op: Op) -> list[Brevity]:
    found, signature = [Brevity.ONE_KERNEL, Brevity.SHARED_LOADS], op.signature
    if len(signature.steps) > 1:
        found.append(Brevity.ALIKE_STEPS)
    if not signature.steps and not broadcasts(signature):  # a copy would repeat rows
        found.append(Brevity.NO_STRIDES)
    return found


def _kernel_file(
    op: Op, variants: Sequence[Variant], chip: Chip | None, brevity: Brevity
) -> tuple[str, Exported]:
    helpers = Helpers(for_cuda=chip is None)
    exported = (exported_steps if op.signature.steps else _one_step)(op, variants, helpers, chip, brevity)
    function, kernels = exported.function, helpers.with_plain_extremes(distinct(exported.kernels))
    if brevity >= Brevity.SHARED_LOADS:
        named = words_in((op.spec.semantics or "").splitlines())
        kernels = with_shared_loads([without_temporaries(each, named) for each in kernels], helpers)
    if chip and function.leaves_formats_to_helpers:
        helpers.copy_private_formats()
    function.guard_inputs(on_ascend=chip is not None)
    body = function.body(exported.launches)
    code = [*body, *(line for kernel in kernels for line in kernel.body)]
    copied = [*helpers.called_by(code), *function.checks.helpers]
    text = "\n".join(line.partition("#")[0] for line in [*code, *"\n".join(copied).splitlines()])
    source = TEMPLATES.render(
        "export.py.jinja",
        op=op,
        chip=chip,
        modules=[module for module in ("contextlib", "math", "os") if re.search(rf"\b{module}\.", text)],
        number_types=function.checks.number_types,
        calls_libdevice="libdevice." in text,
        constants=[source for source in copied if not source.startswith(("def ", "@"))],
        in_kernels=[source for source in copied if source.startswith("@")],
        on_host=[source for source in copied if source.startswith("def ")],
        kernels=kernels,
        parameters=function.checks.parameters,
        body=body,
    )
    return source, exported


def _one_step(
    op: Op, variants: Sequence[Variant], helpers: Helpers, chip: Chip | None, brevity: Brevity
) -> Exported:
    layout = layout_of(op.signature, has_strides=brevity < Brevity.NO_STRIDES)
    for axis in op.signature.indexed:
        if not any(own.covers == (axis,) for own in layout.axes):
            raise Unsupported(
                f"{op.name} cannot be exported: it reads the index of `{axis}`, which it does not reduce"
            )
    if layout.is_chosen and op.signature.updated:
        raise Unsupported(f"{op.name} cannot be exported: moving its reduced axis would copy what it updates")
    found = _kernels(op, variants, layout, helpers, chip, brevity)
    if any(
        len(kernel.parameters) > MOST_PARAMETERS for each in found for kernel, _ in each.by_program.values()
    ):
        layout = layout_of(op.signature, has_strides=False)
        found = _kernels(op, variants, layout, helpers, chip, brevity)
    found = _with_words_merged(op, found)
    function = OneStepFunction(op, variants, layout)
    launches = function.choosing([(each.family, _launch(function, each, chip)) for each in found])
    kernels = [kernel for each in found for kernel, _ in each.by_program.values()]
    return Exported(function, kernels, launches, _tiler(layout, found, chip))


def _kernels(
    op: Op, variants: Sequence[Variant], layout: Layout, helpers: Helpers, chip: Chip | None, brevity: Brevity
) -> list[Kernels]:
    found, families = [], named_families(op, op.steps[0], variants, TARGET)
    families = with_float32_joined(families, op.name, lambda _, node: op.signature.reduced in node.along)
    for stem, family in families.items():
        held, *others = programs_of(op, family)
        by_program, tile = {}, _ascend_tile(op, family, layout, chip) if chip else CUDA_TILE
        widest = CUDA_WIDEST if op.signature.reduced and not chip else tile
        if chip and others and layout.is_dense and others[0].stages[0].reads_again:
            widest = max(widest, _longest_read_once(op, family, chip))
        if op.signature.reduced:
            bound = op.signature.groups[-1].bound
            if not others:
                widest = max(widest, power_at_least(bound or 1))
            elif bound and bound <= widest:
                others = []
            wanted = [(p.name, p.stages[0], layout, SUMMARIES[p.name]) for p in (held, *others[:1])]
        else:
            wanted = [("kernel", held.stages[0], layout, "")]
            if len(layout.axes) > 2 and layout.axes[-1].covers == (REST,):
                summary = f"For inputs that end in {layout.axes[-2].extent}."
                wanted.append(("short", held.stages[0], layout.without_last(), summary))
        if (
            brevity >= Brevity.ONE_KERNEL
            and op.signature.reduced
            and others
            and serves_short_rows(others[0].stages[0])
        ):
            walker = ExportWalker(op, family, others[0].stages[0], layout, helpers, takes_trips=True)
            rows = {"BLOCK_M": f"{tile} // BLOCK_N if BLOCK_N < {tile} else 1"}
            kernel = stating(for_any_row(walker.written(f"{stem}_kernel", "")), rows)
            by_program = dict.fromkeys(("held", "streamed"), (kernel, walker))
        else:
            for name, stage, own, summary in wanted:
                walker = ExportWalker(op, family, stage, own, helpers)
                by_program[name] = walker.written(f"{stem}_{name}", summary), walker
            if op.signature.reduced:
                kernels, walkers = zip(*by_program.values(), strict=True)
                by_program = dict(
                    zip(by_program, zip(launched_alike(kernels), walkers, strict=True), strict=True)
                )
        found.append(Kernels(family, by_program, tile, widest))
    return found


def _with_words_merged(op: Op, found: Sequence[Kernels]) -> list[Kernels]:
    """Two families that only a word tells apart share their kernels, if those have the same parameters."""
    words = [{tuple(variant.words.items()) for variant in each.family.variants} for each in found]
    if (
        [len(own) for own in words] != [1, 1]
        or words[0] == words[1]
        or len(found[0].family.variants[0].words) > 1
    ):
        return list(found)
    first, second = found
    ((attribute, word),) = first.family.variants[0].words.items()
    constant, by_program = word_constant(attribute), {}
    for name, (kernel, walker) in first.by_program.items():
        other, _ = second.by_program.get(name, (None, None))
        is_alike = (
            other and other.parameters == kernel.parameters and len(kernel.parameters) < MOST_PARAMETERS
        )
        if not other or not is_alike or constant in words_in([*kernel.body, *other.body]):
            return list(found)
        body = merged(f'{constant} == "{word}"', *with_common_names(kernel.body, other.body))
        # The branch says what a quote of the choice would.
        body = [line for line in body if not re.match(rf" *# .* if {attribute} [=!]= ", line)]
        parameters = [*kernel.parameters, f"{constant}: tl.constexpr"]
        merged_name = f"{op.name}_{'kernel' if walker.takes_trips else name}"
        by_program[name] = kernel._replace(name=merged_name, parameters=parameters, body=body), walker
    if by_program.keys() != second.by_program.keys() or (first.tile, first.widest) != (
        second.tile,
        second.widest,
    ):
        return list(found)
    family = replace(first.family, variants=first.family.variants + second.family.variants)
    return [first._replace(family=family, by_program=by_program)]


def _ascend_tile(op: Op, family: Family, layout: Layout, chip: Chip) -> int:
    if not layout.is_dense:
        names = ["strided"]
    elif op.signature.reduced:
        names = ["rows", "chunks"]
    else:
        names = ["flat" if len(layout.axes) == 1 else "tiles"]
    variants = _sharing_a_tile(op, family)
    return min(tile_elements(op, variant, name, chip.family.arch) for variant in variants for name in names)


def _longest_read_once(op: Op, family: Family, chip: Chip) -> int:
    """Reading a row again costs more than a second buffer saves."""
    return min(
        power_at_most(max(tile_elements(op, variant, name, chip.family.arch) for name in ("rows", "whole")))
        for variant in _sharing_a_tile(op, family)
    )


def _sharing_a_tile(op: Op, family: Family) -> list[Variant]:
    variants = list(family.variants)
    if any(operand.bare or operand.default is not None for operand in op.signature.inputs[1:]):
        # A number becomes a float32 tensor, which needs the room of the widest dtype of its kind.
        kinds = {tuple(map(kind_of, variant.dtypes.values())) for variant in variants}
        floats = [v for v in op.variants if "float32" in v.dtypes.values()]
        variants += [v for v in floats if tuple(map(kind_of, v.dtypes.values())) in kinds]
    return variants


def _launch(function: OneStepFunction, kernels: Kernels, chip: Chip | None) -> list[str]:
    options = function.options(chip)
    if chip and kernels.widest > kernels.tile:
        options["multibuffer"] = f"{function.block_n} <= {kernels.tile}"
    narrowest = SMALLEST_TILE if chip else 1
    return function.launch(kernels.by_program, kernels.tile, narrowest, kernels.widest, bool(chip), options)


def _tiler(layout: Layout, found: Sequence[Kernels], chip: Chip | None) -> Tiler:
    """The exported function's own choices, for a dense call."""
    by_variant = {variant: each for each in found for variant in each.family.variants}

    def choose(variant: Variant, plan: Plan) -> Tiling:
        kernels = by_variant[variant]
        extents = [plan.extent_of(group.name) for group in layout.signature.groups]
        program = next(iter(kernels.by_program))
        if "short" in kernels.by_program and extents[-1] == 1:
            program, extents = "short", extents[:-1]
        elif "streamed" in kernels.by_program and extents[-1] > kernels.widest:
            program = "streamed"
        if len(extents) == 1:
            return Tiling(program, [(extents[0], kernels.tile)])
        widest = kernels.tile if chip and program == "streamed" else kernels.widest
        columns = min(max(power_at_least(extents[-1]), SMALLEST_TILE if chip else 1), widest)
        cuts = [(extents[-2], max(kernels.tile // columns, 1)), (extents[-1], columns)]
        return Tiling(program, [*cuts, (math.prod(extents[:-2]), 1)])

    return Tiler(choose, lambda variant: list(by_variant[variant].by_program))
