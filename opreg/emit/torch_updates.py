"""What an exported function does around an update in place, so that its kernels need not care."""

from itertools import combinations
from typing import NamedTuple

from opreg.emit.names import Names
from opreg.runtime.dispatch import Signature


class Updates(NamedTuple):
    """After `copies`, each updated input is row-major, and shares no memory with another input."""

    claims: list[str]  # before any input is replaced, since they keep the caller's own tensors
    copies: list[str]
    ending: list[str]  # the write-backs, and the function's `return`


def updates_of(signature: Signature, names: Names) -> Updates:
    updated = {output.updates: output.name for output in signature.outputs if output.updates}
    given = {name: names.fresh(f"given_{name}") for name in updated}
    claims = [f'{given[name]} = _claimed("{name}", {name})' for name in updated]
    copies, ending = [], []
    for first, second in combinations(updated, 2):
        message = f"{first} and {second} are both updated in place, so they must not overlap"
        copies += [f"if _may_overlap({first}, {second}):", f'    raise ValueError("{message}")']
    for name, output in updated.items():
        copies.append(f"{name} = _row_major({name})")
        ending += [f"if {output} is not {given[name]}:", f"    {given[name]}[...] = {output}"]
    if updated:
        read = [operand.name for operand in signature.inputs if operand.name not in updated]
        copies += [f"{name} = _apart({name}, {', '.join(updated)})" for name in read]
    results = [given[output.updates] if output.updates else output.name for output in signature.outputs]
    return Updates(claims, copies, [*ending, f"return {', '.join(results)}"])
