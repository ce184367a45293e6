"""A generator's Jinja templates, and the filters that keep users' text as text."""

from pathlib import Path
from typing import Any

import jinja2

from opreg.emit.spelling import python_literal


def _docstring(text: str) -> str:
    return " ".join(text.split()).replace("\\", "\\\\").replace('"', '\\"')


def _comment(text: str) -> str:
    """For the rest of a `#` or `//` line. In C++ a final backslash would swallow the next line."""
    return " ".join(text.split()).rstrip("\\/? ")


class Templates:
    """Filters: `docstring` (inside triple quotes), `comment`, and `literal` (a Python value)."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(folder),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
            optimized=False,  # folding constants takes longer than rendering
        )
        self.environment.filters |= {"docstring": _docstring, "comment": _comment, "literal": python_literal}

    def render(self, template: str, /, **values: Any) -> str:
        return self.environment.get_template(template).render(values)

    def verbatim(self, name: str) -> str:
        return (self.folder / name).read_text(encoding="utf-8")
