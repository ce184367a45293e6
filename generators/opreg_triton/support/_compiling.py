"""On a board, compile a call's kernels before any of them runs."""

from collections.abc import Hashable, Sequence
from typing import Any

from opreg.runtime import dispatch

from ._arguments import Pointer
from ._ascend import ADAPTER_TRIES, OLDER_VECTORISER, is_adapter_crash, is_overflow
from ._first_load import load_first_alone
from ._launcher import dtypes_of, kernel_of, options_of
from ._launches import Launch, Work
from ._machine import SIMT, Machine

# Triton remembers no failure, so each new size would wait for the same one.
_need_older_vectoriser: set[Hashable] = set()


def compiled(work: Work, plan: dispatch.Plan, machine: Machine) -> Work:
    """With the options under which each kernel compiled."""
    dtypes, launches = dtypes_of(plan, work), []
    for launch in work.launches:
        # Triton takes a dtype in place of a tensor, and keeps the binary for the launch.
        args = [dtypes[a.tensor] if isinstance(a, Pointer) else dispatch.example(a) for a in launch.args]
        launches.append(_with_working_options(launch, args, machine))
    return work._replace(launches=launches)


def _with_working_options(launch: Launch, args: Sequence[Any], machine: Machine) -> Launch:
    older = launch._replace(options={**launch.options, **OLDER_VECTORISER})
    if _specialisation(launch, args) in _need_older_vectoriser:
        _compile(older, args, machine)
        return older
    try:
        _compile(launch, args, machine)
        return launch
    except Exception as error:
        if machine.arch != "a5" or SIMT or is_overflow(error):
            raise
        first_error = error
    try:
        _compile(older, args, machine)
    except Exception as error:
        raise (error if is_overflow(error) else first_error) from None
    _need_older_vectoriser.add(_specialisation(launch, args))
    return older


def _specialisation(launch: Launch, args: Sequence[Any]) -> Hashable:
    """The kernel, its constants and its tensors' dtypes."""
    given = zip(launch.kernel.params, launch.args, args, strict=True)
    fixed = [str(arg) for parameter, own, arg in given if parameter.is_constexpr or isinstance(own, Pointer)]
    return launch.kernel, *fixed


def _compile(launch: Launch, args: Sequence[Any], machine: Machine) -> None:
    grid = (dispatch.example(launch.programs),)
    for attempt in range(1, ADAPTER_TRIES + 1):
        try:
            binary = kernel_of(launch, machine).warmup(*args, grid=grid, **options_of(launch, machine))
            break
        except Exception as error:
            if attempt == ADAPTER_TRIES or not is_adapter_crash(str(error)):
                raise
    load_first_alone(binary._init_handles)
