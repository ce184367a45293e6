"""How an exported kernel's tensors lie. Its function views or copies each input to fit."""

from collections.abc import Sequence
from typing import NamedTuple

from opreg.runtime.dispatch import REST, Operand, Signature, is_parts
from opreg_triton.support._axes import Axis, axis_of, unique

Entry = int | str  # a kernel's axis by its position, or the extent of a tensor's parts as text


class Layout(NamedTuple):
    """Outputs are row-major. So are inputs, except that a leading `...` may have strides of its own."""

    signature: Signature
    axes: tuple[Axis, ...]  # a tile lies on the last two, and the reduced one is last
    has_strides: bool = True

    @property
    def is_chosen(self) -> bool:
        """Whether the call chooses the reduced axes. The function then moves them to the end."""
        named = {axis for operand in self.signature.inputs for axis in operand.axes}
        return self.signature.reduced not in (None, *named)

    @property
    def is_dense(self) -> bool:
        """Whether each tensor steps by one element along the last axis, if it has that axis."""
        last, operands = len(self.axes) - 1, (*self.signature.inputs, *self.signature.outputs)
        return all(self.strides(operand).get(last, "1") == "1" for operand in operands)

    def entries(self, operand: Operand) -> list[Entry]:
        """The operand's dimensions as the kernel sees them, outermost first."""
        found: list[Entry] = []
        for factor in (factor for dim in operand.shape for factor in dim.factors if factor != 1):
            if is_parts(factor):
                found.append(str(factor))
            else:
                found += [
                    k for k, axis in enumerate(self.axes) if str(factor) in axis.covers and k not in found
                ]
        last = len(self.axes) - 1
        if self.is_chosen and found:
            found.append(last)
        if operand in self.signature.outputs and not self.axes[0].covers:
            found.insert(0, 0)  # there is one row, but a store needs an address for each
        return [entry for entry in found if not (operand.reduced and entry == last)]

    def strided(self, operand: Operand) -> list[int]:
        """The axes whose strides are parameters."""
        is_updated = any(output.updates == operand.name for output in self.signature.outputs)  # so row-major
        if not self.has_strides or is_updated or operand not in self.signature.inputs:
            return []
        found: list[int] = []
        for entry in self.entries(operand)[:-1]:
            if isinstance(entry, str) or REST not in self.axes[entry].covers:
                break
            found.append(entry)
        return found

    def strides(self, operand: Operand) -> dict[Entry, str]:
        """An expression for each, in the kernel's names."""
        entries, strided = self.entries(operand), self.strided(operand)
        found = {entry: self.product(entries[k + 1 :]) for k, entry in enumerate(entries)}
        for k in strided:
            found[k] = f"{operand.name}_stride" + (f"_{self.axes[k].label}" if len(strided) > 1 else "")
        return found

    def product(self, entries: Sequence[Entry], extents: Sequence[str] = ()) -> str:
        extents = extents or [axis.extent for axis in self.axes]
        return " * ".join(entry if isinstance(entry, str) else extents[entry] for entry in entries) or "1"

    def without_last(self) -> "Layout":
        """For calls in which the last axis has one element."""
        return self._replace(axes=self.axes[:-1])


def broadcasts(signature: Signature) -> bool:
    """Whether one input may be repeated along another's `...`."""
    return len(signature.inputs) > 1 and any(
        dim.is_rest and dim.broadcasts for operand in signature.inputs for dim in operand.shape
    )


def layout_of(signature: Signature, has_strides: bool = True) -> Layout:
    axes = [axis_of(group) for group in signature.groups]
    layout = Layout(signature, tuple(axes), has_strides)
    if has_strides and broadcasts(signature) and axes[0].covers == (REST,) and not layout.is_chosen:
        # With two axes for `...`, a bias or a table of angles is read where it lies.
        names = ("row", "n_rows") if axes[0].label == "column" else ("batch", "n_batches")
        axes.insert(0, Axis(*names, (REST,)))
    return layout._replace(axes=unique(axes))
