"""What the quick tier leaves to the full one, so that CI stays within its time."""

import zlib
from collections import defaultdict

import pytest

from opreg.testing.tiers import tier

COSTLY_BACKENDS = {"cpp", "pypto", "pto-isa"}  # each op takes them seconds to build
TURNS = 4


def pytest_collection_modifyitems(items):
    if tier() == "full":
        return
    by_function = defaultdict(list)
    for item in items:
        by_function[item.path, item.originalname].append(item)
        if item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.skip(reason="slow: it runs in the full tier"))
    for (_, function), alike in by_function.items():
        if any(_words_of(item) & {"numpy", "triton"} for item in alike):
            for item in alike:
                for backend in _words_of(item) & COSTLY_BACKENDS:
                    if zlib.crc32(f"{backend} {function}".encode()) % TURNS:
                        item.add_marker(
                            pytest.mark.skip(reason="costly backends take turns in the quick tier")
                        )


def _words_of(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return {value for value in parameters if isinstance(value, str)}
