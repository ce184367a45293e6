"""What the derivation of cases needs to know: the program, view and tile that each call takes."""

from collections.abc import Sequence

from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan, step_plans
from opreg.testing import Budget, Leeway, Tiler, Tiling
from opreg_pypto.kernels import Kernel, Programs
from opreg_pypto.support._forms import LONG_DEPTH
from opreg_pypto.support._layouts import arrange, stages_for

_BUDGET = Budget(nodes=1_800, trips_for_a_launch=15)  # the verifier is slower than most


def tiler_for(op: Op, generated: Sequence[Programs]) -> Tiler:
    """A program goes by the names of its kernels."""

    def of_variant(variant: Variant) -> list[Programs]:
        return [each for each in generated if variant in each.family.variants]

    def programs(variant: Variant) -> list[str]:
        names = [_name([each.targets, each.held]) for each in of_variant(variant)]
        return names + [_name([*each.split, each.combine]) for each in of_variant(variant) if each.split]

    def choose(variant: Variant, plan: Plan) -> list[Tiling]:
        try:
            tilings = [
                _tiling([each for each in of_variant(variant) if each.step == number], own)
                for number, own in step_plans(op.signature, plan)
            ]
        except ValueError:  # past a limit of the cube, so the search for a case must stop short of it
            return []
        return [tiling for tiling in tilings if tiling.program]

    return Tiler(choose, programs, leeway=Leeway(limited_domains=True), budget=_BUDGET)


def _tiling(fitting: Sequence[Programs], plan: Plan) -> Tiling:
    position, arrangement = arrange([each.layout for each in fitting], plan)
    chosen, extents = fitting[position], arrangement.extents
    layout = chosen.layout
    for name in layout.operands:
        arrangement.window(name, plan)  # which checks its limits
    form = layout.form(extents, chosen.tiling, can_split=bool(chosen.split))
    cuts: list[tuple[int, int]] = []
    for axis, (groups, extent, view) in enumerate(zip(layout.groups, extents, form.view, strict=True)):
        if layout.frames:
            cuts.append((extent, min(view, LONG_DEPTH)))
        elif groups:
            cuts += [(extent, min(view, form.tile[axis])), (extent, view)]
    return Tiling(_name(stages_for(chosen, extents, form.shares)), [] if 0 in extents else cuts)


def _name(kernels: Sequence[Kernel | None]) -> str:
    return " then ".join(kernel.name for kernel in kernels if kernel)
