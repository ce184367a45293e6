"""What a backend makes of one kind of call."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from opreg.runtime import dispatch

# Runs the kernels on the inputs and then the outputs, all on the current device. It never gets an empty call.
# An input that is no tensor here is in `plan.constants`. An output that updates an input is that very tensor.
# It may have a method `direct_calls`, which gives the `DirectCall`s that do the same, or else None.
Launch = Callable[[list[Any]], None]
# Called once for each kind of call, with its device current. It refuses by raising TypeError or ValueError.
Prepare = Callable[[dispatch.Plan, Any], Launch]


class DirectCall(NamedTuple):
    function: Callable[..., object]
    arguments: Sequence[Any]  # constants, and those of the next two kinds


class Address(NamedTuple):
    tensor: int  # its position among the inputs and then the outputs
    offset: int  # in bytes


class Asked(NamedTuple):
    """An argument that is asked for anew at each call, as the current stream is."""

    function: Callable[[], object]


class Place(NamedTuple):
    """A device, with the quickest ways to use it."""

    device: Any
    own_index: int | None
    current_index: Callable[[], int | None]
    empty: Callable[[Any, Any, Any], Any]  # from a shape, strides and a dtype, once the device is current


class Prepared(NamedTuple):
    """All that follows from a call's shapes, strides, dtypes and attributes."""

    launch: Launch | None  # None if there is nothing to do
    place: Place
    layouts: list[tuple[tuple[int, ...], tuple[int, ...], Any]]  # each output's shape, strides and dtype
    neighbours: dispatch.Neighbours | None  # if the caller gives an output, or an input is updated
