"""How every exported kernel takes its scalars, and what it spares itself where one is a size."""

from opreg.emit.forms import Binding, Form, Text
from opreg.ir import Node
from opreg_triton.walker import StageWalker

_OPERATORS = ("add", "sub", "mul", "div")


class ScalarWalker(StageWalker):
    def typing_scalar(self, node: Node) -> list[str]:
        """Triton's own interpreter leaves a float argument a Python float, which only an operator mends."""
        lines = super().typing_scalar(node)
        if node.dtype != "float32" or (not lines and self._only_meets_tensors(node)):
            return lines
        return [f"{self.name(node)} = tl.cast({self.name(node)}, {self.type_name(node)})"]

    def form(self, node: Node) -> Form:
        """A size has no sign, so its root needs none of `pow`, whose allowance is the wider one."""
        if node.op != "pow" or not _is_count(node.args[0]) or not _is_constant(node.args[1], 0.5, -0.5):
            return super().form(node)
        root = super().form(Node("sqrt", "float32", node.args[:1])).text
        return Form(root) if node.args[1].value > 0 else Form(f"1 / {root}", Binding.PRODUCT)

    def define(self, node: Node, value: Text) -> list[str]:
        if not _leaves_count_as_it_is(node):
            return super().define(node, value)
        self._inlined[node] = self.text(node.args[0])
        return []

    def _only_meets_tensors(self, scalar: Node) -> bool:
        graph = self.stage.graph
        return scalar not in graph.roots and all(
            reader.op in _OPERATORS and any(arg.op not in ("scalar", "const") for arg in reader.args)
            for reader in graph.readers(scalar)
        )


def _is_count(node: Node) -> bool:
    return node.op == "scalar" and str(node.value).startswith("count_")


def _is_constant(node: Node, *values: float) -> bool:
    return node.op == "const" and node.value in values


def _leaves_count_as_it_is(node: Node) -> bool:
    """As `maximum(size() - correction, 0)` does in a variance without a correction."""
    if node.op not in ("sub", "maximum") or node.name or not _is_constant(node.args[1], 0):
        return False
    return _is_count(node.args[0]) or _leaves_count_as_it_is(node.args[0])
