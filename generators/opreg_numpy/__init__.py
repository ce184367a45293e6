"""The `numpy` backend: a golden function for each op, and its test against the oracle and the intervals."""

import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from opreg.backend import Backend, Report
from opreg.cache import digest
from opreg.dtypes import Array
from opreg.op import Op, Variant
from opreg_numpy import source


class NumpyBackend(Backend):
    name = "numpy"
    folder = "numpy_ops"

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
        package, name = f"{folder.name}_{digest(str(folder))}", source.function_name(op)
        spec = spec_from_file_location(package, folder / "__init__.py")
        assert spec
        sys.modules.setdefault(package, module_from_spec(spec))
        getattr(import_module(f"{package}.{name}"), name)(**inputs, **attrs, out=tuple(outputs.values()))

    def test(self, folder: Path, ops: Sequence[Op]) -> Report:
        from opreg.testing.pytest_run import run_pytest

        return run_pytest([folder / "tests" / f"test_{op.name}.py" for op in ops])


backend = NumpyBackend()
