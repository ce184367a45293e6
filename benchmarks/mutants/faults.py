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

# The op's public function, which the Python backends write alike.
_ARGUMENTS = [
    Fault("argument", r"(?<=[ (]dim=)(-1|None)(?=,.*out=None)", "1"),
    Fault("argument", r"(?<=\w=)(\d[-\de.]*)(?=,.*out=None)", r"(\1 * 4 or 1)"),
    Fault("argument", r"(?<=\w=)False(?=,.*out=None)", "True"),
    Fault("argument", r"(?<=\], \[)dim\b", "-1 if dim == -2 else dim"),
    Fault(
        "argument", r"(?<=\], \[)(?!dim|axis|dtype|group)(\w+)(?=.*out\))", r"\1 if \1 < 2 else type(\1)(1)"
    ),
    Fault(
        "argument",
        r"(?<=\], \[)(?!dim|axis|dtype|group|eps|valid)(\w+)(?=.*out\))",
        r"\1 if \1 >= 0 else -\1",
    ),
    Fault(
        "argument", r"(\w+), (\w+)(?=\], \[)", r"None if \2 is None else \1, \2", needs=r"=None, \w+=None, "
    ),
]

_SHAPES, _PLAN, _BINDING = "_dispatch/shapes.py", "_dispatch/plan.py", "_dispatch/binding.py"
_BY_AXIS, _TWO_BARE, _PARTS = r'"dim", "axis"', r"bare=True.*\n?.*bare=True", r"\(2, H\)|\(H, 2\)"
_DISPATCHER = [
    Fault("dispatcher", r"\{number % rank for", "{max(number, -1) % rank for", _SHAPES, _BY_AXIS),
    Fault("dispatcher", r"\{number % rank for", "{min(number, 1) % rank for", _SHAPES, _BY_AXIS),
    Fault("dispatcher", r"if position in positions\]", "if position in positions][-1:]", _SHAPES, _BY_AXIS),
    Fault("dispatcher", r"\(0,\) \* before \+ strides \+", "strides + (0,) * before +", _SHAPES, _TWO_BARE),
    Fault("dispatcher", r"if runs and runs\[-1\]\.strides == .*:", "if runs:", _PLAN),
    Fault("dispatcher", r"wanted and extent != 1", "wanted and extent not in (1, 2)", _PLAN),
    Fault("dispatcher", r"offset \+= part \* stride", "offset += part", _BINDING, r"\(2, H\)"),
    Fault("dispatcher", r"view = checked_output\((.*)\)", r"checked_output(\1)", _BINDING),
    Fault(
        "dispatcher", r"strides\[str\(factor\)\] = stride", "strides[str(factor)] = stride & ~64", _BINDING
    ),
    Fault(
        "dispatcher",
        r'"float32" if operand\.scales',
        '"float32" if False',
        "_dispatch/arguments.py",
        "scales",
    ),
]

_TILES, _LAUNCHES, _VALUES = "_tiles.py", "_launches.py", "_arguments.py"
_NESTS, _LANES, _CUBE = "_nests.py", "_lanes.py", "_cube.py"
_LOCATES, _REDUCES = r"tiles\.locate", r"_streamed\("
_ONE_STEP, _SPLITS = r"tiles\.own", r"(?s)tiles\.own.*share_length"
_DOTS, _TRIPS = r"tl\.dot\(", r"range\((\w+), ([\w -]+), (BLOCK_\w+)\)"
_LOAD = r"((?:tl|tiles)\.load\(.*\)\.to\(tl\.float32\))"
_IN_HALF = r"(\1).to(tl.float16).to(tl.float32)"
_TEN_BITS = r"(\2.to(tl.int32, bitcast=True) & -8192).to(tl.float32, bitcast=True)"
_TRITON_FORMS = [
    Fault("gather", r"fn\.at_most\(0, ", "fn.at_most(1, "),
    Fault("gather", r"fn\.at_most\(0, ", "fn.at_most(-1, "),
    Fault("gather", r"fn\.less\((\w+), (size_\w+)\)", r"fn.less(\1, \2 - 1)"),
    Fault("gather", r"fn\.less\((\w+), (size_\w+)\)", r"fn.less(\1, \2 + 1)"),
    Fault("gather", r"(?<=position)(\w* = )tl\.where\(\w+, (\w+), 0\)", r"\1\2", needs="_at = "),
    Fault("gather", r'(?<=, )float\("nan"\)', "0.0", needs="_at = "),
    Fault("scatter", r"(?<=, )mask & \w+(?=\)\n)", "mask"),
    Fault("scatter", r"(?<=added = )tl\.load\(target.*\) \+ ", ""),
    Fault("scatter", r"for turn in range\((\w+)\)", r"for turn in range(\1 - 1)", needs="added = "),
    Fault("update", r"tl\.store\(new_\w+_ptr.*\)", "pass", needs="updates="),
    Fault("update", r"in self\.launches:", "in self.launches * 2:", "_launcher.py", "updates="),
    Fault("scan", r"(?<= = )running_\w+ \+ (?=.*in_tile)", ""),
    Fault("scan", r"(?<=_lanes == )(BLOCK_\w+) - 1", r"\1 - 2"),
    Fault("scan", r"static_range\(17\)", "static_range(7)", _LANES, r"lanes\.scan"),
    Fault("scan", r"source == lanes - 2\*\*level", "source >= lanes - 2**level", _LANES, '"cumsum"'),
    Fault("topk", r"fn\.less\(last_position, ", "fn.at_most(last_position, "),
    Fault("topk", r"lanes\.amin\(", "lanes.amax(", needs="last_position"),
    Fault("topk", r"(?<== )(\w+) != \1\b", r"\1 < \1", needs="last_position"),
    Fault("dropped tile", _TRIPS, r"range(\1, \2, 2 * \3)", needs=_DOTS),
    Fault("dropped tile", _TRIPS, r"range(\1, \2 - \3 + 1, \3)", needs=_DOTS),
    Fault("dropped tile", r"range\(n_shares\)", "range(n_shares - 1)", needs=_DOTS),
    # The interpreter ignores `input_precision`, so an operand loses the bits that tf32 drops.
    Fault("tf32", r'(tl\.dot\()(\w+)(?=, .*"ieee")', rf"\1{_TEN_BITS} if \2.dtype == tl.float32 else \2"),
    Fault("half dot", r'(?<= = )(tl\.dot\(.*"ieee"\))', _IN_HALF),
    Fault("half dot", r"(?<= = )(\w+ \* rescale.* \+ tl\.dot\(.*\))", _IN_HALF),
    Fault("rescale", r" \* rescale(\[:, None\])?", ""),
    Fault("causal bound", r"fn\.at_most\(index_K", "fn.less(index_K", needs=_DOTS),
    Fault("causal bound", r"fn\.at_most\(index_K", "fn.at_most(-1 + index_K", needs=_DOTS),
    Fault("causal bound", r"(?<= )((end|whole_begin) = cube\.within\()", r"\1-1 + "),
    Fault("causal bound", r"(?<= )((begin|whole_end) = cube\.within\()", r"\g<1>1 + "),
]
_TRITON = [
    *_TRITON_FORMS,
    *_ANYWHERE,
    *_ARGUMENTS,
    *_DISPATCHER,
    *_swaps("{}(", "fn.maximum tl.maximum, fn.minimum tl.minimum, fn.neg -, tl.abs fn.neg"),
    Fault("operator", r"(?<!in_rows) & ", " | "),
    Fault("special", _LOAD, r'tl.where(float("-inf") == \1, 0.0, \1)'),
    Fault("special", _LOAD, r"tl.where(\1 != \1, 0.0, \1)"),
    Fault("mask", r"(?<=mask = )\(row < n_rows\)", "(row < n_rows - 1)"),
    Fault("mask", r"(?<=mask = )(.*) < (\w+)\)", r"\1 < \2 - 1)"),
    Fault("mask", r"(?<=mask = )in_rows & in_columns", "in_rows & in_columns & (tile != 1)"),
    Fault("mask", r"(?<= in_)(\w+ = \w+ < \w+)", r"\1 - 1"),
    Fault("mask", r"(?<=tl\.where\()(fn\.less\(\w+, \w+\))(?=.*, (0|float\(.*\))\))", r"\1 | True"),
    Fault("mask", r"flat < size", "flat < size - 1", _TILES, _LOCATES),
    Fault("mask", r"row < n_rows", "row < n_rows - 1", _TILES, _LOCATES),
    Fault("offset", r"(?<=\.load\()(\w+_ptrs?)\b", r"\1 + 1"),
    Fault("offset", r"(?<= \* )(?!partial)\w+_stride_\w+", "1"),
    Fault("offset", r"\bstart \+ tl\.arange", "start // 2 + tl.arange"),
    Fault("offset", r"share \* share_length", "share * (share_length + 1)"),
    Fault("offset", r"(?<=tile) % (\w+_tiles)", r" % 1"),
    Fault("offset", r"\btrip \* ", "trip // 2 * "),
    Fault("offset", r"= index \* stride", "= index % 2 * stride", _TILES, r"tiles\.step"),
    Fault("offset", r"first \*= each", "first *= each - 1", _TILES, r"tiles\.own"),
    Fault("padding", r'float\("-?inf"\)(?=\)|, tl\.float32)', "0.0", needs=_REDUCES),
    Fault("padding", r"= tl\.zeros\(", "= 1 + tl.zeros("),
    Fault("padding", r"(?<=mask, other=)0", "1"),
    Fault("rounding", r"fn\.round\(", "tl.floor(0.5 + "),
    Fault(
        "rounding",
        r"(tl\.store\(y_ptr \+ [^,]*, |fn\.ties_to_even\()(y)(?=, mask|, y_ptr)",
        rf"\1{_TEN_BITS} if y_ptr.dtype.element_ty == tl.float16 else y",
        needs=r"\by = .*( [*/+] |fn\.(exp|log|a?sin|a?cos|a?tan))",
    ),
    Fault("accumulation", r"(running_\w+) \+= (.*[^(\n])\n", r"\1 = (\1 + \2).to(tl.float16).to(\1.dtype)\n"),
    Fault("accumulation", r"(?<= = )((tl|lanes)\.sum\(.*\))(?=\n)", _IN_HALF),
    Fault("overrun", r"(?<=mask = )\(row < n_rows\)", "(row <= n_rows)"),
    Fault("overrun", r"(?<=mask = )(.*) < (\w+)\)", r"\1 <= \2)"),
    Fault("overrun", r"(?<=mask = )in_rows & in_columns", "in_rows"),
    Fault("overrun", r"(?<=mask = )in_rows & in_columns", "in_columns"),
    Fault("overrun", r"(?<= in_)(\w+ = \w+) < ", r"\1 <= "),
    Fault("overrun", r"flat < size", "flat <= size", _TILES, _LOCATES),
    Fault("launcher", r"in self\.launches:", "in self.launches * 2:", "_launcher.py", r"Operand\(.y., .T."),
    Fault(
        "launcher",
        r"ceil_div\(box\.size, tiling\.columns\)",
        "box.size // tiling.columns or 1",
        _LAUNCHES,
        _LOCATES,
    ),
    Fault(
        "launcher", r"ceil_div\((counts\[self\.last - 1\]), (.*)\)", r"\1 // \2 or 1", _LAUNCHES, _ONE_STEP
    ),
    Fault(
        "launcher",
        r"ceil_div\(self\.columns\.extent, self\.share_length\)",
        "self.columns.extent // self.share_length",
        _LAUNCHES,
        _SPLITS,
    ),
    Fault("launcher", r"\(partials, 1\) if", "(partials - 1, 1) if", _LAUNCHES, _SPLITS),
    Fault("launcher", r"steps \* run\.stride\(name\)", "steps", "_boxes.py", _SPLITS),
    Fault(
        "launcher",
        r'"float32" if "float" in view\.dtype else view\.dtype',
        "view.dtype",
        _VALUES,
        r"(?s)tiles\.own.*default=1, scales=True",
    ),
    Fault("launcher", r"first \+ each, count", "first + each, count - 1", _LANES, r"lanes\.stretch"),
    Fault("launcher", r"ceil_div\(n_tiles, tiles_each\)", "n_tiles // tiles_each", _NESTS, r"lanes\.stretch"),
    Fault("launcher", r"tl\.minimum\(down - top, BAND\)", "BAND", _CUBE, _DOTS),
    Fault("launcher", r"\(share \+ 1\) \* length", "(share + 1) * length - STEP", _CUBE, r"cube\.share_of"),
]

_VALID = r"pypto\.min\((\w+) - (\w+), (\w+)\)"
_PYPTO = [
    *_ANYWHERE,
    *_swaps("pypto.{}(", "lt le, le lt, gt ge, ge gt, eq ne, ne eq, maximum minimum, minimum maximum"),
    Fault("mask", _VALID, r"pypto.min(\1 - \2 - 1, \3)"),
    Fault("mask", _VALID, r"pypto.min(\1 - \2, \3 - 1)"),
    Fault("mask", r"(?<=, )n_shares(?=[],])", "n_shares - 1"),
    Fault("offset", r"(?<=offsets, valid = \[)(\w+)", r"\1 // 2"),
    Fault("offset", r"\w+ // view_\w+", "0"),
    Fault(
        "rounding",
        r"(pypto\.cast\(y, y_tensor\.dtype)",
        r"\1, pypto.CastMode.CAST_TRUNC",
        needs=r"\by = .*(pypto\.exp| / )",
    ),
    Fault(
        "accumulation",
        r"(pypto\.sum\([\w *]+, \d, keepdim=True\))",
        r"pypto.cast(pypto.cast(\1, pypto.DT_FP16), pypto.DT_FP32)",
    ),
    Fault("overrun", _VALID, r"pypto.min(\1 - \2 + 1, \3)"),
    Fault("gather", r"(?<= - )(size_\w+)(?=, pypto\.DT_FP32\), 0\.0)", r"\1 + 1"),
    Fault("gather", r"(?<=, )math\.nan", "0.0", needs=r"tiles\.take"),
    Fault("scatter", r"(?<=_target) >= 0", " > 0"),
    Fault("rescale", r" \* rescale\b", ""),
    Fault("causal bound", r"1 \+ (?=index_Q_tensor)", ""),
    Fault("launcher", r"not window\.is_dense", "False", "_launch.py"),
    Fault("launcher", r"plan\.ports\[ports\[1\]\]\.offset", "0", "_layouts.py", _PARTS),
]

_LOOPS, _ARITHMETIC, _HALF = "opreg/loops.h", "opreg/arithmetic.h", "opreg/half.h"
_CPP = [
    *_ANYWHERE,
    *_swaps("{}(", "f32::maximum std::fmax, f32::minimum std::fmin"),
    *_swaps("ints::{}", "add sub, sub add, mul add, maximum minimum"),
    Fault("mask", r"i < length", "i < length / 8 * 8", _LOOPS),
    Fault("offset", r"strides\.values\[axis\]", "extents_.values[axis + 1]", _LOOPS),
    Fault("padding", r"total_ = 0", "total_ = 1", _ARITHMETIC, "Sum<"),
    Fault("padding", r"T\(-Limits::infinity\(\)\)", "T(0)", _ARITHMETIC, r"Max<float> .*\n.*\n.*Add\(\w+\)"),
    Fault("rounding", r" - 1 \+ \(bits >> count & 1\)", "", _HALF, r"float \w+ = \w+ [-+*] \w+;"),
    Fault("rounding", r"std::nearbyint\(", "std::round("),
    Fault("accumulation", r"total_ \+= x", "total_ = T(_Float16(total_ + x))", _ARITHMETIC, "Sum<float>"),
    Fault("overrun", r"i < length", "i <= length", _LOOPS),
    Fault("gather", r"(in_range\(\w+, .*)\);", r"\1 - 1);"),
    Fault("gather", r"(in_range\(\w+, .*)\);", r"\1 + 1);"),
    Fault("scatter", r"if \(inside\) ", ""),
    Fault("rescale", r" \* rescale\b", ""),
    Fault("causal bound", r"(?<=index_k) <= ", " < "),
]

FAULTS = {"triton": _TRITON, "cpp": _CPP, "pypto": _PYPTO}
