"""What every exported function has: its checks, the choice among families, and its results."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from opreg.board import Chip
from opreg.dtypes import FLOATS
from opreg.emit.families import Choice, Family, choices
from opreg.emit.formatting import LINE_LENGTH
from opreg.emit.infix import indented
from opreg.emit.torch_checks import Checks
from opreg.emit.torch_folds import without_unread_dtypes
from opreg.ir import SCANS, Graph, Node
from opreg.op import Op, Variant
from opreg.testing import Tiler
from opreg_triton.lines import words_in
from opreg_triton.lowering import computed_in
from opreg_triton.support._ascend import launch_options
from opreg_triton.target import TRITON
from opreg_triton.walker import Kernel

TARGET = replace(TRITON, short_means=True)
MOST_PARAMETERS = 16  # of a kernel, if its tensors, sizes and attributes allow
CUDA_TILE, CUDA_WIDEST = 2048, 8192
_CUDA_OPTIONS = {"num_warps": 8, "enable_reflect_ftz": False}  # libdevice would flush subnormals
_ROOM_FOR_ARGUMENTS = LINE_LENGTH - 12  # on a line of their own, within the function and its `with`
_GLOBALS = """
    contextlib os triton tl libdevice VECTOR_CORES COMPILES_FOR_ASCEND ascend_cast
    getattr hasattr int len range slice tuple
"""


class Function:
    copies_first = False  # whether no input's strides are read before `_view` or `_dense` has had it

    def __init__(self, op: Op, variants: Sequence[Variant]) -> None:
        self.signature, self.variants = op.signature, variants
        spec_names = {op.name, *op.signature.parameters, *op.spec.outputs}
        self._hides_extremes = not spec_names.isdisjoint(("min", "max"))  # so `sorted` stands in for them
        reserved = _GLOBALS.split() + (["sorted"] if self._hides_extremes else [])
        self.checks = checks = Checks(op, variants, reserved)
        self.block_m, self.block_n, self.kernel = map(checks.names.fresh, ("block_m", "block_n", "kernel"))
        self.trips = checks.names.fresh("trips")
        self.before: list[str] = []  # the launches
        self.after: list[str] = []

    @property
    def leaves_formats_to_helpers(self) -> bool:
        """Whether it is soon enough if `_view` and `_dense` take an input out of a private format."""
        assigned = words_in([line.partition(" = ")[0] for line in self.checks.lines if " = " in line])
        is_untouched = {operand.name for operand in self.signature.inputs}.isdisjoint(assigned)
        return self.copies_first and is_untouched and not self.signature.updated

    def rebind(self, values: Mapping[str, str]) -> None:
        """Give inputs the form that the kernels take. Those that only need to be dense share a line."""
        plain = [name for name, value in values.items() if value == f"_dense({name})"]
        if len(plain) > 2:
            self.before.append(f"{', '.join(plain)} = [_dense(each) for each in ({', '.join(plain)})]")
            values = {name: value for name, value in values.items() if name not in plain}
        self.before += [f"{name} = {value}" for name, value in values.items()]

    def guard_inputs(self, on_ascend: bool) -> None:
        self.checks.guard_inputs(copies_private_formats=on_ascend and not self.leaves_formats_to_helpers)

    def choosing(self, launches: Sequence[tuple[Family, Sequence[str]]]) -> list[str]:
        """Each family's lines, under the condition that picks its variants."""
        is_complete = sum(len(family.variants) for family, _ in launches) == len(self.variants)
        if is_complete and len(launches) == 1:
            return list(launches[0][1])
        lines = []
        for position, (family, own) in enumerate(launches):
            condition = self.condition(choices(family.variants, self.variants))
            is_last = is_complete and position == len(launches) - 1
            lines += ["else:" if is_last else f"{'elif' if position else 'if'} {condition}:", *indented(own)]
        return lines

    def body(self, launches: Sequence[str]) -> list[str]:
        device = self.checks.device
        # Triton launches on the current device.
        current = f"getattr(torch, {device}.type).device({device})"
        guard = f'contextlib.nullcontext() if {device}.type == "cpu" else {current}'
        launching = [f"with {guard}:", *indented(launches)]
        lines = [*self.checks.lines, "", *self.before, *launching, *self.after, *self.checks.updates.ending]
        return without_unread_dtypes(lines)

    def condition(self, alternatives: Sequence[Choice]) -> str:
        def one_of(variable: str, dtypes: Sequence[str]) -> str:
            is_word = variable not in self.checks.dtypes
            listed = ", ".join(f'"{dtype}"' if is_word else f"torch.{dtype}" for dtype in dtypes)
            return self.checks.dtypes.get(variable, variable) + (
                f" in ({listed})" if len(dtypes) > 1 else f" == {listed}"
            )

        return " or ".join(" and ".join(map(one_of, choice, choice.values())) for choice in alternatives)

    def options(self, chip: Chip | None) -> dict[str, str]:
        """For the compiler. The 910B needs none."""
        options = (
            {"enable_fp_fusion": False, **_CUDA_OPTIONS} if self.signature.batch_invariant else _CUDA_OPTIONS
        )
        if chip:
            options = launch_options(chip.family.arch) if chip.family.arch == "a5" else {}
        return {key: repr(value) for key, value in options.items()}

    def launching(
        self,
        name: str,
        grid: str,
        kernel: Kernel,
        graph: Graph,
        values: Mapping[str, str],
        options: Mapping[str, str],
        on_ascend: bool,
    ) -> list[str]:
        """`name` is that of the kernel, or of a variable for it. `values` has the arguments by parameter."""
        lines, keywords = [], [f"{key}={value}" for key, value in options.items()]
        if on_ascend and options:  # the interpreter of triton-ascend 3.2.0 takes none of them
            given = self.checks.names.of("options", "options")
            listed = ", ".join(f'"{key}": {value}' for key, value in options.items())
            choice = f'{given} = {{}} if os.getenv("TRITON_INTERPRET") == "1" else {{{listed}}}'
            keywords = [f"**{given}"]
            if self.block_n in words_in([*options.values()]):
                lines.append(choice)
            elif choice not in self.before:
                self.before.append(choice)
        arguments = [values[parameter.partition(":")[0]] for parameter in kernel.parameters] + keywords
        naming, arguments = self._shortened(kernel, arguments)
        if "compile_on_910_95" in options and _has_several_reductions(graph):
            return [*lines, *naming, f"_launch({', '.join([name, grid, *arguments])})"]
        return [*lines, *naming, f"{name}[({grid},)]({', '.join(arguments)})"]

    def _shortened(self, kernel: Kernel, arguments: Sequence[str]) -> tuple[list[str], list[str]]:
        """Lines that name some arguments, and what is left. A formatter gives each of too many a line."""
        if _has_room(arguments):
            return [], list(arguments)
        count = max(k + 1 for k, parameter in enumerate(kernel.parameters) if parameter.endswith("_ptr"))
        lines, others = [], list(arguments[count:])
        operands = self.checks.names.of("operands", "operands")
        for k, parameter in enumerate(kernel.parameters[count:]):
            if parameter.startswith("DTYPE_") and not _has_room([f"*{operands}", *others]):
                name = self.checks.names.of(parameter, parameter.partition(":")[0].lower())
                lines.append(f"{name} = {others[k]}")
                others[k] = name
        naming = f"{operands} = {', '.join(arguments[:count])}"
        if not _has_room([naming]):
            naming = re.sub(r"(\w+)\.stride\(0\), \1\.stride\(1\)", r"*\1.stride()[:2]", naming)
        if count > 1 and _has_room([naming]) and _has_room([f"*{operands}", *others]):
            return [*lines, naming], [f"*{operands}", *others]
        return [], list(arguments)

    def block(self, extent: str, least: int, most: int) -> str:
        block = f"triton.next_power_of_2({extent})"
        if self._hides_extremes:
            return f"sorted([{least}, {block}, {most}])[1]"
        return f"min(max({block}, {least}), {most})"

    def largest(self, extents: Sequence[str]) -> str:
        listed = ", ".join(extents)
        if len(extents) == 1:
            return listed
        return f"sorted([{listed}])[-1]" if self._hides_extremes else f"max({listed})"

    def dtype_constants(self, family: Family) -> dict[str, str]:
        values = {}
        for variable, held in self.checks.dtypes.items():
            dtypes = {variant.dtypes[variable] for variant in family.variants}
            spelt = {dtype: dtype if dtype in FLOATS else computed_in(dtype) for dtype in sorted(dtypes)}
            if len(dtypes) > 2 and dtypes <= set(FLOATS):
                values[f"DTYPE_{variable}"] = f'getattr(tl, str({held}).removeprefix("torch."))'
                continue
            rare = "int64" if "int64" in dtypes else "bfloat16"
            usual = next((name for dtype, name in spelt.items() if dtype != rare), rare)
            values[f"DTYPE_{variable}"] = f"tl.{rare} if {held} == torch.{rare} else tl.{usual}"
        return values

    def scalar(self, node: Node) -> str:
        """Triton types an argument by its value, and not every Triton passes a bool correctly."""
        value = self.checks.scalar(node.value)
        kind = "float" if node.dtype == "float32" else "int"
        is_typed = value.startswith((f"{kind}(", "math.prod(")) or any(
            attribute.name == node.value and attribute.type == kind == "int"
            for attribute in self.signature.attrs
        )
        return value if is_typed else f"{kind}({value})"


def _has_several_reductions(graph: Graph) -> bool:
    """Only then has the 950's vectoriser been seen to fail."""
    return sum(node.reduces or node.op in SCANS for node in graph.nodes) > 1


def _has_room(arguments: Sequence[str]) -> bool:
    return len(", ".join(arguments)) <= _ROOM_FOR_ARGUMENTS


class Exported(NamedTuple):
    function: Function
    kernels: list[Kernel]
    launches: list[str]
    tiler: Tiler  # the function's own choices, for its test


def launched_alike(kernels: Sequence[Kernel]) -> list[Kernel]:
    """One launch may go to any of them, so each takes all their parameters."""
    longest_first = sorted(kernels, key=lambda kernel: -len(kernel.parameters))
    every = dict.fromkeys(name for kernel in longest_first for name in kernel.parameters)
    return [kernel._replace(parameters=sorted(every, key=lambda name: ":" in name)) for kernel in kernels]


def distinct(kernels: Iterable[Kernel]) -> list[Kernel]:
    """One kernel may serve several programs."""
    return list({kernel.name: kernel for kernel in kernels}.values())
