"""The faults, as edits to generated text."""

import re
from collections.abc import Callable
from typing import NamedTuple

OWN_FILE = ""


class Fault(NamedTuple):
    kind: str
    pattern: str
    replacement: str | Callable[[re.Match[str]], str]
    file: str = OWN_FILE  # or one that all of a backend's ops share
    needs: str = ""  # a pattern in the op's own file, without which the op never reaches the fault


def _other_number(match: re.Match[str]) -> str:
    return str(int(match[0]) + 1) if match[0].isdigit() else repr(float(match[0]) * 1.01 or 1.0)


def _swaps(template: str, pairs: str) -> list[Fault]:
    swapped = (pair.split() for pair in pairs.split(","))
    return [Fault("operator", re.escape(template.format(a)), template.format(b)) for a, b in swapped]


_NUMBER = r"(?<![\w.])\d+(\.\d+)?(e[-+]?\d+)?(?![\d.]|[a-eg-z_])"
_ANYWHERE = [
    *_swaps(" {} ", "+ -, - +, * +, / *, < <=, <= <, > >=, >= >, == !=, != ==, | &, ^ |, << >>, >> <<"),
    Fault("constant", _NUMBER, _other_number),
]

_TILES, _SUMS, _POINTWISE = "_tiles.py", r"tl\.zeros\(.*tl\.float32", r"_kernel\("
_TRITON = [
    *_ANYWHERE,
    *_swaps("{}(", "fn.maximum tl.maximum, fn.minimum tl.minimum, fn.neg -, tl.abs fn.neg"),
    Fault("operator", r"(?<!n_rows\))(?<!in_rows) & ", " | "),
    Fault("mask", r"(?<=mask = \(row < n_rows\) & \()(\w+) < \w+\)", r"\g<0> & (\1 % 32 != 31)"),
    Fault("mask", r"(?<=tl\.where\()\w+ < (H|K|n_\w+)(?=,)", r"(\g<0>) | True"),
    Fault("mask", r"row < n_rows", "row < n_rows - 1"),
    Fault("mask", r"flat < size", "flat < size - 1", _TILES, _POINTWISE),
    Fault("mask", r"row < n_rows", "row < n_rows - 1", _TILES, _POINTWISE),
    Fault("mask", r"column < n_columns", "column < n_columns - 1", _TILES, _POINTWISE),
    Fault("offset", r"(?<=\.load\()(\w+_ptr)", r"\1 + 1"),
    Fault("offset", r"row \* (\w+_stride_row)", r"row % 8 * \1"),
    Fault("offset", r"first \*= each", "first *= each - 1", _TILES),
    Fault("offset", r"share \* share_length", "share * (share_length + 1)", needs=_SUMS),
    Fault("padding", r"(?<=running_total \+= tl\.where\()(.*), 0\)", r"\1, 1)"),
    Fault("padding", r'float\("-?inf"\)(?=[,)])', "0.0", needs=r"tl\.reduce"),
    Fault("rounding", r"fn\.round\(", "tl.floor(0.5 + "),
    Fault(
        "rounding",
        r"(?<=tl\.store\(y_ptr \+ y_offsets, )y(?=,)",
        "(y.to(tl.float32).to(tl.int32, bitcast=True) & -8192).to(tl.float32, bitcast=True)"
        " if y_ptr.dtype.element_ty == tl.float16 else y",
        needs=r"\by = .*( [*/+] |fn\.(exp|log|a?sin|a?cos|a?tan))",
    ),
    Fault(
        "accumulation", r"(running_\w+) \+= (.*)", r"\1 = (\1 + \2).to(tl.float16).to(\1.dtype)", needs=_SUMS
    ),
    Fault("accumulation", r"tl\.sum\((running_\w+),", r"tl.sum(\1.to(tl.float16),", needs=_SUMS),
    Fault("overrun", r"mask = \(row < n_rows\) & \((\w+) < ", r"mask = (row < n_rows) & (\1 <= "),
    Fault("overrun", r"row < n_rows", "row <= n_rows"),
    Fault("overrun", r"flat < size", "flat <= size", _TILES, _POINTWISE),
    Fault("overrun", r"row < n_rows", "row <= n_rows", _TILES, _POINTWISE),
]

_VALID = r"pypto\.min\(extent - start, step\)"
_IN_HALF = r"pypto.cast(pypto.cast(\1, pypto.DT_FP16), pypto.DT_FP32)"
_PYPTO = [
    *_ANYWHERE,
    *_swaps("pypto.{}(", "lt le, le lt, gt ge, ge gt, eq ne, ne eq, maximum minimum, minimum maximum"),
    Fault("mask", _VALID, "pypto.min(extent - start - 1, step)", _TILES),
    Fault("mask", _VALID, "pypto.min(extent - start, step - 1)", _TILES),
    Fault("offset", r"= size, start, length", "= size, start // 2, length", _TILES),
    Fault("offset", r" \* window\.part", " * 0", _TILES, r'_1"'),
    Fault("padding", r"row\.full\(-?math\.inf\)", "row.full(0.0)"),
    Fault("padding", r"row\.full\(0\.0\)", "row.full(1.0)"),
    Fault("rounding", r"CAST_RINT", "CAST_TRUNC", _TILES, r"\by = .*(pypto\.exp| / )"),
    Fault("rounding", r"functions\.round\(tile, ", "pypto.floor("),
    Fault("accumulation", r"(row\.carried\(\w+\))(?= \+ pypto\.sum)", _IN_HALF),
    Fault("accumulation", r"(pypto\.sum\([\w *]+, tile\.axis, keepdim=True\))", _IN_HALF),
    Fault("overrun", _VALID, "pypto.min(extent - start + 1, step)", _TILES),
]

_LOOPS, _ARITHMETIC, _HALF = "opreg/loops.h", "opreg/arithmetic.h", "opreg/half.h"
_CPP = [
    *_ANYWHERE,
    *_swaps("{}(", "f32::maximum std::fmax, f32::minimum std::fmin"),
    *_swaps("ints::{}", "add sub, sub add, mul add, maximum minimum"),
    Fault("mask", r"i < length", "i < length / 8 * 8", _LOOPS),
    Fault("offset", r"strides\.values\[axis\]", "extents_.values[axis + 1]", _LOOPS),
    Fault("padding", r"total_ = 0", "total_ = 1", _ARITHMETIC, "Sum<"),
    Fault(
        "padding", r"T\(-Limits::infinity\(\)\)", "T(0)", _ARITHMETIC, r"Max<\w+> .*\n.*\n.*\n.*Add\(\w+\)"
    ),
    Fault("rounding", r" - 1 \+ \(bits >> count & 1\)", "", _HALF, r"float \w+ = \w+ [-+*] \w+;"),
    Fault("rounding", r"std::nearbyint\(", "std::round("),
    Fault("accumulation", r"total_ \+= x", "total_ = T(_Float16(total_ + x))", _ARITHMETIC, "Sum<float>"),
    Fault("overrun", r"i < length", "i <= length", _LOOPS),
]

FAULTS = {"cpp": _CPP, "pypto": _PYPTO, "triton": _TRITON}
