"""Make a call again with as little Python as can be, since that takes longer than a launch.

A call that comes twice gets a straight-line function. It gives None unless the tensors are like that call's:

    def repeat(inputs):
        t0, t1 = inputs
        if not c0(t0, t1) or c1() != c2 or c3() != c4: return None
        a0 = t0.data_ptr(); a1 = t1.data_ptr()
        if not (a0 and a1) or (a0 | a1) & 15: return None
        t2 = c5(c6, c7, c8); a2 = t2.data_ptr()
        c9(c10, c11(), a0, a1, a2, c12)
        return t2

`c0` is a guard of `torch.compile`. It compares in C++ each tensor's class, dtype, device, shape and strides,
whether it requires grad, and its dispatch keys, which mark a neg view.

Calls that differ only in their sizes get such a function too. It hands those sizes on to their regime.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch._C._dynamo.guards import TensorGuards

from .checks import PLAIN_TYPES, are_plain
from .prepared import Address, Asked, Prepared

_MOST_KEYS = 1024
_MOST_OF_A_KEY = 8
_ANY_SIZE = -1

_NUMBER_TYPES = frozenset([type(None), bool, int, float])


class Repeats:
    """For plain calls without `out`, whose tensors are aligned."""

    def __init__(self, launch: Callable[[Prepared, Sequence[Any], Sequence[Any]], Any]) -> None:
        """`launch` runs any prepared call, on its inputs and the outputs that are given."""
        self._launch = launch
        self._by_key: dict[tuple[str, int], list[Callable[..., Any]]] = {}

    def run(self, inputs: Sequence[Any], attrs_key: str) -> Any:
        """The outputs, or None if the call is like no earlier one."""
        if (key := _key_of(inputs, attrs_key)) is None:
            return None
        for repeat in self._by_key.get(key, ()):
            if (outputs := repeat(inputs)) is not None:
                return outputs
        for resized in self._by_key.get((key[0], _ANY_SIZE), ()):
            if (outputs := resized(inputs)) is not None:
                return outputs
        return None

    def add(self, inputs: Sequence[Any], attrs_key: str, prepared: Prepared) -> None:
        key = _key_of(inputs, attrs_key)
        if key is None or not self._has_room(key) or not _may_repeat(inputs):
            return
        source = _Source(len(inputs))
        source.check(inputs, prepared)
        if prepared.neighbours is None:
            source.launch(prepared)
        else:
            launch = source.named(partial(self._launch, prepared))
            source.lines.append(f"return {launch}(inputs, ())")
        self._keep(key, source)

    def add_for_any_sizes(
        self,
        inputs: Sequence[Any],
        updated: Sequence[Any],
        attrs_key: str,
        prepared: Prepared,
        run: Callable[[Sequence[Any], tuple[int, ...]], Any],
    ) -> None:
        """`run` gets the inputs, and the extents and strides of each tensor among them and `updated`."""
        key = _key_of(inputs, attrs_key)
        if key is None or not self._has_room((key[0], _ANY_SIZE)) or not _may_repeat(inputs):
            return
        source = _Source(len(inputs))
        source.check(inputs, prepared, takes_any_sizes=True)
        names = {id(value): f"t{k}" for k, value in enumerate(inputs)}
        tensors = [f"t{k}" for k, value in enumerate(inputs) if type(value) in PLAIN_TYPES]
        tensors += [names[id(value)] for value in updated if value is not None]
        numbers = ", ".join(f"*{tensor}.shape, *{tensor}.stride()" for tensor in tensors)
        source.lines.append(f"return {source.named(run)}(inputs, ({numbers}))")
        self._keep((key[0], _ANY_SIZE), source)

    def _has_room(self, key: tuple[str, int]) -> bool:
        return len(self._by_key.get(key, ())) < _MOST_OF_A_KEY

    def _keep(self, key: tuple[str, int], source: "_Source") -> None:
        if len(self._by_key) >= _MOST_KEYS:
            self._by_key.clear()
        self._by_key.setdefault(key, []).append(source.function())


def _key_of(inputs: Sequence[Any], attrs_key: str) -> tuple[str, int] | None:
    """The numbers, and the tensors' total size, so that few calls share a key. `repr` tells 0.0 from -0.0."""
    numbers, size = attrs_key, 0
    for value in inputs:
        if type(value) in PLAIN_TYPES:
            size += value.numel()
        elif type(value) in _NUMBER_TYPES:
            numbers += f" {value!r}"
        else:
            return None
    return numbers, size


def _may_repeat(inputs: Sequence[Any]) -> bool:
    tensors = [value for value in inputs if type(value) in PLAIN_TYPES]
    return all(x.data_ptr() and not x.data_ptr() & 15 for x in tensors) and are_plain(tensors)


class _Source:
    """It names its constants, so that calls of all sizes share one text, which is compiled once."""

    def __init__(self, count: int) -> None:
        self.count, self.inputs = count, ", ".join(f"t{k}" for k in range(count))
        self.lines = [f"{self.inputs}, = inputs"]
        self.constants: list[Any] = []

    def check(self, inputs: Sequence[Any], prepared: Prepared, takes_any_sizes: bool = False) -> None:
        tensors = {k: value for k, value in enumerate(inputs) if type(value) in PLAIN_TYPES}
        # A guard refuses a tensor that comes twice, so it gets each in one of its places.
        places = {id(tensor): k for k, tensor in tensors.items()}
        distinct = [tensors[k] for k in places.values()]
        free: list[Any] | None = [[None] * tensor.ndim for tensor in distinct] if takes_any_sizes else None
        guards = TensorGuards(*distinct, dynamic_dims_sizes=free, dynamic_dims_strides=free)
        states = [(prepared.place.current_index, prepared.place.own_index)]
        states.append((torch._C._get_deterministic_algorithms, torch._C._get_deterministic_algorithms()))
        if any(tensor.requires_grad for tensor in tensors.values()):
            states.append((torch.is_grad_enabled, False))
        differences = [f"not {self.named(guards.check)}({', '.join(f't{k}' for k in places.values())})"]
        differences += [f"t{k} is not t{places[id(x)]}" for k, x in tensors.items() if places[id(x)] != k]
        differences += [f"{self.named(ask)}() != {self.named(state)}" for ask, state in states]
        addresses = [f"a{k}" for k in tensors]
        self.lines += [
            f"if {' or '.join(differences)}: return None",
            "; ".join(f"a{k} = t{k}.data_ptr()" for k in tensors),
            f"if not ({' and '.join(addresses)}) or ({' | '.join(addresses)}) & 15: return None",
        ]

    def launch(self, prepared: Prepared) -> None:
        launch, place, layouts, _ = prepared
        for k, layout in enumerate(layouts, self.count):
            self.lines.append(f"t{k} = {self.call(place.empty, layout)}; a{k} = t{k}.data_ptr()")
        outputs = ", ".join(f"t{k}" for k in range(self.count, self.count + len(layouts)))
        if launch is not None and hasattr(launch, "direct_calls") and (calls := launch.direct_calls()):
            self.lines += [self.call(*call) for call in calls]
        elif launch is not None:
            self.lines.append(f"{self.named(launch)}([{self.inputs}, {outputs}])")
        self.lines.append(f"return {outputs}")

    def call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> str:
        return f"{self.named(function)}({', '.join(map(self.argument, arguments))})"

    def argument(self, value: Any) -> str:
        if isinstance(value, Address):
            return f"a{value.tensor} + {self.named(value.offset)}" if value.offset else f"a{value.tensor}"
        return f"{self.named(value.function)}()" if isinstance(value, Asked) else self.named(value)

    def named(self, constant: Any) -> str:
        self.constants.append(constant)
        return f"c{len(self.constants) - 1}"

    def function(self) -> Callable[..., Any]:
        return _maker(len(self.constants), tuple(self.lines))(*self.constants)


@lru_cache(maxsize=256)
def _maker(constants: int, lines: Sequence[str]) -> Callable[..., Callable[..., Any]]:
    head = [f"def make({', '.join(f'c{k}' for k in range(constants))}):", "  def repeat(inputs):"]
    scope: dict[str, Any] = {}
    source = "\n".join([*head, *(f"    {line}" for line in lines), "  return repeat"])
    exec(compile(source, "<repeat>", "exec"), scope)
    make: Callable[..., Callable[..., Any]] = scope["make"]
    return make
