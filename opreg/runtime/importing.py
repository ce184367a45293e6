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
    if package not in sys.modules:
        spec = spec_from_file_location(package, folder / "__init__.py")
        assert spec and spec.loader
        sys.modules[package] = module_from_spec(spec)
        if (folder / "__init__.py").exists():  # it says where the project has placed the modules
            spec.loader.exec_module(sys.modules[package])
    return import_module(f"{package}.{module}")
