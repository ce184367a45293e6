"""The `pto-isa` backend: C++ kernels in PTO-ISA's tile instructions, with their gtests."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from opreg.backend import CUDA, Backend, ExportTarget, Report
from opreg.board import Chip, Finding
from opreg.costs import Tiled
from opreg.dtypes import Array
from opreg.errors import Unsupported
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan
from opreg.runtime.importing import import_generated
from opreg_pto_isa import files, kernels


class PtoIsaBackend(Backend):
    name = kernels.BACKEND
    folder = "pto_isa"
    forms = exported_forms = frozenset(
        ["steps", "words", "gather", "scatter", "updates", "scan", "topk", "dot"]
    )

    def refusal(self, op: Op, variant: Variant) -> str | None:
        return kernels.refusal(op, variant)

    def shared_files(self) -> Mapping[str, str]:
        return files.shared_files(self.settings.namespace)

    def op_files(self, op: Op, variants: Sequence[Variant]) -> Mapping[str, str]:
        return files.op_files(op, variants)

    def run(
        self,
        op: Op,
        folder: Path,
        inputs: Mapping[str, Array | None],
        attrs: Mapping[str, Any],
        outputs: Mapping[str, Array],
    ) -> None:
        from opreg_pto_isa.running import run

        run(op, folder, inputs, attrs, outputs)

    def test(self, folder: Path, ops: Sequence[Op]) -> Report:
        from opreg_pto_isa.testing import test

        return test(folder, ops)

    def explain(self, op: Op, variant: Variant, soc: str) -> Sequence[str]:
        from opreg_pto_isa.explain import explain

        return explain(op, variant, soc)

    def tiled(self, op: Op, plan: Plan, chip: Chip) -> Sequence[Tiled]:
        from opreg_pto_isa.costs import tiled

        return tiled(op, plan, chip)

    def export(self, op: Op, variants: Sequence[Variant], target: ExportTarget) -> Mapping[str, str]:
        from opreg_pto_isa.export import export

        if target == CUDA:
            raise Unsupported("PTO-ISA is for Ascend chips; export with `--backend triton` for CUDA")
        return export(op, variants)

    def findings(self) -> Sequence[Finding]:
        from opreg_pto_isa.findings import findings

        return findings()

    def torch_function(self, folder: Path, op_name: str) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(import_generated(folder, files.folder_name(op_name)), op_name)
        return function


backend = PtoIsaBackend()
