"""Read a log of `bishengir-compile`: its errors, and the kernel's IR once memory has been planned."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from opreg.board import Chip
from opreg_triton.support._cube_axes import OPERAND_BYTES

# For example `pointer_cast(%c0_i64, %c8192_i64) : memref<1x4096xbf16, #hivm.address_space<ub>>`.
_BUFFER = re.compile(r"pointer_cast\(([^)]*)\)[^:\n]*: memref<((?:\d+x)*)[a-z]+(\d+), [^\n]*?space<ub>>")
_PRODUCT = re.compile(r"linalg\.matmul .*?ins\((.*?)\)")
_OPERAND = re.compile(r"tensor<(\d+)x(\d+)x[a-z]+(\d+)>")
# Instructions with operands that the chip's library does not take. Some compilers emit them silently.
_MISCOMPILED = {
    r"vsel ins\([^:]*: i1,": "a `tl.where` has a scalar in place of its mask",
    r"v\w+ ins\(.*space<gm>": "a vector instruction has an operand in global memory",
    r"vcast .*xbf16.* round_mode = <round>": "a tie is rounded to bfloat16 away from zero",
    r"fixpipe .*nz2nd.* outs\(.*space<cbuf>": "a product goes to L1, where the vector unit cannot read it",
    r"fixpipe .* quant_scale = ": "the cube scales a product, by a factor that it cuts to tf32",
}
# For the 950, 1.1.0 says this of a product's computed operand, and then takes that operand's own shape.
# It shows what it said only if the run fails, as every run without `hivmc` does.
_HARMLESS = "op Unsupported op for finding the root alloc."


@dataclass(frozen=True)
class Compiled:
    """What the compiler said. After an overflow, `ub_bytes` is what the kernel would need."""

    error: str | None = None
    ub_bytes: int = 0
    double_buffered: bool = False
    scalar_causes: Sequence[str] = ()
    has_cube: bool = False  # the cube and the vector unit overlap, and the UB gets no second buffers
    took_older_vectoriser: bool = False  # on the 950, after the usual one had failed

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def overflowed(self) -> bool:
        return self.error is not None and self.ub_bytes > 0

    def fits(self, chip: Chip) -> bool:
        """Past half the UB, a single buffer means that the compiler has silently given up the second."""
        return self.ok and (self.double_buffered or self.has_cube or 2 * self.ub_bytes <= chip.ub_bytes)


def read(log: str, chip: Chip, has_binary: bool) -> Compiled:
    if has_binary or (reached_hand_off(log) and not errors(log)):
        for pattern, fault in _MISCOMPILED.items():
            if re.search(rf"hivm\.hir\.{pattern}", log):
                return Compiled(f"miscompiled: {fault}")
        ir = _planned_ir(log)
        return Compiled(None, *_memory_plan(log, ir), scalar_loops(ir), "space<cbuf>" in log)
    if bits := re.search(r"ub overflow, requires (\d+) bits", log):
        needed = int(bits[1]) // 8
        return Compiled(f"UB overflow: needs {needed:,} bytes, and {chip.name} has {chip.ub_bytes:,}", needed)
    if found := re.search(r"(cbuf|cc) overflow, requires (\d+) bits while (\d+) bits", log):
        buffer, needed, size = {"cbuf": "L1", "cc": "L0C"}[found[1]], int(found[2]) // 8, int(found[3]) // 8
        return Compiled(f"{buffer} overflow: needs {needed:,} bytes, and {chip.name} has {size:,}", needed)
    if "Stack dump" in log:
        return Compiled("bishengir-compile crashed")
    complaint = errors(log)[0][:300] if errors(log) else log.strip()[-300:]
    return Compiled(f"bishengir-compile: {complaint}")


def operand_overflow(source: str) -> Compiled | None:
    """The compiler hands a product's operands whole to a library call, and never checks L0A or L0B."""
    for product in _PRODUCT.finditer(source):
        for buffer, (rows, columns, bits) in zip(("L0A", "L0B"), _OPERAND.findall(product[1]), strict=True):
            needed = int(rows) * int(columns) * int(bits) // 8
            if needed > OPERAND_BYTES:
                return Compiled(
                    f"{buffer} overflow: needs {needed:,} bytes, and has {OPERAND_BYTES:,}", needed
                )
    return None


def selection_by_scalar(source: str) -> Compiled | None:
    """Found in the compiler's input, so that it shows whichever release is asked."""
    filled: set[str] = set()
    for name, definition in re.findall(r"(%\w+) = (.*)", source):
        filled.discard(name)  # each block numbers its values anew
        if re.match(r"linalg\.fill ins\(%\d+ : i1\) outs\(%\w+ : tensor<(?!(1x)+i1)", definition):
            filled.add(name)
        elif (selection := re.match(r"arith\.select (%\w+)", definition)) and selection[1] in filled:
            return Compiled("miscompiled by 1.1.0: a `tl.where` has a scalar in place of its mask")
    return None


def rounding_of_scalar(source: str) -> Compiled | None:
    """Likewise found in the input."""
    if re.search(r"arith\.truncf %\w+ : f32 to bf16", source):
        return Compiled("miscompiled by 1.0.0: a scalar's tie is rounded to bfloat16 away from zero")
    return None


def lost_product(source: str, log: str) -> Compiled | None:
    """The vector cores would wait for it for ever."""
    if "_mix_aic" in log and log.count("hivm.hir.mmadL1") < source.count("linalg.matmul"):
        return Compiled("miscompiled: the cube's code lacks a product")
    return None


def uncleared_tail(log: str) -> Compiled | None:
    """On the 950, each tile that goes straight to L1 needs zeros there, since a product takes all of it."""
    if log.count("hivm.hir.nd2nz") > len(re.findall(r"hivm\.hir\.vbrc .*space<cbuf>", log)):
        return Compiled("miscompiled: past an operand's end, a product takes what was left in L1")
    return None


def reached_hand_off(log: str) -> bool:
    """It looks for `hivmc` at the start, to ask for its version, and again when its own work is done."""
    return "Cannot find hivmc" in log.rpartition("Failed to detect hivmc version")[2]


def errors(log: str) -> list[str]:
    """The compiler's complaints, the specific ones first."""
    found = [line for line in re.findall(r"(?:error|LLVM ERROR): (.*)", log) if "hivmc" not in line]
    if reached_hand_off(log):
        found = [line for line in found if not line.endswith(_HARMLESS)]
    return sorted(found, key=lambda line: line.startswith("Failed to run"))


def scalar_loops(ir: str) -> list[str]:
    """The cause of each loop that handles a tile one element at a time.

    Such a loop shows as a plain load or store at a varying index. Its cause is a gather or scatter where it
    touches global memory, and otherwise the first operation on what it loads.
    """
    constants = set(re.findall(r"(%\S+) = (?:arith|llvm\.mlir)\.constant", ir))
    casts = re.findall(r"(%\S+) = builtin\.unrealized_conversion_cast (%\S+)", ir)
    constants |= {result for result, source in casts if source in constants}
    causes = []
    for body in re.split(r"scf\.for |^ *\^bb\d+", ir, flags=re.MULTILINE):
        accesses = re.findall(r"memref\.(load|store) [^\[\n]*\[([^\]]+)\].*space<(\w+)>", body)
        # One number read from global memory for each tile, such as a row's index, is no such loop.
        if all(constants.issuperset(index.split(", ")) for _, index, space in accesses if space != "gm"):
            continue
        in_memory = [kind for kind, _, space in accesses if space == "gm"]
        work = re.search(r"(%\w+) = memref\.load (?s:.*?)= (?:arith|llvm|math)\.(\w+) .*\1\b.*: (\w+)", body)
        if in_memory:
            causes.append("gather" if in_memory[0] == "load" else "scatter")
        else:
            causes.append(f"{work[3]} {work[2]}" if work else "copy")
    return causes


def _planned_ir(log: str) -> str:
    """The kernel's function, as last printed. A kernel in SIMT mode has no such stage."""
    functions = re.findall(r"^func\.func [^\n]*hacc\.entry.*?^}", log, re.DOTALL | re.MULTILINE)
    return functions[-1] if functions else ""


def _memory_plan(log: str, ir: str) -> tuple[int, bool]:
    """The UB bytes in use, and whether there is double buffering, which gives a buffer two addresses."""
    values = dict(re.findall(r"(%\S+) = arith\.constant (\d+) : i64", ir))
    used, is_double = 0, False
    for names, extents, bits in _BUFFER.findall(ir):
        addresses = [int(values.get(name, 0)) for name in names.split(", ")]
        size = math.ceil(math.prod(map(int, extents.split("x")[:-1])) * int(bits) / 8)
        used, is_double = max(used, max(addresses) + size), is_double or len(addresses) > 1
    printed = [int(bits) // 8 for bits in re.findall(r"UB size = (\d+) bits", log)]  # by the 950's alone
    return max(printed, default=used), is_double
