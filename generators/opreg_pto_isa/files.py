"""The generated tree: a testcase folder for each op, as PTO-ISA lays them out, and what they share."""

from collections.abc import Sequence
from pathlib import Path

from opreg.emit import Templates
from opreg.op import Op, Variant
from opreg.spec.canonical import canonical_yaml
from opreg.testing import gtest
from opreg_pto_isa.kernels import kernels_for, lanes_for
from opreg_pto_isa.registers import LONGEST_LINE

HERE = Path(__file__).parent
TEMPLATES = Templates(HERE / "templates")

# A folder's name is also a CMake target's, and these are taken by CMake or by libraries that we link.
_TAKEN = {"all", "clean", "help", "install", "package", "test", "testcases"}
_TAKEN |= {"m", "dl", "pthread", "runtime", "platform", "ascendcl", "c_sec", "nnopbase", "tiling_api"}


def folder_name(op: Op) -> str:
    return f"{op.name}_op" if op.name in _TAKEN else op.name


def shared_files() -> dict[str, str]:
    common = [*sorted((HERE / "common").iterdir()), gtest.HEADER]
    files = {f"_common/{path.name}": path.read_text(encoding="utf-8") for path in common}
    return {"CMakeLists.txt": TEMPLATES.verbatim("project.cmake"), **files}


def op_files(op: Op, variants: Sequence[Variant]) -> dict[str, str]:
    folder, names = folder_name(op), {"op": op, "suite": gtest.suite_name(op)}
    spec = canonical_yaml(op.spec).replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return {
        f"{folder}/{folder}_kernel.cpp": _kernel_source(op, variants),
        f"{folder}/main.cpp": TEMPLATES.render("main.cpp.j2", cases=gtest.named_cases(op, variants), **names),
        f"{folder}/gen_data.py": TEMPLATES.render("gen_data.py.j2", spec=spec, **names),
        f"{folder}/CMakeLists.txt": TEMPLATES.render("testcase.cmake.j2", folder=folder, **names),
    }


def _kernel_source(op: Op, variants: Sequence[Variant]) -> str:
    kernels, lanes = kernels_for(op, variants), lanes_for(op, variants)
    instances = [
        (" ".join(variant.dtypes.values()), kernel.name + f"<{', '.join(types)}>" * bool(types))
        for kernel in kernels
        for variant, types in kernel.instances.items()
    ]
    scalars = (leaf.value for variant in variants for leaf in variant.graph.leaves("scalar"))
    return TEMPLATES.render(
        "kernel.cpp.j2",
        op=op,
        lanes=lanes,
        line_lanes=op.signature.reduced and min(lanes, LONGEST_LINE),
        ports=[*op.port_tensors, *(f"index_{axis}" for axis in op.signature.indexed)],
        scalars=list(dict.fromkeys(scalars)),
        kernels=kernels,
        instances=instances,
    )
