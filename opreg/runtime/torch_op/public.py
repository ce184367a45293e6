"""`torch.ops.NAMESPACE.NAME`: an op under its spec's own name, with its spec's parameters."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from opreg.runtime import dispatch

from .gradients import Autograd
from .library import Kernel, Schema, define, tensor_type

_SCHEMA_TYPES = {
    "float": "float",
    "int": "int",
    "bool": "bool",
    "axis": "int[1]?",
    "dtype": "ScalarType",
    "word": "str",
}


def publish(
    namespace: str, package: str, signature: dispatch.Signature, spec_digest: str, kernel: Kernel
) -> None:
    """Of packages with the same spec, the first serves the name. If their specs differ, calling it raises.

    A package that is imported again takes its own place.
    """
    ops, name = getattr(torch.ops, namespace), signature.name
    earlier = getattr(ops, name, None)
    if earlier is not None and not isinstance(earlier, torch._ops.OpOverloadPacket):
        return  # `torch.ops.NAMESPACE.name` is the namespace's own name
    # Each package has its own copy of this module, so the record is kept on the op.
    before = getattr(earlier, "opreg_owners", {})
    owners = {**before, package: (spec_digest, kernel)}
    is_ambiguous = len({digest for digest, _ in owners.values()}) > 1
    if is_ambiguous or package in before or not before:
        _, serve = next(iter(owners.values()))
        if is_ambiguous:
            refuse = partial(_refuse_ambiguous, f"torch.ops.{namespace}.{name}", list(owners))
            serve = Kernel(refuse, Autograd(signature._replace(backward=()), {}))
        define(namespace, name, signature, _schema(signature), serve)
    getattr(ops, name).opreg_owners = owners


def _refuse_ambiguous(
    name: str, packages: Sequence[str], inputs: Sequence[Any], attrs: Sequence[Any]
) -> None:
    raise RuntimeError(
        f"{name} could mean the op of {' or of '.join(packages)}, and their specs differ. Call the package's "
        "own function, or give each project a `namespace` under [tool.opreg] in its pyproject.toml."
    )


def _schema(signature: dispatch.Signature) -> Schema:
    order = signature.parameters
    places = [order.index(operand.name) for operand in signature.inputs]
    # PyTorch leaves out trailing defaults. It has none for a dtype or an infinity, so None stands in.
    defaults = {attribute.name: attribute.default for attribute in signature.attrs}
    trailing = tuple(defaults.get(name) for name in order)
    attrs = [(order.index(a.name), None if a.type == "axis" else a.default) for a in signature.attrs]

    def split(args: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        args = (*args, *trailing[len(args) :])
        return [args[k] for k in places], [default if args[k] is None else args[k] for k, default in attrs]

    return Schema(_parameters(signature), places, split)


def _parameters(signature: dispatch.Signature) -> list[str]:
    inputs = [_input(operand, tensor_type(signature, k)) for k, operand in enumerate(signature.inputs)]
    names = [operand.name for operand in signature.inputs] + [attribute.name for attribute in signature.attrs]
    by_name = dict(zip(names, [*inputs, *map(_attribute, signature.attrs)], strict=True))
    declared = [by_name[name] for name in signature.parameters]
    # A default may not come before a parameter that has none.
    last_required = max((k for k, (_, default) in enumerate(declared) if default is None), default=-1)
    return [f"{text}={default}" if k > last_required else text for k, (text, default) in enumerate(declared)]


def _input(operand: dispatch.Operand, kind: str) -> tuple[str, str | None]:
    if operand.default is None:
        return f"{kind} {operand.name}", None
    return f"{kind}? {operand.name}", "None"


def _attribute(attribute: dispatch.Attribute) -> tuple[str, str | None]:
    kind, default = _SCHEMA_TYPES.get(attribute.type, "Scalar"), attribute.default
    if attribute.required:
        return f"{kind} {attribute.name}", None
    if attribute.type == "word":
        return f"{kind} {attribute.name}", f'"{default}"'
    is_infinite = isinstance(default, float) and not math.isfinite(default)
    if attribute.may_be_none or isinstance(default, str) or is_infinite:
        return f"{kind}? {attribute.name}", "None"
    return f"{kind} {attribute.name}", repr(list(default) if isinstance(default, tuple) else default)
