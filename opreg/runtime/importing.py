"""Import generated Python from any folder."""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from opreg.cache import digest


def import_generated(folder: Path, module: str) -> ModuleType:
    """Each folder becomes a package of its own, so several outputs can be loaded at once."""
    package = f"{folder.name}_{digest(str(folder.absolute()))}"
    spec = spec_from_file_location(package, folder / "__init__.py")
    assert spec
    sys.modules.setdefault(package, module_from_spec(spec))
    return import_module(f"{package}.{module}")
