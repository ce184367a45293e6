"""Remember what each compiler said of each kernel."""

import dataclasses
import json
import os
from collections.abc import Callable
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

from opreg.cache import cache_root, digest
from opreg_triton.ascend import logs
from opreg_triton.ascend.compiler import CompileError, Launch, Target, compile_, compiler_input, triton_ir
from opreg_triton.ascend.compilers import Compiler
from opreg_triton.ascend.logs import Compiled

_CROWDED, _ASKINGS = 2 / 3, 6
_TRIES = 20  # as many plans as the later compilers try by themselves


class Question:
    """A kernel for a target. Triton's own stages run once at most, however many compilers are asked."""

    def __init__(self, launch: Launch, target: Target) -> None:
        self.launch, self.target = launch, target

    def worst_answer(self, compiler: Compiler) -> Compiled:
        """A crowded buffer that fits may do so by luck."""
        answer = self.put_to(compiler)
        if answer.ub_bytes < _CROWDED * self.target.chip.ub_bytes:
            return answer
        for repeat in range(1, _ASKINGS):
            if not answer.fits(self.target.chip):
                break
            answer = self.put_to(compiler, repeat)
        return answer

    def best_answer(self, compiler: Compiler) -> tuple[Compiled, bool]:
        """The first that is no overflow, if there is one, and whether an overflow came before it."""
        for repeat in range(_TRIES if compiler.may_plan_by_chance else 1):
            answer = self.put_to(compiler, repeat)
            if not answer.overflowed:
                return answer, repeat > 0
        return answer, False

    def put_to(self, compiler: Compiler, repeat: int = 0) -> Compiled:
        """Looked up by the source, which is quick, and then by the IR, which outlives a rewording."""
        setting = f"{_setting(self.target, compiler)}{repeat or ''}"

        def by_ir() -> Compiled:
            key = digest(setting, self._ir)
            return _remembered(key, lambda: compile_(self._input, self.target, compiler))

        try:
            return _remembered(digest(setting, self._source), by_ir)
        except CompileError as error:
            return Compiled(str(error))

    @cached_property
    def _source(self) -> str:
        kernel = self.launch.kernel
        text = kernel.cache_key  # covers the helpers that it calls, but not the globals that they read
        values = [(name, value) for (name, _), (value, _) in kernel.used_global_vals.items()]
        values += [*self.launch.signature.items(), *self.launch.constexprs.items()]
        return digest(text, *(f"{name}={getattr(value, 'cache_key', value)!r}" for name, value in values))

    @cached_property
    def _ir(self) -> str:
        """Without the kernel's name, so that equal kernels of two ops compile once."""
        return triton_ir(self.launch, self.target).replace(f"@{self.launch.kernel.__name__}(", "@kernel(")

    @cached_property
    def _input(self) -> str:
        return compiler_input(self._ir, self.target)


def _remembered(key: str, ask: Callable[[], Compiled]) -> Compiled:
    path = cache_root() / "ascend" / key[:2] / f"{key}.json"
    if path.exists():
        return Compiled(**json.loads(path.read_text()))
    answer = ask()
    if answer.ok or answer.overflowed:  # any other failure may be the machine's
        path.parent.mkdir(parents=True, exist_ok=True)
        staged = path.with_suffix(f".{os.getpid()}")
        staged.write_text(json.dumps(dataclasses.asdict(answer)))
        staged.replace(path)
    return answer


@cache
def _setting(target: Target, compiler: Compiler) -> str:
    """All that an answer depends on, but the kernel."""
    asking = [Path(logs.__file__).with_name(name).read_bytes() for name in ("compiler.py", "logs.py")]
    tools = (metadata.version("triton-ascend"), compiler.version, str(compiler.is_release))
    return digest(*asking, *tools, target.chip.name, target.options.hash())
