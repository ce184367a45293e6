"""A pytest plugin that runs an exported test in PyPTO's verifier: `pytest -p opreg_pypto.on_cpu`."""

import os
from collections.abc import Iterator

import pytest

from opreg_pypto.board_rules import board_rules
from opreg_pypto.cpu import verifier

os.environ["TEST_DEVICE"] = "cpu"


@pytest.fixture(autouse=True)
def _in_the_verifier() -> Iterator[None]:
    with verifier(), board_rules():
        yield
