"""What the derivation of cases needs to know: the program, view and tile that each call takes."""

from collections.abc import Sequence

from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan, step_plans
from opreg.testing import Leeway, Tiler, Tiling
from opreg_pypto.kernels import Programs
from opreg_pypto.support._layouts import arrange


def tiler_for(op: Op, generated: Sequence[Programs]) -> Tiler:
    """A program goes by the names of its kernels."""

    def of_variant(variant: Variant) -> list[Programs]:
        return [each for each in generated if variant in each.family.variants]

    def programs(variant: Variant) -> list[str]:
        names = [each.held.name for each in of_variant(variant)]
        return names + [_split_name(each) for each in of_variant(variant) if each.split]

    def choose(variant: Variant, plan: Plan) -> list[Tiling]:
        return [
            _tiling([each for each in of_variant(variant) if each.step == number], own)
            for number, own in step_plans(op.signature, plan)
        ]

    return Tiler(choose, programs, leeway=Leeway(limited_domains=True))


def _tiling(fitting: Sequence[Programs], plan: Plan) -> Tiling:
    position, arrangement = arrange([each.layout for each in fitting], plan)
    chosen, extents = fitting[position], arrangement.extents
    if 0 in extents and chosen.combine:
        return Tiling(chosen.combine.name, [])
    form = arrangement.form(chosen.tiling, can_split=bool(chosen.split))
    cuts: list[tuple[int, int]] = []
    for groups, extent, view, tile in zip(chosen.layout.groups, extents, form.view, form.tile, strict=True):
        if groups:
            cuts += [(extent, min(view, tile)), (extent, view)]
    return Tiling(_split_name(chosen) if form.shares > 1 else chosen.held.name, cuts)


def _split_name(programs: Programs) -> str:
    return " + ".join(kernel.name for kernel in programs.kernels[1:])
