"""The closed set of layouts. The dispatcher picks one for each call; `strided` serves any call.

flat     one kept axis, along which each port has stride 0 or 1
tiles    two or more kept axes; each port has stride 0 or 1 along the last, or 1 along the one before
rows     one reduced axis, along which each port has stride 0 or 1, under any kept axes
columns  one reduced axis; each port has stride 0 or 1 along the last kept axis
strided  any number of kept and reduced axes, with any strides

Index ports are not memory, and may have any stride in any layout.
"""

from opreg.runtime.dispatch import ALL_AXES, Signature


def layouts_for(signature: Signature) -> tuple[str, ...]:
    if signature.reduced is None:
        return ("flat", "tiles", "strided")
    last_axes = {operand.shape[-1].factors[-1] for operand in signature.inputs if operand.shape}
    if signature.reduced in (ALL_AXES, *last_axes):
        return ("rows", "strided")
    return ("rows", "columns", "strided")
