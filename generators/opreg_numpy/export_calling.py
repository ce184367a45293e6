"""The body of an exported function: its checks, and the call of its formula on lined-up arrays."""

import string
from collections.abc import Sequence
from pathlib import Path

from opreg.emit import lining, python_parameters, torch_checks
from opreg.emit.excerpts import functions_for
from opreg.op import Op, Variant
from opreg.runtime.dispatch import REST, Operand, scalar_dtypes

# Ours come last, and so replace those of the same name that need torch.
_HELPERS = (
    Path(torch_checks.__file__).with_name("torch_helpers.py"),
    Path(__file__).with_name("export_helpers.py"),
    lining.HELPERS,
)
_PARTS = "#"  # stands among a tensor's axes where it has parts


class Body(torch_checks.Checks):
    """The checks are those of the PyTorch exports, with each dtype as its name, and without a device.

    A lined-up array has the axes of `order`, with an extent of 1 for one that it lacks, unless that leads.
    """

    module = "np"

    def __init__(self, op: Op, variants: Sequence[Variant], reads: Sequence[str]) -> None:
        """`reads` is the keys of the formula's arguments."""
        modules = ("np", "ml_dtypes")
        super().__init__(op, variants, modules)
        signature = op.signature
        operands = sorted((*signature.outputs, *signature.inputs), key=lambda operand: -len(operand.axes))
        self.order = list(dict.fromkeys(axis for operand in operands for axis in operand.axes))
        self._ports = {port: (o, part) for o in operands for part, port in enumerate(o.ports)}

        arrays = [f"{o.name} = np.asarray({o.name})" for o in signature.inputs if self._is_tensor(o)]
        dtypes = [f"{a.name} = np.dtype({a.name}).name" for a in signature.attrs if a.sets]
        required, updates = self._required(), self.updates
        start = [*required, *updates.claims, *arrays, *updates.copies, *dtypes]
        checks = self.lines[len(required) :]
        self.lines = [*start, *checks, *self._defaults(), *self._call(reads), *updates.ending]
        self._refuse_shadowing([op.name, *signature.parameters, *op.spec.outputs], modules)

    @property
    def parameters(self) -> list[str]:
        return python_parameters(self.signature)

    @property
    def helpers(self) -> list[str]:
        return functions_for(self.lines, "\n".join(path.read_text(encoding="utf-8") for path in _HELPERS))

    def spelt(self, dtype: str) -> str:
        return f'"{dtype}"'

    def dtype_of(self, tensor: str) -> str:
        return f"{tensor}.dtype.name"

    def dtype_or(self, value: str, otherwise: str) -> str:
        return f'{self.dtype_of(value)} if hasattr({value}, "dtype") else {otherwise}'

    def count_of(self, tensor: str) -> str:
        return f"{tensor}.size"

    def on(self, device: str) -> str:
        return ""

    def _defaults(self) -> list[str]:
        lines = []
        for operand in self.signature.inputs:
            if operand.default is not None and not self._may_be_number(operand):
                name, unrounded = operand.name, ", rounded=False" if operand.scales else ""
                number = f'_as_tensor("{name}", {self.default(operand)}, {self.dtype(operand)}{unrounded})'
                lines += [
                    f"if {name} is None:",
                    f"    {name} = np.full({self.shape(operand.shape)}, {number})",
                ]
        return lines

    def _call(self, reads: Sequence[str]) -> list[str]:
        outputs = self.signature.outputs
        targets = [f"{self._lined_up(port)}[...]" for output in outputs for port in output.ports]
        return [
            'with np.errstate(all="ignore"):',
            f"    {', '.join(targets)} = _formula({', '.join(map(self._argument, reads))})",
        ]

    def _argument(self, key: str) -> str:
        if key in self._ports:
            is_updated = any(output.updates == self._ports[key][0].name for output in self.signature.outputs)
            return f"_widened({self._lined_up(key)}){'.copy()' if is_updated else ''}"
        if key in self.dtypes:
            return self.dtypes[key]
        if key in self.variants[0].words:
            return key
        if key.split()[0] == "axes":
            return self._positions(key.split()[1:])
        if key in [f"index_{axis}" for axis in self.signature.indexed]:
            return self._index(key.removeprefix("index_"))
        dtypes = {scalar_dtypes(self.signature, variant.dtypes)[key] for variant in self.variants}
        if len(dtypes) == 1:
            return f'np.array([{self.scalar(key)}], "{dtypes.pop()}")'
        variable = self.dtypes[next(a.type for a in self.signature.attrs if a.name == key)]
        return f'np.atleast_1d(_as_tensor("{key}", {key}, {variable}, rounded=False))'

    def _positions(self, axes: Sequence[str]) -> str:
        (axis,) = axes
        if axis in self.chosen:
            return self.chosen[axis]
        later = self.order[self.order.index(axis) :]
        return f"({1 - len(later)} - len({self.rest}),)" if REST in later else f"({-len(later)},)"

    def _index(self, axis: str) -> str:
        ramp = f'np.arange({self.size(axis)}, dtype="int32")'
        if axis not in self.chosen:
            return self._padded(ramp, [axis])
        return (
            f"{ramp}.reshape([_n if _k in {self.chosen[axis]} else 1 for _k, _n in enumerate({self.rest})])"
        )

    def _lined_up(self, port: str) -> str:
        """For an output, which is row-major, this is a view."""
        operand, part = self._ports[port]
        array, reduced = operand.name, self.signature.reduced or ""
        if operand.reduced and reduced in self.chosen:
            kept = f"[1 if _k in {self.chosen[reduced]} else _n for _k, _n in enumerate({self.rest})]"
            return f"{array}.reshape({kept})"
        own = [axis for axis in _factors(operand) if not (operand.reduced and axis == reduced)]
        if operand.keepdim or any(len(dim.factors) > 1 or dim.factors == (1,) for dim in operand.shape):
            extents = [str(len(operand.ports)) if axis == _PARTS else self._extent(axis) for axis in own]
            array += f".reshape([{', '.join(extents)}])"
        if _PARTS in own:
            subscript = [{_PARTS: str(part), REST: "..."}.get(axis, ":") for axis in own]
            array += f"[{', '.join(subscript if REST in own else ['...', *subscript])}]"
            own.remove(_PARTS)
        ordered = [axis for axis in self.order if axis in own]
        if own != ordered:
            letters = dict(zip(own, string.ascii_letters, strict=False)) | {REST: "..."}
            before, after = ("".join(letters[axis] for axis in axes) for axes in (own, ordered))
            array = f'np.einsum("{before}->{after}", {array})'
        return self._padded(array, ordered)

    def _padded(self, array: str, own: Sequence[str]) -> str:
        axes = self.order[self.order.index(own[0]) :] if own else []
        if len(axes) == len(own):
            return array
        ones = {REST: f"*[1] * len({self.rest})"}
        extents = [self._extent(axis) if axis in own else ones.get(axis, "1") for axis in axes]
        return f"{array}.reshape({', '.join(extents)})"

    def _extent(self, axis: str) -> str:
        return f"*{self.rest}" if axis == REST else self.extents[axis]


def _factors(operand: Operand) -> list[str]:
    return [factor if isinstance(factor, str) else _PARTS for factor in lining.factors_of(operand.shape)]
