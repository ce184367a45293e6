"""With `batch_invariant`, a row's result has the same bits alone and in any batch."""

import numpy as np
import pytest

from opreg.errors import Unsupported
from opreg.op import loads

TOTAL = loads("""
name: total
batch_invariant: true
inputs: {x: "float32[N, H]"}
outputs: {y: "float32[N]"}
semantics: y = sum(x, H)
""")


@pytest.mark.parametrize(("rows", "length"), [(70, 300), (50, 40_000)])
def test_a_row_does_not_feel_its_batch(run, rows, length):
    x = np.random.default_rng(0).normal(size=(rows, length)).astype(np.float32)
    try:
        together = run(TOTAL, x)
    except Unsupported as refusal:
        assert "batch" in str(refusal)
        return
    for start, stop in ((0, 1), (rows - 3, rows)):
        assert run(TOTAL, x[start:stop]).tobytes() == together[start:stop].tobytes()
