"""Which tensors of a call may share memory."""

from collections.abc import Mapping
from typing import Any

from .plan import Plan
from .signature import ITEMSIZE, Signature


def check_overlap(signature: Signature, plan: Plan, addresses: Mapping[str, int]) -> None:
    """Allow an output to share memory only with an input that is walked in exactly the same way."""

    def span(name: str) -> range:
        dtype, shape, strides = plan.tensors[name]
        last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
        return range(addresses[name], addresses[name] + (0 not in shape) * (last + 1) * ITEMSIZE[dtype])

    def walk(name: str) -> tuple[range, list[tuple[Any, ...]]]:
        return span(name), [port[1:4] for port in plan.ports.values() if port.tensor == name]

    written = [output.name for output in signature.outputs]
    for name in written:
        for other in addresses.keys() - {name}:
            ours, theirs = span(name), span(other)
            shared = max(ours.start, theirs.start) < min(ours.stop, theirs.stop)
            if shared and (other in written or walk(name) != walk(other)):
                raise ValueError(f"{signature.name}: output {name} overlaps {other}; pass a separate tensor")
