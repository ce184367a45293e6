"""Remember what the compiler said of each kernel."""

import dataclasses
import json
import os
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path

from opreg.board import Chip
from opreg.cache import cache_root, digest
from opreg_triton.ascend import compiler
from opreg_triton.ascend.compiler import Compiled, CompileError, Launch


def compiled(launch: Launch, chip: Chip, simt: bool = False) -> Compiled:
    """Looked up by the kernel's source, which is quick, and then by its IR, which outlives a rewording."""
    target = (_toolchain(), chip.name, str(simt))

    def from_source() -> Compiled:
        try:
            ir = compiler.triton_ir(launch, chip)
        except CompileError as error:
            return Compiled(str(error))
        return _remembered(digest(*target, ir), lambda: compiler.compile_ir(ir, chip, simt))

    source = launch.kernel.cache_key  # covers the helpers that it calls, but not the globals that they read
    values = [(name, value) for (name, _), (value, _) in launch.kernel.used_global_vals.items()]
    values += [*launch.signature.items(), *launch.constexprs.items()]
    arguments = (f"{name}={getattr(value, 'cache_key', value)!r}" for name, value in values)
    return _remembered(digest(*target, source, *arguments), from_source)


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
def _toolchain() -> str:
    versions = map(metadata.version, ("triton-ascend", "ascendnpu-ir"))
    return digest(*versions, Path(compiler.__file__).read_bytes())
