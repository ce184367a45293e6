"""Run a backend's kernels on plain tensors. What follows from a call's layout is worked out once."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache, partial
from itertools import islice, starmap
from typing import Any

import torch
from torch._C._dynamo import guards

from opreg.runtime import dispatch

from . import checks, formats
from .prepared import Place, Prepare, Prepared
from .regimes import Regimes
from .repeats import Repeats

_REMEMBERED_CALLS = 1024
_REMEMBERED_KINDS = 64

_Tensor = torch.Tensor
_is_deterministic = torch._C._get_deterministic_algorithms


class Calls:
    """With `is_traceable`, `prepare` also takes a plan of `dispatch.Size`s. If it then returns a named tuple,
    that is rebuilt for other sizes."""

    def __init__(self, signature: dispatch.Signature, prepare: Prepare, is_traceable: bool) -> None:
        self.signature, self._prepare_launch, self._is_traceable = signature, prepare, is_traceable
        self._updates = bool(signature.updated)
        self._prepared: dict[tuple[Any, ...], Prepared] = {}
        self._regimes: dict[tuple[Any, ...], Regimes] = {}
        self._met: set[int] = (
            set()
        )  # hashes of sizes: keeping what was prepared would cost more than it saves
        self.repeats = Repeats(self._launch)

    def run(
        self, inputs: Sequence[Any], attrs: Sequence[Any], out: Sequence[Any] = (), attrs_key: str = ""
    ) -> Any:
        """`attrs_key` is `repr(attrs)`, if the caller has it. That tells 0.0 from -0.0."""
        given = checks.with_updated(self.signature, inputs, out) if self._updates else out
        attrs_key = attrs_key or repr(attrs)
        # A kernel may be compiled for the alignment of an address.
        traits: list[Any] = [attrs_key, _is_deterministic()]
        numbers: list[int] = []
        for value in (*inputs, *given):
            if isinstance(value, _Tensor):
                strides = value.stride()
                traits += len(strides), value.dtype, value.device, value.data_ptr() & 15
                numbers += value.shape
                numbers += strides
            else:
                traits.append(repr(value))
        kind = tuple(traits)
        key = kind, tuple(numbers)
        if prepared := self._prepared.get(key):
            if not out:
                self.repeats.add(inputs, attrs_key, prepared)
        else:
            regimes = self._regimes.get(kind)
            prepared = regimes.replanned(numbers) if regimes else None
            if prepared is None:
                prepared = self._planned(kind, numbers, partial(self._prepare, inputs, attrs, given))
            elif regimes and not out:
                resized = partial(self._run_resized, regimes, attrs_key)
                self.repeats.add_for_any_sizes(inputs, given, attrs_key, prepared, resized)
            if len(self._prepared) >= _REMEMBERED_CALLS:
                self._prepared.clear()
            self._prepared[key] = prepared
        return self._launch(prepared, inputs, given)

    def _run_resized(
        self, regimes: Regimes, attrs_key: str, inputs: Sequence[Any], numbers: tuple[int, ...]
    ) -> Any:
        """None for sizes that need planning. Sizes that come a second time become a repeat."""
        if (prepared := regimes.replanned(numbers)) is None:
            return None
        if (mark := hash(numbers)) in self._met:
            self.repeats.add(inputs, attrs_key, prepared)
        elif len(self._met) >= _REMEMBERED_CALLS:
            self._met.clear()
        self._met.add(mark)
        return self._launch(prepared, inputs, ())

    def _launch(self, prepared: Prepared, inputs: Sequence[Any], given: Sequence[Any]) -> Any:
        launch, place, layouts, neighbours = prepared
        if place.current_index() != place.own_index:
            with _made_current(place):
                return self._launch(prepared, inputs, given)
        if neighbours is None:
            outputs = [*starmap(place.empty, layouts)]
        else:
            given = given or checks.with_updated(self.signature, inputs, ())
            neighbours.check([x.data_ptr() if isinstance(x, _Tensor) else None for x in (*inputs, *given)])
            torch.autograd.graph.increment_version([tensor for tensor in given if tensor is not None])
            outputs = [
                place.empty(*layouts[k]) if tensor is None else tensor for k, tensor in enumerate(given)
            ]
        if launch is not None:
            launch([*inputs, *outputs])
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def _planned(
        self, kind: tuple[Any, ...], numbers: Sequence[int], prepare: Callable[[Sequence[Any]], Prepared]
    ) -> Prepared:
        if regimes := self._regimes.get(kind):
            prepared: Prepared = regimes.planned(numbers, prepare)
            return prepared
        if self._is_traceable:
            if len(self._regimes) >= _REMEMBERED_KINDS:
                self._regimes.clear()
            self._regimes[kind] = Regimes(numbers)
        return prepare(numbers)

    def _prepare(
        self, inputs: Sequence[Any], attrs: Sequence[Any], given: Sequence[Any], numbers: Sequence[Any]
    ) -> Prepared:
        """`numbers` has each tensor's extents and then its strides."""
        signature = self.signature
        inputs, attrs = checks.plain_arguments(signature, inputs, attrs)
        device = checks.device_of(signature, (*inputs, *given))
        views = _views([*inputs, *given], numbers)
        plan = checks.bind(signature, views[: len(inputs)], attrs, views[len(inputs) :])
        place = _place_of(device)
        try:
            with _made_current(place):  # Triton compiles and loads for the current device
                launch: Any = self._prepare_launch(plan, device)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{signature.name}: {error}") from None
        if not isinstance(launch, tuple) and any(isinstance(n, dispatch.Size) for n in numbers):
            raise TypeError("a function may hide traced sizes")
        if device.type == "npu":
            launch = formats.Minded(launch, self.run, signature, attrs, formats.has_private_format)
        results = [plan.tensors[output.name] for output in signature.outputs]
        layouts = [(view.shape, view.strides, getattr(torch, view.dtype)) for view in results]
        present = [isinstance(value, _Tensor) for value in (*inputs, *given)]
        neighbours = dispatch.neighbours_of(signature, plan, present) if given else None
        return Prepared(None if plan.empty else launch, place, layouts, neighbours)


def _views(values: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
    views, left = [], iter(numbers)
    for view in map(checks.view_of, values):
        if isinstance(view, dispatch.View):
            shape, strides = (tuple(islice(left, len(view.shape))) for _ in range(2))
            view = dispatch.View(view.dtype, shape, strides)
        views.append(view)
    return views


def _made_current(place: Place) -> Any:
    if place.current_index() == place.own_index:
        return nullcontext()
    return getattr(torch, place.device.type).device(place.device)


@cache
def _place_of(device: Any) -> Place:
    if device.type == "cuda":  # as in the code that `torch.compile` writes
        allocators: Any = guards
        current_index = torch._C._cuda_getDevice if torch.cuda.device_count() > 1 else lambda: 0
        return Place(device, device.index, current_index, allocators._empty_strided_cuda)

    def empty(shape: Any, strides: Any, dtype: Any) -> Any:
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)

    if device.type == "npu":
        return Place(device, device.index, torch.npu.current_device, empty)
    return Place(device, None, lambda: None, empty)
