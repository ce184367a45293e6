import ast
from pathlib import Path

import opreg


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or ""


def test_the_core_imports_no_generator():
    sources = list(Path(opreg.__file__).parent.rglob("*.py"))
    assert len(sources) > 50
    assert [
        (p.name, name) for p in sources for name in imported_modules(p) if name.startswith("opreg_")
    ] == []


def test_a_backend_s_commands_are_listed_suggested_and_run(opreg_cli):
    assert "tune" in opreg_cli("--help")
    assert "compile" in opreg_cli("compil", 2)
    assert "unknown chip" in opreg_cli("compile relu --soc 911", 2)
