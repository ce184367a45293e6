"""One op as a testcase folder that builds in PTO-ISA's own trees, and needs nothing of opreg's."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opreg.errors import Unsupported
from opreg.op import FORMS, Op, Variant
from opreg.runtime.dispatch import View, dense_strides
from opreg.testing import Case, gtest
from opreg.testing.standalone import written_out
from opreg_pto_isa.data import tiler
from opreg_pto_isa.files import HERE, NAMESPACE, TEMPLATES, folder_name, headers_of, kernel_source
from opreg_pto_isa.instructions import constant
from opreg_pto_isa.launcher import Launcher, launchers
from opreg_pto_isa.spelling import scope
from opreg_pto_isa.support._parameters import Value, values
from opreg_pto_isa.tiling import SIMULATED_CORES

_OWN_NAMESPACE = "tiled"
_SUPPORT = "tiling.h"
_INCLUDED_FIRST = ("walk.h", "nan.h", "tiles.h", "transfer.h", "rows.h", "index.h", "launch.h")


def export(op: Op, variants: Sequence[Variant]) -> dict[str, str]:
    if op.forms:
        raise Unsupported(f"PTO-ISA's export does not have {FORMS[min(op.forms)]} yet; `opreg gen` does")
    steps, folder, suite = launchers(op, tuple(variants)), folder_name(op.name), gtest.suite_name(op)
    launcher, tiles = steps[0], tiler(op, steps, SIMULATED_CORES)
    written = written_out(op, variants, tiles, strided=True)
    # The drawn values differ from row to row, which a stride of 0 could not hold.
    cases = {
        _test_name(case): tiles.placed(
            replace(case, storage={name: how for name, how in case.storage.items() if how != "expanded"})
        )
        for case in written.cases
    }
    definitions = written.definitions
    for name, case in cases.items():
        definitions = definitions.replace(f'"{case.name}":', f'"{name}":')
    strides = {name: found for name, case in cases.items() if (found := _odd_strides(case))}

    namespace, launch_header = f"{_OWN_NAMESPACE}::{op.name}_op", f"{folder}_launch.h"
    wanted = {"walk.h", "nan.h", "tiles.h", *headers_of([launcher])}
    support = "\n".join(_copied(header) for header in _INCLUDED_FIRST if header in wanted)
    names = {"op": op, "suite": suite, "folder": folder, "namespace": namespace}
    files = {
        f"{folder}_kernel.cpp": kernel_source(
            "exported_kernel.cpp.j2", [launcher], _OWN_NAMESPACE, [_SUPPORT]
        ),
        launch_header: TEMPLATES.render(
            "exported_launch.h.j2",
            types=_copied("call.h").partition("\n")[2],
            launcher=launcher,
            launch_comment=launcher.comment(),
            **names,
        ),
        _SUPPORT: f'#pragma once\n#include "{launch_header}"\n\n{support}',
        "main.cpp": TEMPLATES.render(
            "exported_main.cpp.j2",
            tests={name: _test(launcher, case) for name, case in cases.items()},
            **names,
        ),
        "gen_data.py": TEMPLATES.render(
            "exported_gen_data.py.j2",
            written=written._replace(definitions=definitions),
            strides=strides,
            **names,
        ),
        "CMakeLists.txt": TEMPLATES.render("exported.cmake.j2", **names),
    }
    return {f"{folder}/{name}": text for name, text in files.items()}


def _copied(header: str) -> str:
    """A shared header, to stand after those that it includes."""
    text = (HERE / "common" / header).read_text(encoding="utf-8")
    return re.sub(r'#pragma once\n|#include "\w+\.h"\n', "", text).replace(NAMESPACE, _OWN_NAMESPACE)


def _test_name(case: Case) -> str:
    return "case_" + re.sub(r"\W", "_", case.name)


def _odd_strides(case: Case) -> dict[str, tuple[int, ...]]:
    views = {name: case.plan.tensors[name] for name in case.op.spec.inputs}
    return {name: view.strides for name, view in views.items() if view.strides != dense_strides(view.shape)}


def _span(view: View) -> int:
    return 1 + sum((extent - 1) * stride for extent, stride in zip(view.shape, view.strides, strict=True))


def _test(launcher: Launcher, case: Case) -> Iterator[str]:
    plan, inputs, names = case.plan, case.op.spec.inputs, scope()
    buffers = {tensor: names.fresh(tensor) for tensor in plan.tensors if tensor not in plan.constants}
    for tensor, name in buffers.items():
        view, role = plan.tensors[tensor], "kInput" if tensor in inputs else "kOutput"
        yield f'Buffer<{launcher.type_of(view.dtype)}> {name}("{tensor}", {_span(view)}, {role});'
    given = values(tuple(launcher.interface.parameters), plan)
    arguments = []
    for (parameter, declaration), value in zip(launcher.interface.parameters.items(), given, strict=True):
        if isinstance(value, str):
            arguments.append(f"{buffers[value]}.data()")
        elif parameter.kind in ("strides", "offset"):
            arguments.append(_literal(value))
        else:
            text = _literal(value)
            is_null = parameter.kind == "tensor" and text == "0"  # which C++ would take for a pointer
            arguments.append(f"/*{declaration.split()[-1]}=*/{'int64_t{0}' if is_null else text}")
    if launcher.temporaries:
        yield f'Buffer<char> workspace("workspace", {launcher.temporaries} * kTemporaryBytes, kOutput);'
        arguments.append("workspace.data()")
    yield f'Await({launcher.instance(case.variant)}({", ".join(arguments)}, stream), "{case.program}");'
    yield "if (IsSkipped() || HasFailure()) return;"
    for tensor, name in buffers.items():
        yield f"{name}.ExpectUnchanged();" if tensor in inputs else f"{name}.ExpectWithinBounds();"


def _literal(value: Value) -> str:
    if isinstance(value, tuple):
        return str(value[0]) if len(value) == 1 else f"{{{', '.join(map(str, value))}}}"
    if isinstance(value, float):
        finite = constant(value).text
        return finite if math.isfinite(value) else finite.replace("kInf", "INFINITY").replace("kNan", "NAN")
    return str(value).lower().replace(str(-(2**63)), "INT64_MIN")  # which has no literal
