"""An index times a stride may pass 2^31 elements, though each of them fits int32.

On Triton and PyPTO, `op.run` takes the rows out first. step_checks.py has Triton's kernels on such a table.
"""

import mmap

import numpy as np
import pytest

import opreg
from opreg.testing import tier

ROWS, STRIDE, WIDTH = 5, 2**29 + 64, 24
BACKENDS = ["numpy", "triton", *(["cpp", "pypto", "pto-isa"] if tier() == "full" else [])]
pytestmark = pytest.mark.parametrize("backend", BACKENDS)


@pytest.fixture
def table():
    """Its last row starts past 2^31 elements. Only the pages that are touched take memory."""
    memory = mmap.mmap(-1, 2 * ROWS * STRIDE)
    table = np.ndarray((ROWS, WIDTH), np.float16, memory, strides=(2 * STRIDE, 2))
    table[...] = np.arange(ROWS * WIDTH).reshape(ROWS, WIDTH)
    return table


def test_a_gather_reads_there(backend, table):
    ids = np.int32([4, 0, 3])
    assert (opreg.load("embedding").run(ids, table, backend=backend) == table[ids]).all()


def test_an_update_writes_there(backend, table):
    key, values, before = (
        -np.ones((2, 1, WIDTH), np.float16),
        np.zeros((ROWS, 1, WIDTH), np.float16),
        table.copy(),
    )
    opreg.load("store_kv_cache").run(key, key, table[:, None], values, np.int32([4, -1]), backend=backend)
    assert (table[4] == -1).all() and (table[:4] == before[:4]).all()
