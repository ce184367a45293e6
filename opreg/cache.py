"""opreg's cache: folders that are built once, and appear whole or not at all."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    return Path(os.environ.get("OPREG_CACHE") or platformdirs.user_cache_dir("opreg")).absolute()


def digest(*parts: str | bytes) -> str:
    hashes = (hashlib.sha256(part.encode() if isinstance(part, str) else part).digest() for part in parts)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:16]


def cached_folder(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """The folder for `key`. If it is missing, one process fills it through `build` while others wait.

    `build` works in a staging folder that is renamed afterwards, so it must not record that path.
    """
    from filelock import FileLock  # slow to import, and rarely needed

    folder = cache_root() / kind / key
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                staging = Path(f"{folder}.partial")
                shutil.rmtree(staging, ignore_errors=True)
                staging.mkdir()
                build(staging)
                staging.rename(folder)
    return folder
