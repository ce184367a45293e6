"""The ways in which a call's outputs may be its inputs."""

from opreg.runtime.dispatch import Operand
from opreg.testing.case import Case


def aliasings(case: Case) -> list[dict[str, str]]:
    """Each gives outputs the inputs that they overwrite, and together they have every legal pair.

    Each has as many pairs as fit, since a second overwritten input can hide no fault of the first.
    """
    signature = case.op.signature
    if case.op.forms:  # such an op's `out` may overlap no input
        return []
    pairs = [
        (output.name, source.name)
        for output in signature.outputs
        for source in signature.inputs
        if _may_overwrite(case, output, source)
    ]
    found: list[dict[str, str]] = []
    while unmet := [pair for pair in pairs if not any(pair in chosen.items() for chosen in found)]:
        chosen: dict[str, str] = {}
        for output, source in (*unmet, *pairs):
            if output not in chosen and source not in chosen.values():
                chosen[output] = source
        found.append(chosen)
    return found


def _may_overwrite(case: Case, output: Operand, source: Operand) -> bool:
    """Both must have one dtype, and reach the same element from each point of the op's axes."""
    if case.shapes[source.name] is None or case.storage.get(source.name) == "expanded":
        return False
    written, read = case.plan.tensors[output.name], case.plan.tensors[source.name]
    if (written.dtype, written.shape) != (read.dtype, read.shape):
        return False
    return [dim.factors for dim in output.shape] == [dim.factors for dim in source.shape]
