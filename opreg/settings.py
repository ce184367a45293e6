"""A project's choices: the `[tool.opreg]` table of its pyproject.toml."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

DEFAULT_NAMESPACE = "opreg"


@dataclass(frozen=True)
class Settings:
    namespace: str = DEFAULT_NAMESPACE  # as in torch.ops.NAMESPACE.NAME
    out: Mapping[str, Path] = field(default_factory=dict, hash=False)  # by backend's name
    license_header: str = ""  # without comment marks
    triton_import: str | None = None  # a module that has both `triton` and `tl`
