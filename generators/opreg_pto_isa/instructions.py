"""Spells one function on vectors and scalars as PTO-ISA instructions."""

import math
from dataclasses import dataclass

import numpy as np

from opreg.dtypes import DType, kind_of
from opreg.functions import FUNCTIONS
from opreg_pto_isa.assembly import COPY, Bank, Instruction, Line, Use, Value, View, read, written
from opreg_pto_isa.target import INSTRUCTIONS, ON_WORDS

EXACT_IN_FLOAT = 2**24
WORDS = View("words", "BytesAs<int16_t>({})")
_MIRRORED = {"LT": "GT", "LE": "GE"}


@dataclass(frozen=True)
class Scalar:
    """A C++ expression, with its value if it is a constant."""

    text: str
    bank: Bank
    value: float | None = None


Operand = Value | Scalar


def bank_of(dtype: DType) -> Bank:
    if dtype == "bool":
        return "mask"
    return "int" if kind_of(dtype) == "integer" else "float"


def constant(value: float, bank: Bank = "float") -> Scalar:
    if bank == "mask":
        text = str(bool(value)).lower()
    elif bank == "int":
        text = "INT32_MIN" if value == -(2**31) else str(int(value))
    else:
        text = f"{np.float32(value)!s}f".replace("inff", "kInf").replace("nanf", "kNan")
    return Scalar(text, bank, value)


class Emitter:
    """Gathers instructions until they are taken. Results are lines or whole tiles, as `on_lines` says."""

    def __init__(self) -> None:
        self.on_lines = False
        self.computed: dict[tuple[object, ...], Value] = {}
        self.select_scratch = Value("scratch", is_line=False)
        self.spare = 0  # tiles that may be kept for splats
        self.hoisted: list[Line] = []  # the instructions of those splats, for ahead of all loops
        self.splatted: set[Scalar] = set()  # into tiles
        self._kept: dict[Scalar, Value] = {}
        self._gathered: list[Line] = []

    def take(self) -> list[Line]:
        taken, self._gathered = self._gathered, []
        return taken

    def new(self, bank: Bank) -> Value:
        return Value(bank, self.on_lines)

    def emit(self, text: str, *uses: Use, lane_by_lane: bool = False, awaits: bool = False) -> None:
        self._gathered.append(Instruction(text, uses, lane_by_lane, awaits))

    def call(self, name: str, bank: Bank, *operands: Operand | str, view: View | None = None) -> Value:
        """An instruction that works lane by lane, with its result first. Repeats are shared."""
        spelt = [operand.text if isinstance(operand, Scalar) else operand for operand in operands]
        key = (name, bank, view, self.on_lines, *spelt)
        uses = [read(operand, view) for operand in operands if isinstance(operand, Value)]
        if key not in self.computed or not uses:  # A splat is not worth a smaller tile.
            self.computed[key] = result = self.new(bank)
            arguments = ", ".join(operand if isinstance(operand, str) else "{}" for operand in spelt)
            self.emit(f"{name}({{}}, {arguments})", written(result, view), *uses, lane_by_lane=True)
        return self.computed[key]

    def splat(self, scalar: Scalar) -> Value:
        if scalar.bank == "mask":
            return self.call("TEXPANDS", "mask", f"int16_t({scalar.text} ? -1 : 0)", view=WORDS)
        return self.call("TEXPANDS", scalar.bank, scalar)

    def vector(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        if self.on_lines:
            return self.splat(operand)
        self.splatted.add(operand)
        if operand not in self._kept and len(self._kept) < self.spare:
            self._kept[operand] = self.splat(operand)
            self.hoisted.append(self._gathered.pop())
        return self._kept.get(operand) or self.splat(operand)

    def spare_copy(self, source: Value) -> Value:
        """For an instruction to overwrite. The copy costs nothing if its source is not needed again."""
        copy = Value(source.bank, source.is_line)
        self.emit(COPY, written(copy), read(source), lane_by_lane=True)
        return copy

    def apply(self, function: str, *operands: Operand) -> Value:
        on_tiles, with_scalar, _ = INSTRUCTIONS[function]
        a, b = operands[0], operands[-1]
        if (
            function == "sub"
            and isinstance(b, Scalar)
            and (b.bank == "float" or b.value not in (None, -(2**31)))
        ):
            negated = Scalar(f"-{b.text}", "float") if b.value is None else constant(-b.value, b.bank)
            return self.apply("add", a, negated)
        if function == "div" and isinstance(b, Scalar) and b.value and _has_exact_reciprocal(b.value):
            return self.apply("mul", a, constant(1 / b.value))
        if with_scalar and isinstance(a, Scalar) and FUNCTIONS[function].commutes:
            a, b = b, a
        if with_scalar and isinstance(b, Scalar):
            return self.call(with_scalar, a.bank, self.vector(a), b)
        view = WORDS if on_tiles in ON_WORDS else None
        return self.call(on_tiles, a.bank, *map(self.vector, operands), view=view)

    def convert(self, operand: Operand, bank: Bank, rounding: str = "CAST_RINT") -> Value:
        return self.call("TCVT", bank, self.vector(operand), f"RoundMode::{rounding}")

    def select(self, condition: Operand, yes: Operand, no: Operand) -> Value:
        return self.call("TSEL", yes.bank, *map(self.vector, (condition, yes, no)), self.select_scratch)

    def to_floats(self, mask: Operand) -> Value:
        return self.select(mask, constant(1), constant(0))

    def to_mask(self, floats: Value) -> Value:
        return self._test(floats, "GT", constant(0))

    def compare(self, function: str, a: Operand, b: Operand) -> Value:
        """Only the ordered modes of TCMPS, on floats, are exact in every set of headers."""
        if a.bank == "int":
            if not any(
                isinstance(x, Scalar) and x.value is not None and abs(x.value) < EXACT_IN_FLOAT
                for x in (a, b)
            ):
                return self._compare_integers(function, a, b)
            a, b = self._as_float(a), self._as_float(b)  # Rounding cannot cross a small constant.
        if function == "eq" and a is b:
            return self._is_number(a)
        if isinstance(a, Value) and isinstance(b, Value):
            return self._compare_floats(function, a, b)
        if function == "eq":
            return self.apply("bitwise_and", self.compare("le", a, b), self.compare("le", b, a))
        if isinstance(b, Scalar):
            return self._test(a, function.upper(), b)
        assert isinstance(a, Scalar)
        return self._test(b, _MIRRORED[function.upper()], a)

    def _test(self, operand: Operand, mode: str, limit: Scalar) -> Value:
        return self.call("TCMPS", "mask", self.vector(operand), limit, f"CmpMode::{mode}")

    def _is_number(self, operand: Operand) -> Value:
        return self._test(operand, "GE", constant(-math.inf))

    def _as_float(self, operand: Operand) -> Operand:
        if isinstance(operand, Scalar) and operand.value is not None:
            return constant(operand.value)
        return self.convert(operand, "float")

    def _compare_floats(self, function: str, a: Value, b: Value) -> Value:
        """The difference has the right sign, but is NaN for equal infinities as well as for NaN."""
        difference = self.apply("sub", a, b)
        if function == "lt":
            return self._test(difference, "LT", constant(0))
        excess = self.apply("abs", difference) if function == "eq" else difference
        within = self.apply("bitwise_not", self.to_mask(excess))
        return self.apply(
            "bitwise_and", within, self.apply("bitwise_and", self._is_number(a), self._is_number(b))
        )

    def _compare_integers(self, function: str, a: Operand, b: Operand) -> Value:
        """A wrapped difference is zero only for equal operands, and stays so as a float."""
        if function != "eq":
            a, b = self.apply("maximum", a, b), a if function == "lt" else b
        distance = self.apply("abs", self.convert(self.apply("sub", a, b), "float"))
        return self._test(distance, "GT" if function == "lt" else "LE", constant(0))


def _has_exact_reciprocal(value: float) -> bool:
    mantissa, exponent = math.frexp(value)
    return abs(mantissa) == 0.5 and abs(exponent) < 126
