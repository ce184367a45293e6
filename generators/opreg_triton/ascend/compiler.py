"""Pass a Triton kernel through Ascend's own compiler, as triton-ascend would, but with no board.

triton-ascend turns Python into Triton IR and then into linalg. `bishengir-compile` legalises, vectorises and
plans memory, and hands over to `hivmc`. Only CANN has that, so without CANN there is no binary.
"""

import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from opreg.board import Chip
from opreg_triton.ascend import logs
from opreg_triton.ascend.compilers import Compiler
from opreg_triton.ascend.logs import Compiled
from opreg_triton.support._ascend import ADAPTER_TRIES, is_adapter_crash, launch_options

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


class CompileError(Exception):
    """A stage of the compiler rejected the kernel."""


@dataclass(frozen=True)
class Target:
    """A chip, and the options that the generated launcher gives Triton there."""

    chip: Chip
    simt: bool = False
    double_buffered: bool = True

    @property
    def backend(self) -> Any:
        from triton.backends.ascend.compiler import AscendBackend
        from triton.backends.compiler import GPUTarget

        return AscendBackend(GPUTarget("npu", self.chip.name, 0))

    @property
    def options(self) -> Any:
        return self.backend.parse_options(
            launch_options(self.chip.family.arch, self.double_buffered, self.simt)
        )


def triton_ir(launch: Launch, target: Target) -> str:
    """The kernel's optimised Triton IR, without source positions. Not safe to call from two threads."""
    from triton._C.libtriton import ir
    from triton.backends.ascend.compiler import make_ttir
    from triton.compiler import ASTSource, CompilationError

    context = ir.context()
    context.disable_multithreading()
    ir.load_dialects(context)
    source = ASTSource(launch.kernel, dict(launch.signature), dict(launch.constexprs))
    try:
        module = source.make_ir(target.options, target.backend.get_codegen_implementation(), {}, context)
        text = str(make_ttir(module, {"hash": ""}, target.options))
    except (CompilationError, RuntimeError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise CompileError(f"triton: {getattr(cause, 'error_message', None) or cause}") from error
    return _SOURCE_POSITION.sub("", text)


def compiler_input(ttir: str, target: Target) -> str:
    """What triton-ascend gives the compiler: linalg, or in SIMT mode the Triton IR itself."""
    from triton.backends.ascend.compiler import ttir_to_linalg

    options = target.options
    if options.force_simt_only:
        return ttir
    for attempt in range(1, ADAPTER_TRIES + 1):
        try:
            linalg = ttir_to_linalg(ttir, vars(options), options, named_ops=True)
            break
        except subprocess.CalledProcessError as error:
            log = error.stderr.decode(errors="replace")
            if attempt == ADAPTER_TRIES or not is_adapter_crash(log):
                complaint = (logs.errors(log) or [log.strip()])[0][:300]
                raise CompileError(f"triton-adapter: {complaint}") from error
    # The 950 takes triton-ascend 3.2.1 or later, which keeps this. Without it, operands lose their padding.
    if target.chip.family.arch == "a5":
        return str(linalg)
    return re.sub(r', mix_mode = "\w+"', "", linalg)


def jit_flags(target: Target, compiler: Compiler) -> list[str]:
    """The flags that triton-ascend passes. Its own code for the 910B needs a board, to ask for the chip."""
    options, flags = target.options, [f"--target={target.chip.name}"]
    if options.force_simt_only:
        warps = [f"--num-warps={options.num_warps}", f"--threads-per-warp={options.warp_size}"]
        return [*flags, "--enable-triton-ir-compile", "--pure-simt", *warps]
    flags.append(f"--enable-auto-multi-buffer={options.multibuffer}")
    flags.append(f"--enable-auto-bind-sub-block={options.enable_auto_bind_sub_block}")
    flags.append("--enable-hfusion-compile=true")
    if not options.compile_on_910_95:
        flags.append("--reg-based=true" if compiler.knows("reg-based") else "--enable-hivm-compile=true")
    return [*flags, "--enable-triton-kernel-compile=true"]


def run_compiler(source: str, target: Target, compiler: Compiler, *flags: str) -> tuple[str, bool]:
    """The log, and whether there was a binary. Without `hivmc` the exit status says nothing."""
    command = [str(compiler.path), "kernel.mlir", *jit_flags(target, compiler), "-o", "kernel"]
    with tempfile.TemporaryDirectory(prefix="opreg-") as folder:
        Path(folder, "kernel.mlir").write_text(source)
        try:
            run = subprocess.run(
                [*command, "--mlir-disable-threading", *flags],
                cwd=folder,
                env=compiler.environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise CompileError(f"bishengir-compile took more than {TIMEOUT_SECONDS} s") from error
        return run.stdout, any(Path(folder).glob("kernel*.o"))


def compile_(source: str, target: Target, compiler: Compiler) -> Compiled:
    if overflow := logs.operand_overflow(source):
        return overflow
    fault = logs.selection_by_scalar(source) or logs.rounding_of_scalar(source)
    if fault and target.chip.family.arch == "a2a3":
        return fault
    answer = _answer(source, target, compiler)
    if answer.ok or answer.overflowed or target.chip.family.arch != "a5" or target.simt:
        return answer
    if not str(answer.error).startswith("bishengir-compile"):
        return answer  # a launch would not see that it is miscompiled, and so would not try again
    second = _answer(source, target, compiler, "--enable-auto-vectorize-v2=False")
    return replace(second, took_older_vectoriser=True) if second.ok or second.overflowed else answer


def _answer(source: str, target: Target, compiler: Compiler, *options: str) -> Compiled:
    # Synchronisation follows the memory plan, and is all that the oldest compiler will print.
    flags = [*options, "--bishengir-print-ir-after=hivm-inject-sync"]
    if compiler.knows("graph-sync-solver"):
        flags.append("--bishengir-print-ir-after=hivm-graph-sync-solver")
    if target.chip.family.arch == "a5":
        flags.append("--enable-print-memory-allocated-size")
    # Tuning mode spares four retries that end as the first try did, but may keep errors to itself.
    log, has_binary = run_compiler(source, target, compiler, *flags, "--enable-tuning-mode")
    if not (has_binary or logs.reached_hand_off(log) or logs.errors(log)):
        log, has_binary = run_compiler(source, target, compiler, *flags)
    answer = logs.read(log, target.chip, has_binary)
    if not answer.ok:
        return answer
    if target.chip.family.arch == "a5" and (fault := logs.uncleared_tail(log)):
        return fault
    return logs.lost_product(source, log) or answer
