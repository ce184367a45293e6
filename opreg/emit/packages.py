"""The part of a generated Python package that is copied, not generated."""

import re
from pathlib import Path

from opreg.runtime import dispatch

# Support modules are linted and typed against opreg's dispatcher, and run with their package's own copy.
_DISPATCHER = re.compile(r"from opreg\.runtime import dispatch\n(\n(?=from \.))?")


def python_package(docstring: str, support: Path) -> dict[str, str]:
    """Text by path: the dispatcher, each `_module.py` in `support`, and an empty package for tests."""
    modules = {path.name: path.read_text(encoding="utf-8") for path in sorted(support.glob("_[a-z]*.py"))}
    dispatcher = sorted(Path(dispatch.__file__).parent.glob("*.py"))
    return {
        "__init__.py": f'"""{docstring}"""\n',
        "tests/__init__.py": "",
        **{f"_dispatch/{path.name}": path.read_text(encoding="utf-8") for path in dispatcher},
        **{name: _DISPATCHER.sub("from . import _dispatch as dispatch\n", t) for name, t in modules.items()},
    }
