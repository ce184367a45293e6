"""What every writer of a Triton kernel does alike: names, parameters, scalars and running values."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opreg.emit import PYTHON_RESERVED, Names
from opreg.emit.families import Family
from opreg.emit.forms import Binding
from opreg.emit.walker import quotes_for_step
from opreg.ir import Node
from opreg.op import Op, StepGraphs, Variant
from opreg.schedule import COMBINERS, Carry, Gate, Stage, Store, identity_node
from opreg_triton.lines import words_in
from opreg_triton.spelling import Speller

# Triton binds a kernel's parameters in one scope with its launch options and its own variables.
_TRITON_NAMES = """
    backend compute_spec_key debug enable_reflect_ftz excess_kwargs force_simt_only grid instrumentation_mode
    launch_cooperative_grid mangle_type maxnreg multibuffer num_ctas num_stages num_warps options params
    compile_on_910_95 enable_auto_bind_sub_block enable_select_analysis specialization specialize_impl
    stream warmup
"""
# The modules of a kernel's helpers, by their name in the kernel.
HELPER_MODULES = {
    "aligned": "_aligned",
    "atomics": "_atomics",
    "cube": "_cube",
    "fn": "_functions",
    "lanes": "_lanes",
    "pairs": "_pairs",
    "sharing": "_shares",
    "tiles": "_tiles",
}
RESERVED = (PYTHON_RESERVED - {"input"}) | {"tl", "triton", *HELPER_MODULES, *_TRITON_NAMES.split()}
SUMMARIES = {
    "held": "For rows that fit in one tile.",
    "kept": "On Ascend, for longer rows that fit its buffer as they are. They are widened a piece at a time.",
    "streamed": "For longer rows, a tile at a time.",
}


class Kernel(NamedTuple):
    name: str
    summary: str
    parameters: Sequence[str]
    unspecialised: Sequence[str]  # the parameters whose values must not set off a new compilation
    body: Sequence[str]


class Written(NamedTuple):
    """What one step adds to its op's module."""

    kernels: list[Kernel]
    families: list[str]  # the expressions that describe them to the launcher
    imports: list[str]
    # By the name of a family's first kernel and by program: those that CUDA takes instead, or beside them.
    for_cuda: Mapping[str, Mapping[str, Kernel]] = {}
    firsts: Mapping[Variant, Kernel] = {}  # the kernel that a fused launch may call, if there is one
    lowered: Mapping[Variant, Family] = {}  # and what that kernel was written from


class StageWalker(Speller):
    tiles = "tiles."  # the module of the helpers

    def __init__(self, op: Op, step: StepGraphs, family: Family, stage: Stage, names: Names) -> None:
        super().__init__(stage, quotes_for_step(op, family.graph), names)
        self.op, self.step, self.family = op, step, family
        self.scalars: dict[str, Node] = {}  # by parameter

    @abstractmethod
    def written(self, name: str, summary: str) -> Kernel: ...

    def with_parameters(
        self, name: str, summary: str, body: Sequence[str], offered: Sequence[str], constants: Sequence[str]
    ) -> Kernel:
        """Of the parameters on offer, it takes those that its body names."""
        words = set(words_in(body))
        parameters = [word for word in offered if word in words]
        integers = [word for word, node in self.scalars.items() if node.dtype != "float32"]
        unspecialised = [word for word in parameters if word in (*integers, "n_tiles", "n_shares")]
        parameters += [f"{word}: tl.constexpr" for word in constants if word in words]
        return Kernel(name, summary, parameters, unspecialised, body)

    @property
    def renamed(self) -> dict[str, str]:
        """By parameter, a scalar whose own name the kernel cannot use."""
        return {name: node.value for name, node in self.scalars.items() if name != node.value}

    def local(self, wanted: str) -> str:
        return self.names.of(("local", wanted), wanted)

    def typing_scalar(self, node: Node) -> list[str]:
        """Triton types an argument by its value."""
        if node.dtype in ("float32", "int32") and not node.variable:
            return []
        return [f"{self.name(node)} = {self.name(node)}.to({self.type_name(node)})"]

    def dtypes_of(self, port: str) -> set[str]:
        """There are none for the temporary of a split row, which is stored as it is computed."""
        if port not in self.step.tensors:
            return set()
        return {self.step.dtype_of(port, variant) for variant in self.family.variants}

    def conversion(self, node: Node) -> str:
        """What turns a loaded value into the dtype in which it is computed."""
        is_as_stored = self.dtypes_of(node.value) <= {"int32", "int64", "float32"}
        return "" if is_as_stored else f".to({self.type_name(node)})"

    @abstractmethod
    def is_tile(self, node: Node) -> bool:
        """Whether no call can make a scalar of a value."""

    def may_round_scalar(self, store: Store) -> bool:
        """Whether `tl.store` may be left to make a bfloat16 of a scalar. Triton itself converts constants."""
        is_rounded = "bfloat16" in self.dtypes_of(store.port) and store.node.op != "const"
        return is_rounded and not self.is_tile(store.node)

    def ties_to_even(self, pointer: str, value: str) -> str:
        return f"{self.functions}ties_to_even({value}, {pointer}.dtype.element_ty)"

    def is_open(self, gate: Gate, need: Binding = Binding.PREFIX) -> str:
        if gate.when:
            return self.value(gate.condition, need)
        return f"~{self.value(gate.condition, Binding.ATOM)}"

    def identity(self, node: Node) -> str:
        """What a reduction, a scan or a carried leaf starts from, and what pads its row."""
        end = {"maximum": "lowest", "minimum": "highest"}.get(COMBINERS.get(node.op, ""))
        if node.op == "carried" and node.args and node.variable:  # a running extreme
            end = "lowest" if node.args[0].value < 0 else "highest"
        if node.variable and end:
            return f"{self.tiles}{end}({self.type_name(node)})"
        return self.literal(identity_node(node))

    def extreme(self, reduction: Node) -> str:
        """The helper that joins two results. `tl.max` and `tl.min` drop NaN."""
        return self.functions + COMBINERS[reduction.op]

    def combiner(self, reduction: Node) -> str:
        """The same for `tl.reduce`, which Ascend vectorises only if it combines in one instruction."""
        return f"{self.functions}combine_{reduction.op}"

    def carry(self, carry: Carry) -> list[str]:
        return [f"{self.name(carry.leaf)} = {self.value(carry.node)}"]


def dtype_parameters(family: Family) -> list[str]:
    return [f"DTYPE_{variable}" for variable in family.variants[0].dtypes]
