"""Pass a Triton kernel through Ascend's own compiler, with no board and no CANN.

triton-ascend turns Python into Triton IR and then into linalg. `bishengir-compile` legalises, vectorises and
plans memory, and stops where it would hand over to `hivmc`, which only CANN has. So there is no binary.
"""

import importlib.util
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from opreg.board import Chip

TIMEOUT_SECONDS = 600

_SOURCE_POSITION = re.compile(r'^#loc.*\n| loc\((?:"[^"]*"|[^"()]|\([^()]*\))*\)', re.MULTILINE)


class Launch(Protocol):
    """A kernel with all that the compiler needs to know of its arguments."""

    @property
    def kernel(self) -> Any: ...
    @property
    def signature(self) -> Mapping[str, str]: ...
    @property
    def constexprs(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class Compiled:
    """What the compiler said. After an overflow, `ub_bytes` is what the kernel would need."""

    error: str | None = None
    ub_bytes: int = 0
    double_buffered: bool = False
    scalar_causes: Sequence[str] = ()

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def overflowed(self) -> bool:
        return self.error is not None and self.ub_bytes > 0

    def fits(self, chip: Chip) -> bool:
        """Past half the UB, a single buffer means that the compiler has silently given up the second."""
        return self.ok and (self.double_buffered or 2 * self.ub_bytes <= chip.ub_bytes)


class CompileError(Exception):
    """A stage of the compiler rejected the kernel."""


def tool(name: str) -> Path:
    """A program of the ascendnpu-ir package."""
    package = importlib.util.find_spec("ascendnpuir")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'ascendnpuir'", name="ascendnpuir")
    return Path(package.origin).with_name("bin") / name


def triton_ir(launch: Launch, chip: Chip) -> str:
    """The kernel's optimised Triton IR, without source positions. Not safe to call from two threads."""
    from triton._C.libtriton import ir
    from triton.backends.ascend.compiler import make_ttir
    from triton.compiler import ASTSource, CompilationError

    backend, options = _backend(chip)
    context = ir.context()
    context.disable_multithreading()
    ir.load_dialects(context)
    source = ASTSource(launch.kernel, dict(launch.signature), dict(launch.constexprs))
    try:
        module = source.make_ir(options, backend.get_codegen_implementation(), {}, context)
        text = str(make_ttir(module, {"hash": ""}, options))
    except (CompilationError, RuntimeError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise CompileError(f"triton: {getattr(cause, 'error_message', None) or cause}") from error
    return _SOURCE_POSITION.sub("", text)


def run_compiler(ttir: str, chip: Chip, work: Path, *flags: str, simt: bool = False) -> str:
    """Compile in the folder `work`, and return the log. The exit status is 1 even for a good kernel."""
    if simt:
        source = ttir
        mode = ["--enable-triton-ir-compile", "--pure-simt", "--num-warps=4", "--threads-per-warp=32"]
    else:
        source = _linalg(ttir, chip)
        mode = ["--enable-hfusion-compile", "--enable-triton-kernel-compile", "--enable-auto-multi-buffer"]
        mode.append(f"--enable-auto-bind-sub-block={chip.family.arch != 'a5'}")
    (work / "kernel.mlir").write_text(source)
    compiler = tool("bishengir-compile")
    run = subprocess.run(
        [compiler, "kernel.mlir", f"--target={chip.name}", *mode, "--mlir-disable-threading", *flags],
        cwd=work,
        env=os.environ | {"PATH": str(compiler.parent)},  # the same stop, where CANN is installed too
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=TIMEOUT_SECONDS,
    )
    return run.stdout


def compile_ir(ttir: str, chip: Chip, simt: bool = False) -> Compiled:
    """Compile Triton IR and read the compiler's memory plan and final IR."""
    with tempfile.TemporaryDirectory(prefix="opreg-") as folder:
        work = Path(folder)
        final = work / "module.hivm.opt.mlir"
        report = (
            "--enable-print-memory-allocated-size" if chip.family.arch == "a5" else "--enable-memory-display"
        )
        flags = (report, "--save-temps=.", "-o", "kernel.o")
        try:
            # Tuning mode spares the retries that a missing hivmc sets off, but keeps errors to itself.
            log = run_compiler(ttir, chip, work, *flags, "--enable-tuning-mode", simt=simt)
            if not final.exists() and not _errors(log):
                log = run_compiler(ttir, chip, work, *flags, simt=simt)
        except (CompileError, subprocess.TimeoutExpired) as error:
            return Compiled(str(error))
        if final.exists():
            ir = final.read_text()
            return Compiled(None, *_memory_plan(work, log, ir), scalar_loops(ir))
    if bits := re.search(r"ub overflow, requires (\d+) bits", log):
        needed = int(bits[1]) // 8
        return Compiled(f"UB overflow: needs {needed:,} bytes, and {chip.name} has {chip.ub_bytes:,}", needed)
    return Compiled(f"bishengir-compile: {(_errors(log) or [log.strip()])[0][:300]}")


def scalar_loops(ir: str) -> list[str]:
    """The cause of each loop in the final IR that handles a tile one element at a time.

    Such a loop shows as a plain load or store at a varying index. Its cause is a gather or scatter where it
    touches global memory, and otherwise the first operation on what it loads.
    """
    ir = ir[ir.index("hacc.entry") :]  # each function numbers its values anew
    constants = set(re.findall(r"(%\S+) = (?:arith|llvm\.mlir)\.constant", ir))
    casts = re.findall(r"(%\S+) = builtin\.unrealized_conversion_cast (%\S+)", ir)
    constants |= {result for result, source in casts if source in constants}
    causes = []
    for body in re.split(r"scf\.for |^ *\^bb\d+", ir, flags=re.MULTILINE):
        accesses = re.findall(r"memref\.(load|store) [^\[\n]*\[([^\]]+)\].*space<(\w+)>", body)
        if all(constants.issuperset(index.split(", ")) for _, index, _ in accesses):
            continue
        in_memory = [kind for kind, _, space in accesses if space == "gm"]
        work = re.search(r"(%\w+) = memref\.load (?s:.*?)= (?:arith|llvm|math)\.(\w+) .*\1\b.*: (\w+)", body)
        if in_memory:
            causes.append("gather" if in_memory[0] == "load" else "scatter")
        else:
            causes.append(f"{work[3]} {work[2]}" if work else "copy")
    return causes


def _backend(chip: Chip) -> tuple[Any, Any]:
    from triton.backends.ascend.compiler import AscendBackend
    from triton.backends.compiler import GPUTarget

    backend = AscendBackend(GPUTarget("npu", chip.name, 0))
    a5 = chip.family.arch == "a5"
    return backend, backend.parse_options({"compile_on_910_95": a5, "enable_select_analysis": a5})


def _linalg(ttir: str, chip: Chip) -> str:
    from triton.backends.ascend.compiler import ttir_to_linalg

    _, options = _backend(chip)
    try:
        linalg = ttir_to_linalg(ttir, vars(options), options, named_ops=True)
    except subprocess.CalledProcessError as error:
        log = error.stderr.decode(errors="replace")
        raise CompileError(f"triton-adapter: {(_errors(log) or [log.strip()])[0][:300]}") from error
    return re.sub(r', mix_mode = "\w+"', "", linalg)  # as triton-ascend does before it calls the compiler


def _errors(log: str) -> list[str]:
    """The compiler's complaints, the specific ones first."""
    errors = [line for line in re.findall(r"(?:error|LLVM ERROR): (.*)", log) if "hivmc" not in line]
    return sorted(errors, key=lambda line: line.startswith("Failed to run"))


def _memory_plan(work: Path, log: str, ir: str) -> tuple[int, bool]:
    """The UB bytes in use, and whether loads and stores are double buffered.

    The 950's compiler prints a figure. The 910B's writes a plan, in which such a buffer has two addresses.
    """
    if printed := re.findall(r"UB size = (\d+) bits", log):
        return max(map(int, printed)) // 8, "multi_buffer_counter" in ir
    buffers = [
        buffer
        for plan in work.glob("memory_info_*.json")
        for record in json.loads(plan.read_text())["Record"]
        if record["scope"] == "ub" and record["status"] == "success"
        for buffer in record["memory_info_array"]
    ]
    used = max((max(buffer["offset"]) + -(-buffer["extent"] // 8) for buffer in buffers), default=0)
    return used, any(len(buffer["offset"]) > 1 for buffer in buffers)
