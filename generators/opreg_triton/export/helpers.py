"""The helpers that an exported file calls, copied out of the modules that generated kernels use."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path

from opreg.emit.excerpts import functions_for
from opreg.emit.forms import Binding, Form
from opreg.settings import DEFAULT_NAMESPACE
from opreg_triton.lines import words_in
from opreg_triton.source import shared_files
from opreg_triton.walker import Kernel

# `maximum` is `combine_amax` and a guard, which acts only on a result of one element.
UNGUARDED = {"maximum": "combine_amax", "minimum": "combine_amin"}
_LONGEST_INLINED = 32
_BINDINGS = {
    ast.Call: Binding.ATOM,
    ast.Mult: Binding.PRODUCT,
    ast.Div: Binding.PRODUCT,
    ast.Compare: Binding.COMPARISON,
}
_CUDA_NARROW = """@triton.jit
def _narrow(value, DTYPE: tl.constexpr):
    return value.to(tl.int32).to(DTYPE)"""
_SATURATED = '''@triton.jit
def _saturated(value, DTYPE: tl.constexpr):
    """The 910B's wrapping cast pads a tile's axes to 32 and overflows the UB."""
    whole = value.to(tl.int32)
    return ascend_cast(whole, DTYPE, overflow_mode="saturate") if COMPILES_FOR_ASCEND else whole'''
_ROUND_SMALL = '''@triton.jit
def _round_small(x):
    """Half to even, for |x| < 2**22: a float32 of this size has no bits for a fraction."""
    return x + 1.5 * 2**23 - 1.5 * 2**23'''
_ROUNDED_TILE = '''@triton.jit
def _rounded_tile(x, DTYPE: tl.constexpr):
    """A cast to a float type. CANN 8.5 would drop a plain one if the next cast undid it."""
    if DTYPE != tl.float32:
        bits = x.to(DTYPE).to(tl.int16, bitcast=True)
        # One instruction that no compiler can fold. It only turns one NaN into another.
        x = tl.minimum(bits, tl.full((), 0x7FFE, tl.int16)).to(DTYPE, bitcast=True)
    return x'''
_LEAVING_PRIVATE_FORMAT = """\
    # torch_npu may keep a tensor in blocks, as FRACTAL_NZ does, which its strides do not describe.
    if tensor.device.type == "npu" and torch.ops.npu.get_npu_format(tensor) not in (0, 1, 2, 30):
        tensor = torch.ops.npu.npu_format_cast(tensor, 2)  # ND; those four are plain"""
_ASCEND_CAST = """COMPILES_FOR_ASCEND = tl.constexpr(os.environ.get("TRITON_INTERPRET") != "1")
ascend_cast = tl.extra.cann.extension.cast if hasattr(tl.extra, "cann") else tl.cast  # it moved in 3.2.1"""


class Helpers:
    """Each has a leading underscore in the file, which no name in a spec has."""

    def __init__(self, for_cuda: bool) -> None:
        self.for_cuda = for_cuda
        files = shared_files(DEFAULT_NAMESPACE)
        modules = [files["_tiles.py"], files["_functions.py"], files["_lanes.py"], files["_cube.py"]]
        modules += [_ROUND_SMALL, _ROUNDED_TILE]
        modules += [files["_libdevice.py"], _CUDA_NARROW] if for_cuda else [_SATURATED]
        self._kernels = {name: found for module in modules for name, found in _definitions(module).items()}
        self._on_host = _definitions(Path(__file__).with_name("on_host.py").read_text(encoding="utf-8"))

    @property
    def names(self) -> list[str]:
        """Without their underscores."""
        return [*self._kernels, *self._on_host]

    def copy_private_formats(self) -> None:
        """Have `_view` and `_dense` do that first."""
        for name in ("view", "dense"):
            function, source = self._on_host[name]
            head, docstring, *body = source.splitlines()
            self._on_host[name] = function, "\n".join([head, docstring, _LEAVING_PRIVATE_FORMAT, *body])

    def inlined(self, name: str) -> Form | None:
        """A helper that is one short expression is written where it is called."""
        function, _ = self._kernels[name]
        parameters = [argument.arg for argument in function.args.args]
        match function.body:
            case [ast.Return(value)] if value and len(text := ast.unparse(value)) <= _LONGEST_INLINED:
                binding = _BINDINGS.get(type(value.op if isinstance(value, ast.BinOp) else value))
                words = re.findall(r"(?<![\w.])[a-z_]\w*", text)
                if binding is None or sorted(set(words) - {"tl", "libdevice"}) != sorted(parameters):
                    return None
                needs = [
                    Binding.CHOICE if re.search(rf"[(,] ?{p}[,)]", text) else Binding.ATOM for p in parameters
                ]
                pattern = re.sub(r"(?<![\w.])\w+", lambda word: _slot(word[0], parameters), text)
                return Form(pattern, binding, tuple(needs))
        return None

    def with_plain_extremes(self, kernels: Sequence[Kernel]) -> list[Kernel]:
        """They all call `_maximum`, which keeps its guard only if some call needs that. So for `_minimum`."""
        code = [line for kernel in kernels for line in kernel.body]
        used, found = words_in([*code, *self.called_by(code)]), list(kernels)
        for name, unguarded in UNGUARDED.items():
            old = f"_{unguarded}("
            if f"_{name}" not in used:
                old = f"_{unguarded}"
                function, source = self._kernels[unguarded]
                self._kernels[name] = function, source.replace(unguarded, name)
            new = old.replace(unguarded, name)
            found = [each._replace(body=[line.replace(old, new) for line in each.body]) for each in found]
        return found

    def called_by(self, lines: Sequence[str]) -> list[str]:
        """The source of all that these lines need, with what it needs in turn."""
        known = {**self._kernels, **self._on_host}
        sources: dict[str, str] = {}
        pending = ["\n".join(lines)]
        while pending:
            for name in re.findall(r"(?<![\w.])_(\w+)", pending.pop()):
                if name in known and name not in sources:
                    sources[name] = (
                        self._prefixed(known[name][1]) if name in self._kernels else known[name][1]
                    )
                    pending.append(sources[name])
        found = _with_lone_calls_inlined([sources[name] for name in known if name in sources], lines)
        return [_ASCEND_CAST, *found] if any("ascend_cast" in source for source in found) else found

    def _prefixed(self, source: str) -> str:
        """A helper is called, or is the last argument of a scan."""
        used = r"(?<![\w.])\w+(?=\()|(?<=AXIS, )\w+(?=\))"
        return re.sub(used, lambda name: f"_{name[0]}" if name[0] in self._kernels else name[0], source)


def _with_lone_calls_inlined(sources: Sequence[str], lines: Sequence[str]) -> list[str]:
    """A helper of one expression is written out in the only other that calls it, with the same names."""
    found = [re.sub(r"\n    (\w+) = (.+)\n    return \1$", r"\n    return \2", source) for source in sources]
    for source in list(found):
        helper = re.fullmatch(
            r"@triton.jit\ndef (?P<call>(\w+)\(.*\)):\n    return (tl\.\w+\([^()]*\))", source
        )
        others = [each for each in found if each != source]
        if helper and words_in([*others, *lines]).count(helper[2]) == 1 and helper["call"] in "".join(others):
            found = [each.replace(helper["call"], helper[3]) for each in others]
    return found


def _definitions(module: str) -> dict[str, tuple[ast.FunctionDef, str]]:
    """Each function with its source, by name without an underscore. One for the host loses annotations."""
    lines, found = module.splitlines(), {}
    for node in ast.parse(module).body:
        if isinstance(node, ast.FunctionDef):
            start = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            source = "\n".join(lines[start - 1 : node.end_lineno])
            if not node.decorator_list:
                source = functions_for([f"{node.name}("], module)[-1]
            found[node.name.removeprefix("_")] = node, source
    return found


def _slot(word: str, parameters: Sequence[str]) -> str:
    return f"{{{parameters.index(word)}}}" if word in parameters else word
