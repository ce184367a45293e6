"""The first lines of an exported function on torch tensors, which find and check its dtypes."""

import math
from collections.abc import Iterable, Sequence

from opreg.emit.torch_terms import Terms
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Operand


class DtypeChecks(Terms):
    def __init__(self, op: Op, variants: Sequence[Variant], taken: Iterable[str]) -> None:
        super().__init__(op, variants, taken)
        self.lines: list[str] = []
        self._usual_dtypes = op.usual_dtypes

    def _require(self, unless: str, error: str, message: str) -> None:
        prefix = "f" if "{" in message else ""
        self.lines += [f"if {unless}:", f'    raise {error}({prefix}"{message}")']

    def _types(self) -> None:
        signature, options, implied = self.signature, list[str](), []
        independent: dict[str, int] = {}  # how many dtypes each variable may have that follows no other
        if self.on(self.device):
            first = self._tensor_among(signature.inputs)
            if first.isidentifier():  # a NumPy array has a device too, and would fail later, by its dtype
                self._require(
                    f"not isinstance({first}, torch.Tensor)", "TypeError", f"{first} must be a torch tensor"
                )
            self.lines.append(f"{self.device} = {first}.device")
        # The dtype of an input that was left out may depend on the others'.
        for variable in sorted(self.variants[0].dtypes, key=self._may_be_left_out):
            found = list(dict.fromkeys(self._dtypes(variant, [variable]) for variant in self.variants))
            setter = next((a.name for a in signature.attrs if a.sets == variable), None)
            typed = [operand for operand in signature.inputs if operand.dtype == variable]
            if len(found) == 1 and not setter:
                self.dtypes[variable] = found[0]
                continue
            self.dtypes[variable] = name = setter or self.names.fresh(variable)
            if not (setter or typed):
                implied.append(variable)
                continue
            if not setter:
                self.lines.append(f"{name} = {self._dtype_among(typed, options)}")
            options.append(variable)
            plain = list(dict.fromkeys(variant.dtypes[variable] for variant in self.variants))
            if leader := self._leader_of(variable):
                plain = self._beside(leader, variable)
                found = [self.dtypes[leader], *map(self.spelt, plain)]
                leading = [operand.name for operand in signature.inputs if operand.dtype == leader]
                wanted = " or ".join([*plain, f"like {leading[0]}" if leading else f"{{{found[0]}}}"])
            else:
                independent[variable] = len(found)
                wanted = f"one of {', '.join(plain)}"
            message = f"{setter or typed[0].name} is {{{name}}}, but must be {wanted}"
            self._require(f"{name} not in [{', '.join(found)}]", "TypeError", message)
        chosen = f"({', '.join(self.dtypes[variable] for variable in options)})"
        rows = {f"({self._dtypes(variant, options)})": variant for variant in self.variants}
        if math.prod(independent.values()) > len({self._dtypes(v, independent) for v in self.variants}):
            self._require(
                f"{chosen} not in [{', '.join(rows)}]", "TypeError", f"there is no kernel for {{{chosen}}}"
            )
        for variable in implied:
            table = ", ".join(f"{row}: {self._dtypes(variant, [variable])}" for row, variant in rows.items())
            self.lines.append(f"{self.dtypes[variable]} = {{{table}}}[{chosen}]")

    def _dtype_among(self, operands: Sequence[Operand], known: Sequence[str]) -> str:
        """That of inputs which share a type variable. If all are left out, it has its usual one."""
        if any(operand.default is None for operand in operands):
            given = self._tensor_among(operands)
            if given.isidentifier() and given != self._tensor_among(self.signature.inputs):
                return self.dtype_or(given, '"no tensor"')  # nothing has checked it yet
            return self.dtype_of(given)
        variable = operands[0].dtype
        leader = self._usual_dtypes.get(variable)
        usual = self.dtypes[leader] if leader else self._first_that_suits(variable, known)
        for operand in reversed(operands):
            usual = self.dtype_or(operand.name, usual)
        return usual

    def _may_be_left_out(self, variable: str) -> bool:
        typed = [operand for operand in self.signature.inputs if operand.dtype == variable]
        return bool(typed) and all(operand.default is not None for operand in typed)

    def _first_that_suits(self, variable: str, known: Sequence[str]) -> str:
        """Its dtype in the first variant that has the call's dtypes for the `known` variables."""
        firsts: dict[str, Variant] = {}
        for variant in self.variants:
            firsts.setdefault(self._dtypes(variant, known), variant)
        if len({variant.dtypes[variable] for variant in firsts.values()}) == 1:
            return self._dtypes(self.variants[0], [variable])
        for other in known:
            if all(variant.dtypes[other] == variant.dtypes[variable] for variant in firsts.values()):
                return self.dtypes[other]
        table = ", ".join(f"({row}): {self._dtypes(variant, [variable])}" for row, variant in firsts.items())
        return f"{{{table}}}.get(({', '.join(self.dtypes[each] for each in known)}))"

    def _leader_of(self, variable: str) -> str | None:
        """The variable whose dtype this one has in any call, or else one of a fixed few, as a weight does."""
        leader = self._usual_dtypes.get(variable)
        if leader is None or not self.dtypes.get(leader, "").isidentifier():
            return None
        others, rest = self._beside(leader, variable), [v for v in self.variants[0].dtypes if v != variable]
        exported = {(self._dtypes(variant, rest), variant.dtypes[variable]) for variant in self.variants}
        admitted = {
            (self._dtypes(variant, rest), own)
            for variant in self.variants
            for own in (variant.dtypes[leader], *others)
        }
        return leader if admitted == exported else None

    def _beside(self, leader: str, variable: str) -> list[str]:
        """The dtypes that a variable has where they are not its leader's."""
        return sorted({v.dtypes[variable] for v in self.variants if v.dtypes[variable] != v.dtypes[leader]})

    def _dtypes(self, variant: Variant, variables: Iterable[str]) -> str:
        return ", ".join(self.spelt(variant.dtypes[variable]) for variable in variables)
