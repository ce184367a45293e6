"""Make a Ninja build follow its sources' content. Ninja goes by date, and misses an older file put back."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from opreg.cache import digest

_RECORD = "sources.json"  # the digest of each source, as the objects that exist were compiled from it


def sources_by_object(folder: Path, listing: str) -> dict[Path, list[str]]:
    """From the output of `ninja -t deps`: a line `OBJECT: #deps ...`, and then its sources, indented."""
    objects: dict[Path, list[str]] = {}
    sources: list[str] = []
    for line in listing.splitlines():
        if line.startswith(" "):
            sources.append(os.path.join(folder, line.strip()))
        elif ": #deps" in line:
            sources = objects.setdefault(folder / line.rpartition(": #deps")[0], [])
    return objects


def remove_stale_objects(folder: Path, objects: Mapping[Path, list[str]]) -> None:
    record = folder / _RECORD
    recorded = json.loads(record.read_text()) if record.exists() else {}
    current = _digests(objects)
    for built, sources in objects.items():
        if any(recorded.get(source) != current[source] for source in sources):
            built.unlink(missing_ok=True)
    _save(record, current)


def record_new_sources(folder: Path, objects: Mapping[Path, list[str]]) -> None:
    """After a build. A source that was known before it keeps that digest, in case it changed meanwhile."""
    record = folder / _RECORD
    _save(record, _digests(objects) | json.loads(record.read_text()))


def _digests(objects: Mapping[Path, list[str]]) -> dict[str, str]:
    distinct = {source for sources in objects.values() for source in sources}
    return {
        source: digest(Path(source).read_bytes()) if os.path.isfile(source) else "" for source in distinct
    }


def _save(record: Path, digests: Mapping[str, str]) -> None:
    staged = record.with_suffix(".partial")
    staged.write_text(json.dumps(digests))
    staged.replace(record)
