"""The PyPTO backend: programs with dynamic shapes in the `frontend.jit` style, and their pytest files."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from opreg.backend import Backend, Report
from opreg.dtypes import Array
from opreg.errors import Unsupported
from opreg.op import Op, Variant
from opreg_pypto import source
from opreg_pypto.lowering import lowered


class PyptoBackend(Backend):
    name = "pypto"
    folder = "pypto_ops"

    def refusal(self, op: Op, variant: Variant) -> str | None:
        try:
            lowered(op, variant)
        except Unsupported as error:
            return str(error)
        return None

    def shared_files(self) -> Mapping[str, str]:
        return source.shared_files()

    def op_files(self, op: Op, variants: Sequence[Variant]) -> Mapping[str, str]:
        return {
            f"{op.name}.py": source.program_source(op, variants),
            f"tests/test_{op.name}.py": source.test_source(op),
        }

    def run(
        self,
        op: Op,
        folder: Path,
        inputs: Mapping[str, Array | None],
        attrs: Mapping[str, Any],
        outputs: Mapping[str, Array],
    ) -> None:
        from opreg_pypto.running import run  # these import torch and pypto, which `gen` does without

        run(folder, op.name, source.function_name(op), inputs, attrs, outputs)

    def test(self, folder: Path, ops: Sequence[Op]) -> Report:
        from opreg.testing.pytest_run import run_pytest

        return run_pytest([folder / "tests" / f"test_{op.name}.py" for op in ops if self.variants(op)])

    def explain(self, op: Op, variant: Variant, soc: str) -> Sequence[str]:
        from opreg_pypto.explain import explain

        return explain(op, variant, soc)

    @contextmanager
    def cpu_route(self) -> Iterator[str | None]:
        if "pypto" not in sys.modules:
            yield None
            return
        from opreg_pypto.cpu import verifier

        with verifier():
            yield "PyPTO's verifier"


backend = PyptoBackend()
