"""Fresh output for commands that run code without touching the project's folders."""

from collections.abc import Iterable
from pathlib import Path

from opreg.backend import Backend
from opreg.cache import cached_folder, digest
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.op import Op


def cached_output(ops: Iterable[Op], backend: Backend) -> Path:
    """The backend's folder, within a folder of the cache that is named after its content."""
    files = render(ops, [backend]).files
    key = digest(*(part for file in files for part in (file.path, file.text)))
    return cached_folder("generated", key, lambda folder: write_files(folder, files)) / backend.folder
