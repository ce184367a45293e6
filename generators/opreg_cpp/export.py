"""One header that needs only the standard library: a kernel, and the declarations of support that it uses."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from opreg.dtypes import HALVES
from opreg.errors import Unsupported
from opreg.op import Op, Variant
from opreg.testing.gtest import suite_name
from opreg_cpp.export_cases import cases_of, statements
from opreg_cpp.kernel import TEMPLATES, kernels_of

_SUPPORT = Path(__file__).with_name("support") / "opreg"
_HEADERS = ("arithmetic.h", "half.h", "loops.h", "kernel.h")  # each after those that it includes
_WITHOUT_HALVES = {
    "In": "\ntemplate <typename T>\nusing In = Port<const T*>;",
    "Wide": "\ntemplate <typename T>\nusing Wide = T;",
}


class _Declaration(NamedTuple):
    namespace: str  # empty for the outermost
    name: str
    text: str  # with the blank lines and comments above it


def export(op: Op, variants: Sequence[Variant], generated_header: str) -> dict[str, str]:
    """Each op gets a namespace of its own, so that a program can include several exported headers."""
    kernels, namespace = kernels_of(op, variants), f"{op.name}_op"
    definition = _inside("opreg::ops", generated_header).strip()
    headers = [(_SUPPORT / name).read_text(encoding="utf-8") for name in _HEADERS]
    support = [each for header in headers for each in _declarations(_inside("opreg", header))]
    if taken := {kernel.name for kernel in kernels.values()} & {each.namespace for each in support}:
        raise Unsupported(f"the exported header needs the name `{min(taken)}` for itself; rename the op")
    if not any(dtype in HALVES for variant in variants for dtype in variant.tensors.values()):
        support = [each._replace(text=_WITHOUT_HALVES.get(each.name, each.text)) for each in support]

    instances = [
        k.instance(variant).removeprefix("ops::") for k in kernels.values() for variant in k.variants
    ]
    tests = {
        case.name.replace("-", "_"): statements(case, kernels, namespace) for case in cases_of(op, variants)
    }
    header = TEMPLATES.render(
        "export.h.j2",
        op=op,
        namespace=namespace,
        instances=instances,
        includes=sorted(set(re.findall(r"#include <\w+>", "\n".join(headers)))),
        support=_joined(_used_by(" ".join([definition, *instances]), support)),
        definition=definition,
    )
    test = TEMPLATES.render(
        "export_test.cpp.j2", op=op, namespace=namespace, suite=suite_name(op), tests=tests
    )
    return {f"{op.name}.h": header, f"{op.name}_test.cpp": test}


def _inside(namespace: str, header: str) -> str:
    return header.partition(f"namespace {namespace} {{\n")[2].rpartition(f"}}  // namespace {namespace}")[0]


def _code(text: str) -> str:
    return re.sub(r"//.*", "", text)


def _declarations(body: str) -> Iterator[_Declaration]:
    """An inner namespace's opening line, with its comment, comes as a declaration without a name."""
    namespace, lines = "", []
    for line in body.splitlines():
        lines.append(line)
        text = "\n".join(lines)
        code = re.sub(r"^template <.*>$", "", _code(text), flags=re.MULTILINE).strip()
        if line.startswith("namespace "):
            namespace, lines = line.split()[1], []
            yield _Declaration(namespace, "", text)
        elif line.startswith("}  // namespace"):
            namespace, lines = "", []
        elif code.endswith((";", "}")) and code.count("{") == code.count("}"):
            name = re.findall(r"(?:(?<=^struct )|(?<=^class ))\w+|\w+(?=\(| =)", code)[0]
            yield _Declaration(namespace, name, text)
            lines = []


def _used_by(definition: str, support: Sequence[_Declaration]) -> list[_Declaration]:
    """Directly or not, in their first order."""
    used = set()
    pending = [_Declaration("", "", definition)]
    while pending:
        user = pending.pop()
        wanted = set()
        for first, second in re.findall(r"(\w+)(?:::(\w+))?", _code(user.text)):
            wanted |= {("", first), (user.namespace, first), (first, second), (first, "")}
        found = [each for each in support if (each.namespace, each.name) in wanted and each not in used]
        used.update(found)
        pending += found
    return [each for each in support if each in used]


def _joined(declarations: Sequence[_Declaration]) -> str:
    lines = []
    for each, following in zip(declarations, [*declarations[1:], None], strict=True):
        lines.append(each.text)
        if each.namespace and (following is None or following.namespace != each.namespace):
            lines.append(f"\n}}  // namespace {each.namespace}")
    return "\n".join(lines).strip()
