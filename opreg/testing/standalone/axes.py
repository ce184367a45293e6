"""NumPy statements that line a reference's tensors up, so that broadcasting matches axes by name."""

import string
from collections.abc import Iterable, Sequence

from opreg.emit import Names
from opreg.emit.lining import factors_of
from opreg.runtime.dispatch import ALL_AXES, REST, Dim, Operand, Signature

_PARTS = "#"  # stands among a tensor's axes where it has parts


def has_free_rank(signature: Signature) -> bool:
    """`...` stays itself if it comes first wherever it stands. Otherwise it is made one axis."""
    return all(REST not in operand.axes[1:] for operand in (*signature.inputs, *signature.outputs))


class Axes:
    """Every value has the axes of `order` last, with an extent of 1 for any that it lacks.

    Beside `x: T[N, C, H]`, a `weight: T[C]` becomes `weight[..., :, None]`.
    """

    def __init__(self, signature: Signature, names: Names) -> None:
        self.signature, self.names = signature, names
        self._skipped = {REST} if has_free_rank(signature) else set()
        widest_first = sorted((*signature.outputs, *signature.inputs), key=lambda o: -len(o.axes))
        self.order = list(dict.fromkeys(a for o in widest_first for a in o.axes if a not in self._skipped))
        self._definitions: dict[str, str] = {}  # they read the tensors as given, so they come first
        self._lining_up: dict[str, list[str]] = {}  # by input

    def lines(self) -> list[str]:
        definitions = [f"{name} = {value}" for name, value in self._definitions.items()]
        lining_up = [line for lines in self._lining_up.values() for line in lines]
        return [*self._by_axis_keyword(), *self._flattening(), *definitions, *lining_up]

    def _by_axis_keyword(self) -> list[str]:
        names = ", ".join(operand.name for operand in self.signature.inputs)
        if self.signature.broadcast != "axis" or len(self.signature.inputs) == 1:
            return []
        return [f"{names} = _lined_up(axis, {names})"]

    def _flattening(self) -> list[str]:
        """A `...` that does not come first becomes one axis, however many a case gives it."""
        lines = []
        for operand in self.signature.inputs:
            if REST in operand.axes and not self._skipped:
                name, at = operand.name, [dim.is_rest for dim in operand.shape].index(True)
                after = len(operand.shape) - at - 1
                last = f", *{name}.shape[-{after}:]" if after else ""
                lines.append(f"{name} = {name}.reshape(*{name}.shape[:{at}], -1{last})")
        return lines

    def define(self, name: str, value: str) -> str:
        self._definitions.setdefault(self.names.of(name, name), value)
        return self.names[name]

    def reduced(self, over: Iterable[str]) -> str:
        """As NumPy's `axis`."""
        (name,) = over
        if name in self.order:
            return str(self.order.index(name) - len(self.order))
        return "None" if name == ALL_AXES else name

    def port(self, port: str) -> str:
        operand = next(operand for operand in self.signature.inputs if port in operand.ports)
        if operand.name not in self._lining_up:
            self._lining_up[operand.name] = self._lined_up(operand)
        return self.names.of(port, port)

    def size(self, axis: str) -> str:
        if axis in self.order:
            return self._extent(axis)
        whole = self.signature.inputs[0].name
        if axis == ALL_AXES:
            return self.define("count", f"{whole}.size")
        return self.define("count", f"{whole}.size if {axis} is None else {whole}.shape[{axis}]")

    def index(self, axis: str) -> str:
        if axis in self.order:
            later = len(self.order) - 1 - self.order.index(axis)
            subscript = f"[:{', None' * later}]" if later else ""
            return self.define(f"index_{axis}", f"np.arange({self._extent(axis)}){subscript}")
        whole = self.signature.inputs[0].name
        flat = f"np.arange({whole}.size).reshape({whole}.shape)"
        if axis == ALL_AXES:
            return self.define("index", flat)
        return self.define("index", f"{flat} if {axis} is None else np.indices({whole}.shape)[{axis}]")

    def output(self, output: Operand, parts: Sequence[tuple[str, frozenset[str]]]) -> str:
        """From each part's value, and the axes along which that varies."""
        own = self._factors(output)
        spanned = set(output.axes) - ({REST} if output.reduced else set())
        values = [value if spanned <= along else self._spread(value, output) for value, along in parts]
        held = self.order if len(values) == 1 else [*self.order, _PARTS]
        value = values[0] if len(values) == 1 else f"np.stack([{', '.join(values)}], -1)"
        return self._reordered(value, held, [*own, *(axis for axis in held if axis not in own)], own)

    def _spread(self, value: str, output: Operand) -> str:
        """A value that does not vary along some axis of its output."""
        inputs = ", ".join(self.port(operand.ports[0]) for operand in self.signature.inputs)
        everywhere = f"np.broadcast_arrays({value}, {inputs})[0]"
        if all(axis in output.axes for axis in self.order):
            return everywhere
        return f"{everywhere}[..., {', '.join(':' if axis in output.axes else ':1' for axis in self.order)}]"

    def _lined_up(self, operand: Operand) -> list[str]:
        name, own = operand.name, self._factors(operand)
        dims = [dim for dim in operand.shape if not (dim.is_rest and self._skipped)]
        lines = []
        if len(own) != len(dims):
            extents = [str(len(operand.ports)) if a == _PARTS else self._extent(a) for a in own]
            lines.append(f"{name} = {name}.reshape(*{name}.shape[:-{len(dims)}], {', '.join(extents)})")
        ordered = [axis for axis in self.order if axis in own]
        plain = [axis for axis in own if axis != _PARTS]
        if plain != ordered:
            wanted = [_PARTS, *ordered] if _PARTS in own else ordered
            lines.append(f"{name} = {self._reordered(name, own, wanted, wanted)}")
            own = wanted
        for part, port in enumerate(operand.ports):
            subscript = self._subscript(own, part, has_rest=REST in operand.axes)
            if set(subscript) - {":"}:
                lines.append(f"{self.names.of(port, port)} = {name}[..., {', '.join(subscript)}]")
        return lines

    def _subscript(self, own: Sequence[str], part: int, has_rest: bool) -> list[str]:
        """It picks a part, and puts None for each axis that broadcasting would not add by itself."""
        subscript, left = [], list(own)
        for axis in self.order:
            if left[:1] == [_PARTS]:
                subscript.append(str(part))
                del left[0]
            if axis in left:
                subscript.append(":")
                del left[0]
            elif subscript or has_rest:
                subscript.append("None")
        return [*subscript, str(part)] if left else subscript

    def _factors(self, operand: Operand) -> list[str]:
        return [
            f if isinstance(f, str) else _PARTS for f in factors_of(operand.shape) if f not in self._skipped
        ]

    def _reordered(self, value: str, held: Sequence[str], wanted: Sequence[str], real: Sequence[str]) -> str:
        """Only the `real` axes have more than one element, so only their order counts."""
        if [axis for axis in held if axis in real] == [axis for axis in wanted if axis in real]:
            return value
        letters = dict(zip(held, string.ascii_lowercase, strict=False))
        before, after = ("".join(letters[axis] for axis in axes) for axes in (held, wanted))
        return f'np.einsum("...{before}->...{after}", {value})'

    def _extent(self, axis: str, unknown: frozenset[str] = frozenset()) -> str:
        if axis.isdigit() or axis in self.signature.parameters:
            return axis
        places = [
            (o, k, dim) for o in self.signature.inputs for k, dim in enumerate(o.shape) if axis in dim.axes
        ]
        usable = [place for place in places if not unknown & set(place[2].axes)]
        operand, position, dim = min(usable, key=lambda place: _awkwardness(place[2]))
        extent = f"{operand.name}.shape[{position - len(operand.shape)}]"
        for factor in dim.factors:
            if factor != axis:
                extent += f" // {self._extent(str(factor), unknown | {axis})}"
        return self.define("rest" if axis == REST else axis, extent)


def _awkwardness(dim: Dim) -> tuple[bool, int]:
    return dim.broadcasts, len(dim.factors)
