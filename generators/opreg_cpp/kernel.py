"""An op's C++ function: its parameters, and a branch for each family of dtypes."""

import re
from collections.abc import Sequence
from pathlib import Path

from opreg.emit import CPP_RESERVED, Names, Templates
from opreg.emit.families import Family, choices, families
from opreg.emit.walker import Quotes
from opreg.lower import lower
from opreg.op import Op, Variant
from opreg.runtime.dispatch.wholes import names_in, spell
from opreg.schedule import schedule
from opreg_cpp.spelling import C_TYPES, TARGET
from opreg_cpp.walker import CppWalker

TEMPLATES = Templates(Path(__file__).with_name("templates"))
# The last four are macros of the C library.
RESERVED = {*CPP_RESERVED, "kept", "reduced", "alloca", "offsetof", "math_errhandling", "sched_priority"}


class Kernel:
    def __init__(self, op: Op, variants: Sequence[Variant]) -> None:
        self.op, self.variants = op, variants
        self.name = Names(RESERVED, macros=True).fresh(op.name)
        # A longer name could be a macro or one of our types, and so could I.
        self.variables = {
            v: v if re.fullmatch("[A-HJ-Z]", v) else f"Type{k}" for k, v in enumerate(variants[0].dtypes)
        }
        self.parameters = self._parameters()

    def instance(self, variant: Variant) -> str:
        types = ", ".join(C_TYPES[dtype] for dtype in variant.dtypes.values())
        return f"ops::{self.name}" + f"<{types}>" * bool(types)

    def names(self) -> Names:
        names = Names(RESERVED, macros=True)
        for key in self.parameters:
            names.of(key, key)
        return names

    def type_of(self, declared: str) -> str:
        return self.variables.get(declared) or C_TYPES[declared]

    def tensor_types(self) -> dict[str, str]:
        """The C++ type of each port's elements."""
        operands = (*self.op.signature.inputs, *self.op.signature.outputs)
        return {port: self.type_of(operand.dtype) for operand in operands for port in operand.ports}

    def derived(self) -> list[str]:
        """What the caller must pass for each derived scalar."""
        names = self.names()
        return [f"{names[each.name]} is {spell(each.expression)}." for each in self.op.signature.derived]

    def definition(self) -> tuple[list[str], list[str]]:
        """The declarations of the parameters, and the lines of the body."""
        graphs = {variant: lower(variant.graph, TARGET).graph for variant in self.variants}
        found = sorted(families(graphs), key=lambda family: len(family.variants))
        return self._declarations(found), self._branches(found)

    def _declarations(self, found: Sequence[Family]) -> list[str]:
        used = [{node.value for node in family.graph.nodes} | set(family.graph.stores) for family in found]
        names = self.names()
        declarations = ["const Axes& kept"]
        if self.op.signature.reduced:
            declarations.append("const Axes& reduced")
        for key, c_type in self.parameters.items():
            mark = "" if all(key in keys for keys in used) else "[[maybe_unused]] "
            declarations.append(f"{mark}{c_type} {names[key]}")
        return declarations

    def _branches(self, found: Sequence[Family]) -> list[str]:
        """The largest family comes last, where it needs no condition."""
        *special, usual = found
        if not special:
            return self._body(usual)
        lines, among, keyword = [], list(self.variants), "if"
        for family in special:
            lines += [f"{keyword} constexpr ({self._condition(family, among)}) {{", *self._body(family)]
            among, keyword = [variant for variant in among if variant not in family.variants], "} else if"
        return [*lines, "} else {", *self._body(usual), "}"]

    def _body(self, family: Family) -> list[str]:
        """One thread takes one element at a time, so a row is always streamed."""
        programs = schedule(family.graph)
        (stage,) = (programs.streamed or programs.held).stages
        quotes = Quotes(self.op.spec.semantics, family.graph)
        return CppWalker(stage, quotes, self.names(), self.type_of, self.tensor_types()).walk()

    def _parameters(self) -> dict[str, str]:
        """C++ types, by key in the plan: the tensors' ports, the index ports, then the scalars."""
        signature = self.op.signature
        stores = self.variants[0].graph.stores
        types = {
            port: f"{'Out' if port in stores else 'In'}<{c_type}>"
            for port, c_type in self.tensor_types().items()
        }
        types |= {f"index_{axis}": "Index" for axis in signature.indexed}
        read = {
            node.value: node.dtype for variant in self.variants for node in variant.graph.leaves("scalar")
        }
        # A derived scalar's sources stay parameters, so that it cannot be taken for one of them.
        for derived in signature.derived:
            read = {**dict.fromkeys(names_in(derived.expression), "int32"), **read}
        for attribute in (a for a in signature.attrs if a.name in read):
            variable, dtype = self.variables.get(attribute.type), read.pop(attribute.name)
            types[attribute.name] = f"Wide<{variable}>" if variable else C_TYPES[dtype]
        return types | {size: C_TYPES[dtype] for size, dtype in read.items()}

    def _condition(self, family: Family, among: Sequence[Variant]) -> str:
        tests = [
            " && ".join(
                f"kIsOneOf<{', '.join(map(self.type_of, (v, *dtypes)))}>" for v, dtypes in choice.items()
            )
            for choice in choices(family.variants, among)
        ]
        return " || ".join(f"({test})" if "&&" in test and tests[1:] else test for test in tests)
