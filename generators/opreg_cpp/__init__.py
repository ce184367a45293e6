"""The `cpp` backend: portable host C++ kernels on collapsed extents and strides, with their gtests."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from opreg.backend import Backend, ExportTarget, Report
from opreg.dtypes import Array
from opreg.emit import Styled
from opreg.op import FORMS, Op, Variant
from opreg.testing import gtest
from opreg.testing.sharing import is_thin
from opreg_cpp import running, testing
from opreg_cpp.kernel import NESTED, TEMPLATES, kernels_of

SUPPORT = Path(__file__).with_name("support")


class CppBackend(Backend):
    name = "cpp"
    folder = "cpp"
    forms = exported_forms = frozenset(FORMS)

    def refusal(self, op: Op, variant: Variant) -> str | None:
        if any(sum(group.nested for group in step.groups) > len(NESTED) for step in op.steps):
            return f"a C++ kernel nests at most {len(NESTED)} axes in a loop; take the `max` off the others"
        return None

    def shared_files(self) -> Mapping[str, str]:
        paths = {path.relative_to(SUPPORT).as_posix(): path for path in sorted(SUPPORT.rglob("*.*"))}
        paths[f"tests/support/{gtest.HEADER.name}"] = gtest.HEADER
        return {name: Styled(path.read_text(encoding="utf-8")) for name, path in paths.items()}

    def op_files(self, op: Op, variants: Sequence[Variant]) -> Mapping[str, str]:
        kernels = list(kernels_of(op, variants).values())
        tests = {"suite": gtest.suite_name(op), "cases": gtest.named_cases(op, variants)}
        return {
            f"ops/{op.name}.h": TEMPLATES.render(
                "op.h.j2", op=op, kernels=[(each, each.definition()) for each in kernels]
            ),
            f"tests/{op.name}_test.cpp": TEMPLATES.render("test.cpp.j2", op=op, kernels=kernels, **tests),
        }

    def run(
        self,
        op: Op,
        folder: Path,
        inputs: Mapping[str, Array | None],
        attrs: Mapping[str, Any],
        outputs: Mapping[str, Array],
    ) -> None:
        running.run(op, folder, inputs, attrs, outputs)

    def export(self, op: Op, variants: Sequence[Variant], target: ExportTarget) -> Mapping[str, str]:
        from opreg_cpp.export import export

        return export(op, variants, self.op_files(op, variants)[f"ops/{op.name}.h"])

    def test(self, folder: Path, ops: Sequence[Op]) -> Report:
        programs = {op: "together" if is_thin() else f"{op.name}_test" for op in ops}
        options = {"TOGETHER": ";".join(sorted(op.name for op in ops))} if is_thin() else {}
        noun = "op" if len(ops) == 1 else "ops"
        print(f"cpp: building and running the gtests of {len(ops)} {noun}", flush=True)
        with gtest.configured(folder, options) as build, ThreadPoolExecutor() as pool:
            compiled = pool.submit(build.compile, sorted(set(programs.values())))
            for op, program in programs.items():
                arguments = partial(testing.arguments, kernels_of(op, op.variants))
                cases = gtest.gtest_cases(op, op.variants, arguments=arguments)
                gtest.write_suite(build.folder, gtest.suite_name(op), cases, program)
            compiled.result()
            return gtest.report(build.test([f"{op.name}_test" for op in ops]), "on the CPU")


backend = CppBackend()
