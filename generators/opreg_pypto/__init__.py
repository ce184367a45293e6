"""The PyPTO backend: programs with dynamic shapes in the `frontend.jit` style, and their pytest files."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from opreg.backend import CUDA, Backend, ExportTarget, Report
from opreg.board import Chip, Finding, find_board
from opreg.costs import Tiled
from opreg.dtypes import Array
from opreg.errors import Unsupported
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan
from opreg.runtime.importing import import_generated
from opreg_pypto import source
from opreg_pypto.kernels import programs_of
from opreg_pypto.lowering import lowered


class PyptoBackend(Backend):
    name = "pypto"
    folder = "pypto_ops"
    forms = frozenset(["steps", "words", "gather", "scatter", "scan", "topk", "updates", "dot", "nested"])
    exported_forms = forms

    def refusal(self, op: Op, variant: Variant) -> str | None:
        try:
            for step in op.steps_of(variant):
                lowered(op, variant, step.number)
            if "nested" in op.forms:
                programs_of(op, (variant,))
        except Unsupported as error:
            return str(error)
        return None

    def shared_files(self) -> Mapping[str, str]:
        return source.shared_files(self.settings.namespace)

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

        run(self.torch_function(folder, op.name), inputs, attrs, outputs)

    def test(self, folder: Path, ops: Sequence[Op]) -> Report:
        from opreg.testing.pytest_run import run_pytest
        from opreg_pypto.headers import provide_headers

        if find_board():  # a missing board, or unfit headers, would otherwise fail each case in turn
            provide_headers()
        return run_pytest([folder / "tests" / f"test_{op.name}.py" for op in ops if self.variants(op)])

    def export(self, op: Op, variants: Sequence[Variant], target: ExportTarget) -> Mapping[str, str]:
        from opreg_pypto.export import export

        if target == CUDA:
            raise Unsupported("PyPTO runs on Ascend only")
        return export(op, variants)

    def torch_function(self, folder: Path, op_name: str) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(
            import_generated(folder, op_name), source.function_name(op_name)
        )
        return function

    def findings(self) -> Sequence[Finding]:
        from opreg_pypto.headers import findings

        return findings()

    def explain(self, op: Op, variant: Variant, soc: str) -> Sequence[str]:
        from opreg_pypto.explain import explain

        return explain(op, variant, soc)

    def tiled(self, op: Op, plan: Plan, chip: Chip) -> Sequence[Tiled]:
        from opreg_pypto.costs import tiled

        return tiled(op, plan, chip)

    @contextmanager
    def cpu_route(self) -> Iterator[str | None]:
        if "pypto" not in sys.modules:
            yield None
            return
        from opreg_pypto.cpu import verifier

        with verifier():
            yield "PyPTO's verifier"


backend = PyptoBackend()
