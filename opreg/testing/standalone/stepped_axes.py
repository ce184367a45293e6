"""As `axes`, for an op with steps. Its reference is given the extents, and lines every array up fully."""

from collections.abc import Iterable, Sequence

from opreg.emit import Names
from opreg.emit.forms import Text
from opreg.emit.lining import Lining, declared_place
from opreg.ir import SCATTERS, TOPK, Node
from opreg.runtime.dispatch import Operand, Signature

EXTENTS = "_extents"  # no name in a spec starts like this
_SCANS = {"cumsum": "np.cumsum", "cummax": "np.maximum.accumulate", "cummin": "np.minimum.accumulate"}


class SteppedAxes:
    def __init__(self, signature: Signature, names: Names) -> None:
        self.signature, self.names, self.lining = signature, names, Lining(signature, EXTENTS)
        self._definitions: dict[str, str] = {}

    def lines(self) -> list[str]:
        return [f"{name} = {value}" for name, value in self._definitions.items()]

    def define(self, name: str, value: str) -> str:
        self._definitions.setdefault(self.names.of(name, name), value)
        return self.names[name]

    def reduced(self, over: Iterable[str]) -> str:
        return self.lining.positions(sorted(over))

    def port(self, port: str) -> str:
        operand, window = next((o, w) for o in self.signature.inputs for w in o.windows if w.port == port)
        array = operand.name
        for position, dim in enumerate(operand.shape):
            if dim.at:
                array = f"np.moveaxis({array}, {dim.at}, {declared_place(operand.shape, position)})"
        return self.define(port, self.lining.port(operand, window, array))

    def size(self, axis: str) -> str:
        return self.define(f"size_{axis}", self.lining.size(axis))

    def index(self, axis: str) -> str:
        return self.define(f"index_{axis}", self.lining.index(axis))

    def output(self, output: Operand, parts: Sequence[tuple[str, frozenset[str]]]) -> str:
        return self.lining.laid_out(output, [value for value, _ in parts])

    def form(self, node: Node, operands: Sequence[str]) -> Text:
        """A dot, or a node that moves elements along an axis."""
        if node.op == "dot":
            return Text(f"_dot({', '.join(operands)}, {self.reduced(node.over)})")
        if node.op in TOPK:
            x, position, _, rank = operands
            return Text(f"_{node.op}({x}, {position}, {rank}, {self.reduced(node.over)})")
        axis = self.lining.order.index(node.at[0]) - len(self.lining.order)
        if node.op == "gather":
            return Text(f"_gather({', '.join(operands[:3])}, {axis})")
        if node.op in SCATTERS:
            base, index, condition, _, value = operands
            own = f"{sorted(node.along)}, {EXTENTS}"
            whole, adds = f"_by_axes(_from_axes({base}, {own}), {own})", node.op == "scatter_add"
            return Text(f"_scatter({whole}, {index}, {condition}, {value}, {axis}, adds={adds})")
        return Text(f"{_SCANS[node.op]}({operands[0]}, {axis})")
