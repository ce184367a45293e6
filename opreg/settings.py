"""A project's choices: the `[tool.opreg]` table of its pyproject.toml."""

import keyword
import os
import re
import textwrap
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opreg.errors import Problem, SpecError, suggest
from opreg.spec.catalogue import PROJECT_SPECS

PYPROJECT = Path("pyproject.toml")
GENERATED = Path("generated")
DEFAULT_NAMESPACE = "opreg"

_KEYS = ("namespace", "out", "license-header", "triton-import")
# PyTorch refuses to define ops in these, or `torch.ops.NAME` already means something else.
_TAKEN_NAMESPACES = ("aten", "prim", "prims", "higher_order", "load_library", "import_module")


@dataclass(frozen=True)
class Settings:
    namespace: str = DEFAULT_NAMESPACE  # as in torch.ops.NAMESPACE.NAME
    out: Mapping[str, Path] = field(default_factory=dict, hash=False)  # by backend's name
    license_header: str = ""  # without comment marks
    triton_import: str | None = None  # a module that has both `triton` and `tl`


def load_settings(backends: Collection[str]) -> Settings:
    """Those of the project in the current folder. Raises `SpecError` with every fault in the table."""
    if not PYPROJECT.exists():
        return Settings()
    text, document = read_toml(PYPROJECT)
    reader = _Reader(text, backends)
    settings = reader.settings(document)
    if reader.problems:
        raise SpecError(reader.problems)
    return settings


def read_toml(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except UnicodeDecodeError:
        raise SpecError([Problem(str(path), "the file is not UTF-8; save it in that encoding")]) from None
    except tomllib.TOMLDecodeError as error:
        raise SpecError([_syntax_problem(path, text, str(error))]) from None


def _syntax_problem(path: Path, text: str, message: str) -> Problem:
    position = re.search(r" \(at line (\d+), column \d+\)", message)
    if position is None:
        return Problem(str(path), f"this is not valid TOML: {message}")
    number = int(position[1])
    line = text.split("\n")[number - 1]
    cause = "the line has a no-break space" if "\xa0" in line else message[: position.start()]
    return Problem(str(path), f"this is not valid TOML: {cause}", number, line)


class _Reader:
    def __init__(self, text: str, backends: Collection[str]) -> None:
        self.lines = text.split("\n")
        self.backends = backends
        self.problems: list[Problem] = []

    def settings(self, document: Mapping[str, Any]) -> Settings:
        self._check_table_name(document)
        table = self._table(self._table(document, "tool"), "opreg")
        for key in table:
            if key in self.backends:
                self._report(key, f"`{key}` belongs under [tool.opreg.out]")
            elif key not in _KEYS:
                self._report(key, f"[tool.opreg] has no key `{key}`{suggest(key, _KEYS)}")
        return Settings(
            namespace=self._namespace(table),
            out=self._out(self._table(table, "out")),
            license_header=self._license_header(table),
            triton_import=self._triton_import(table),
        )

    def _check_table_name(self, document: Mapping[str, Any]) -> None:
        """A table under a slightly wrong name would be ignored, and the output would land elsewhere."""
        names: list[tuple[str, ...]] = [(key,) for key in document]
        for outer, table in document.items():
            if outer.lower() in ("tool", "tools") and isinstance(table, dict):
                names += [(outer, key) for key in table]
        for name in names:
            if name != ("tool", "opreg") and sorted(re.sub("[-_]", "", name[-1].lower())) == sorted("opreg"):
                self._report(name[-1], f"[{'.'.join(name)}] is not read; did you mean [tool.opreg]?")

    def _namespace(self, table: Mapping[str, Any]) -> str:
        name = self._text(table, "namespace")
        if name is None:
            return DEFAULT_NAMESPACE
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or keyword.iskeyword(name):
            self._report("namespace", "`namespace` must be a name that can follow `torch.ops.`, such as acme")
        elif name in _TAKEN_NAMESPACES:
            self._report("namespace", f"torch.ops.{name} is PyTorch's own; choose another namespace")
        return name

    def _triton_import(self, table: Mapping[str, Any]) -> str | None:
        module = self._text(table, "triton-import")
        if module is None:
            return None
        if module == "triton":
            self._report("triton-import", "`triton` has no `tl`; leave the key out to import Triton itself")
        elif not all(part.isidentifier() and not keyword.iskeyword(part) for part in module.split(".")):
            self._report("triton-import", "`triton-import` must be a module's full name: vllm.triton_utils")
        return module

    def _license_header(self, table: Mapping[str, Any]) -> str:
        """A header that was pasted from a source file loses its comment marks: each language gets its own."""
        lines = (self._text(table, "license-header") or "").expandtabs().splitlines()
        if any(re.search(r"[\x00-\x1f]", line) for line in lines):
            self._report("license-header", "`license-header` holds a control character")
        if all(re.match(r"\s*(#|//|$)", line) for line in lines):
            lines = [re.sub(r"^\s*(#|//) ?", "", line) for line in lines]
        return textwrap.dedent("\n".join(line.rstrip() for line in lines)).strip("\n")

    def _out(self, table: Mapping[str, Any]) -> dict[str, Path]:
        places: dict[str, Path] = {}
        for name in table:
            if name in _KEYS:
                self._report(name, f"`{name}` belongs under [tool.opreg], above [tool.opreg.out]")
            elif name not in self.backends:
                self._report(name, f"there is no backend `{name}`{suggest(name, self.backends)}")
            elif (text := self._text(table, name)) is not None:
                place = Path(os.path.normpath(text.strip()))
                if fault := _fault_of_place(text, place, places):
                    self._report(name, f"the folder for `{name}` {fault}")
                places[name] = place
        return places

    def _table(self, parent: Mapping[str, Any], key: str) -> Mapping[str, Any]:
        table = parent.get(key, {})
        if isinstance(table, dict):
            return table
        example = ', as in out = {triton = "acme/kernels"}' if key == "out" else ""
        self._report(key, f"`{key}` must be a table{example}")
        return {}

    def _text(self, table: Mapping[str, Any], key: str) -> str | None:
        value = table.get(key)
        if value is None or isinstance(value, str):
            return value
        self._report(key, f"`{key}` must be text in quotes")
        return None

    def _report(self, key: str, message: str) -> None:
        """tomllib keeps no positions, so this points at the key's first use from opreg's table on."""
        start = next((k for k, line in enumerate(self.lines) if re.search(r"\[.*tool\.opreg", line)), 0)
        use = re.compile(rf"(^|[\s.\[{{,\"']){re.escape(key)}[\"']?\s*[=.\]]")
        for k in [*range(start, len(self.lines)), *range(start)]:
            if use.search(self.lines[k]):
                self.problems.append(Problem(str(PYPROJECT), message, k + 1, self.lines[k]))
                return
        self.problems.append(Problem(str(PYPROJECT), message))


def _fault_of_place(text: str, place: Path, others: Mapping[str, Path]) -> str | None:
    if "\\" in text or not text.isprintable():
        return "has a backslash or a control character; write / between folders"
    if place.is_absolute() or not place.parts or place.parts[0] in ("..", "~"):
        return "must be a relative path to a folder inside the project, such as acme/kernels"
    if place.parts[0] in (GENERATED.name, PROJECT_SPECS.name):
        return f"cannot be in {place.parts[0]}/, which opreg lays out itself"
    if re.fullmatch(r"\w+(\.\w+)+", text) and not place.is_dir():
        return f"looks like a module's name; write {text.replace('.', '/')}"
    for path in (place, *place.parents):
        if path.is_file():
            return f"cannot be made, since {path} is a file"
    for name, other in others.items():
        if other.resolve() == place.resolve():
            return f"is also that of `{name}`, and their files have the same names"
    return None
