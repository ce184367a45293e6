"""An index times a stride may pass 2^31 elements, though each of them fits int32."""

import mmap

import numpy as np
import pytest

import opreg

ROWS, STRIDE, WIDTH = 5, 2**29 + 64, 24


@pytest.fixture
def table():
    """Its last row starts past 2^31 elements. Only the pages that are touched take memory."""
    memory = mmap.mmap(-1, 2 * ROWS * STRIDE)
    table = np.ndarray((ROWS, WIDTH), np.float16, memory, strides=(2 * STRIDE, 2))
    table[...] = np.arange(ROWS * WIDTH).reshape(ROWS, WIDTH)
    return table


def test_a_gather_reads_there(run, table):
    ids = np.int32([4, 0, 3])
    assert (run(opreg.load("embedding"), ids, table) == table[ids]).all()


def test_an_update_writes_there(run, table):
    key, values, before = (
        -np.ones((2, 1, WIDTH), np.float16),
        np.zeros((ROWS, 1, WIDTH), np.float16),
        table.copy(),
    )
    run(opreg.load("store_kv_cache"), key, key, table[:, None], values, np.int32([4, -1]))
    assert (table[4] == -1).all() and (table[:4] == before[:4]).all()
