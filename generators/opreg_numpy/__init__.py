"""The `numpy` backend: a golden function for each op, and its test against the oracle and the intervals."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from opreg.backend import Backend, ExportTarget, Report
from opreg.dtypes import Array
from opreg.op import FORMS, Op, Variant
from opreg.runtime.importing import import_generated
from opreg_numpy import source


class NumpyBackend(Backend):
    name = "numpy"
    folder = "numpy_ops"
    forms = exported_forms = frozenset(FORMS)

    def shared_files(self) -> Mapping[str, str]:
        return source.shared_files()

    def op_files(self, op: Op, variants: Sequence[Variant]) -> Mapping[str, str]:
        return source.op_files(op, variants)

    def run(
        self,
        op: Op,
        folder: Path,
        inputs: Mapping[str, Array | None],
        attrs: Mapping[str, Any],
        outputs: Mapping[str, Array],
    ) -> None:
        name = source.function_name(op)
        getattr(import_generated(folder, name), name)(**inputs, **attrs, out=tuple(outputs.values()))

    def export(self, op: Op, variants: Sequence[Variant], target: ExportTarget) -> Mapping[str, str]:
        from opreg_numpy.export import export

        return export(op, variants)

    def test(self, folder: Path, ops: Sequence[Op]) -> Report:
        from opreg.testing.pytest_run import run_pytest

        return run_pytest([folder / "tests" / f"test_{op.name}.py" for op in ops], on_host=True)


backend = NumpyBackend()
