"""What an export gives up to keep its file short."""

from enum import IntEnum

from opreg.emit.formatting import formatted
from opreg.schedule import Carry, Scan, Skip, Stage, Store
from opreg_triton.walker import Kernel

MOST_LINES = 160
TRIPS = "trips"  # the parameter that has the number of tiles along a row
_SUMMARY = "Triton compiles `trips == 1` in. A row that fits one tile then has no loops, and is read once."


class Brevity(IntEnum):
    """Each includes those before it."""

    NONE = 0
    ONE_KERNEL = 1  # for short and long rows alike. A weight is then loaded with each tile
    SHARED_LOADS = 2  # what each pass over a row starts with is a function, and a sum needs no variable
    ALIKE_STEPS = 3  # a kernel is told where its segment of a tensor lies, and torch copies a plain one
    NO_STRIDES = 4  # so every view is copied


def length_of(source: str) -> int:
    """In opreg's style, so that a project's own does not change its kernels."""
    return formatted({"op.py": source}, wraps_prose=True)["op.py"].count("\n")


def serves_short_rows(streamed: Stage) -> bool:
    """Whether it reduces a row and then writes it, as a norm does, in loops that carry and skip nothing.

    With one trip each, those come to the held program once the compiler has merged equal loads.
    """
    loops = streamed.loops
    is_plain = not any(isinstance(each, Scan | Carry) for loop in loops for each in loop.body)
    writes_row = len(loops) > 1 and any(isinstance(each, Store) for each in loops[-1].body)
    return is_plain and writes_row and all(loop.skip == Skip() for loop in loops)


def for_any_row(streamed: Kernel) -> Kernel:
    """It takes its number of trips from the function, in place of working it out."""
    body = [line for line in streamed.body if not line.startswith(f"{TRIPS} = ")]
    constants = [each for each in streamed.parameters if ":" in each]
    parameters = [*(each for each in streamed.parameters if each not in constants), TRIPS, *constants]
    return streamed._replace(summary=_SUMMARY, parameters=parameters, body=body)


def stating(kernel: Kernel, constants: dict[str, str]) -> Kernel:
    """It works out these constants, which were parameters."""
    values = {f"{name}: tl.constexpr": value for name, value in constants.items()}
    lines = [f"{each} = {values[each]}" for each in kernel.parameters if each in values]
    parameters = [each for each in kernel.parameters if each not in values]
    return kernel._replace(parameters=parameters, body=[*lines, *kernel.body])
