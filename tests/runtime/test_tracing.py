"""A traced function gives what the code would, or None."""

import math
import random
from typing import NamedTuple

import pytest

from opreg.runtime.dispatch import Trace, isqrt


class Tile(NamedTuple):
    rows: int
    trips: list


def rule(rows, columns, stride):
    block = min(1 << (max(rows, 1) - 1).bit_length(), 64)
    trips = -(-rows // block) if stride == columns else math.prod([rows, 3]) % 7
    share = isqrt(rows) or 1
    return {
        "tile": Tile(int(block), [trips, abs(5 - rows)]),
        "rest": (rows / share, 0.75 * rows >= 30, ~rows & 3),
    }


def test_a_few_traces_serve_every_size():
    rng, functions = random.Random(0), []
    for _ in range(2000):
        numbers = rng.randrange(300), 8, rng.choice([8, 8, 16])
        results = [result for function in functions if (result := function(*numbers)) is not None]
        if not results:
            trace = Trace(numbers, [True, False, False])
            functions.append(trace.function_for(rule(*trace.sizes)))
            results = [functions[-1](*numbers)]
        assert all(repr(result) == repr(rule(*numbers)) for result in results)
    assert len(functions) < 30


def test_sizes_that_were_equal_must_be_so_again():
    trace = Trace([4, 4], [True, True])
    function = trace.function_for(trace.sizes[1] + 1)
    assert (function(6, 6), function(6, 7)) == (7, None)


@pytest.mark.parametrize("read", [int, float, str, range, lambda n: "abcdef"[n]])
def test_reading_a_size_ties_the_trace_to_it(read):
    trace = Trace([4], [True])
    function = trace.function_for([read(trace.sizes[0])])
    assert (function(4), function(5)) == ([read(4)], None)


def test_a_size_cannot_be_kept():
    trace = Trace([4], [True])
    with pytest.raises(TypeError):
        hash(trace.sizes[0])
    trace.function_for(0)
    with pytest.raises(RuntimeError, match="outlived"):
        trace.sizes[0] + 1
