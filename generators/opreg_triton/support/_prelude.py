"""Lines that go before a kernel's own on CUDA, to tell the compiler what a call knows.

Triton compiles little about an integer into a kernel: whether it is 1, and whether 16 divides it. Rows of
2,986 would then be loaded an element at a time, and all 8,192 lanes would work on a row of 5,120. These
lines are the same for many sizes, so a new size seldom needs a new kernel.
"""

import ast
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import triton

from opreg.runtime import dispatch

from ._schedule import ceil_div

# A launch starts while the one before it runs, and waits here until that one's results are complete.
OVERLAPPING = ("tl.extra.cuda.gdc_wait()", "tl.extra.cuda.gdc_launch_dependents()")
# To save registers, ptxas may hold back a load until an earlier one has been used, so that their waits add
# up. It moves nothing across this instruction, which only signals to a profiler.
_FENCE = 'tl.inline_asm_elementwise("pmevent 0;", "=r", [], tl.int32, is_pure=False, pack=1)'
_STEPS_OF_A_TILE = 8
_WIDEST_ACCESS = 16  # bytes


def common_factor(numbers: Mapping[str, int], pointers: Mapping[str, int], widest: int = 8) -> list[str]:
    """Loads are as wide as the factor that these extents and strides share, by parameter, up to `widest`.

    The pointers are made to look no better aligned, by adding a zero that the compiler cannot see through.
    It would lay out a whole tile for a weight's wider loads or a quantiser's wider stores, and shuffle the
    others through shared memory. `pointers` has each one's item size.
    """
    unaligned = [name for name, number in numbers.items() if number % 16]
    factor = next(
        k for k in (8, 4, 2, 1) if k <= widest and all(numbers[name] % k == 0 for name in unaligned)
    )
    lines = [f"{name} = {name} // {factor} * {factor}" for name in unaligned if factor > 1]
    if factor == 8 and set(pointers.values()) == {1}:  # bytes alone may all go sixteen at a time
        return lines
    wider = [pointer for pointer, itemsize in pointers.items() if factor * itemsize < _WIDEST_ACCESS]
    return lines + [f"{pointer} += tl.program_id(1) * {factor}" for pointer in wider]


def lanes_in_use(name: str, extent: int, lanes: int, most_lead: int = 0) -> list[str]:
    """Lanes that are surely past the row's end are dropped, and those surely in it lose their mask."""
    step = lanes // _STEPS_OF_A_TILE
    if not step or extent <= 1:
        return []
    most = dispatch.fixed(ceil_div(extent + most_lead, step) * step)
    if most_lead:
        least = dispatch.fixed(extent // step * step)
        return [f"tl.assume({name} >= {least})", f"tl.assume({name} <= {most - most_lead})"]
    if extent == most:
        return [f"tl.assume({name} == {most})"]
    return [f"tl.assume({name} > {most - step})", f"tl.assume({name} < {most})"]


def tail_apart(kernel: Any, extent: str) -> list[str]:
    """For programs that lie end to end along an extent that 16 does not divide. The last takes its tail."""
    return [
        "if tl.program_id(0) == tl.num_programs(0) - 1:",
        f"    {kernel.__name__}({', '.join(kernel.arg_names)})",
        "    return",
        f"{extent} = {extent} // 16 * 16",
    ]


@cache
def with_prelude(
    kernel: Any, lines: tuple[str, ...], unspecialised: tuple[str, ...], loads_first: bool
) -> Any:
    if not lines and not unspecialised and not loads_first:
        return kernel
    source = kernel.src.splitlines()
    (definition,) = ast.parse(kernel.src).body
    assert isinstance(definition, ast.FunctionDef)
    for line, indent in sorted(_ends_of_loads(definition) if loads_first else (), reverse=True):
        source.insert(line, " " * indent + _FENCE)
    last_parameter = definition.args.args[-1].lineno - 1
    start = next(k for k in range(last_parameter, len(source)) if source[k].endswith("):")) + 1
    source[start:start] = [f"    {line}" for line in lines]
    copy = triton.jit(kernel.fn, do_not_specialize=[*kernel.do_not_specialize, *unspecialised])
    copy._unsafe_update_src("\n".join(source))
    return copy


def _ends_of_loads(definition: ast.FunctionDef) -> Iterator[tuple[int, int]]:
    """For each loop that loads, the last line of its last load, and that statement's indent."""
    for loop in ast.walk(definition):
        if isinstance(loop, ast.For):
            loads = [
                each for each in loop.body if isinstance(each, ast.Assign) and ".load(" in ast.unparse(each)
            ]
            if loads:
                yield loads[-1].end_lineno or loads[-1].lineno, loads[-1].col_offset
