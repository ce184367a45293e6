import itertools
import random

import numpy as np
import pytest

import opreg
from opreg.runtime.arrays import view_of
from opreg.runtime.dispatch import View, bind, check_overlap
from opreg.runtime.dispatch.overlap import share_memory

ITEMSIZES = {"int8": 1, "float16": 2, "float32": 4, "int64": 8}


def bytes_of(view, start):
    size = ITEMSIZES[view.dtype]
    indices = itertools.product(*map(range, view.shape))
    offsets = (sum(i * stride for i, stride in zip(index, view.strides, strict=True)) for index in indices)
    return {start + offset * size + byte for offset in offsets for byte in range(size)}


def test_sharing_is_exact_to_the_byte():
    draw, shared = random.Random(0), 0

    def view():
        shape = tuple(draw.choice([0, *[1, 2, 3, 4] * 5]) for _ in range(draw.randint(0, 3)))
        return View(draw.choice([*ITEMSIZES]), shape, tuple(draw.randint(0, 24) for _ in shape))

    for _ in range(5000):
        first, second, distance = view(), view(), draw.randint(-60, 60)
        expected = bool(bytes_of(first, 0) & bytes_of(second, distance))
        assert share_memory(first, second, distance) == expected, (first, second, distance)
        shared += expected
    assert 500 < shared < 4500


def test_billions_of_rows_are_not_visited():
    rows = 10**12
    every_second, every_third = (View("float16", (rows, 64), (step * 128, 1)) for step in (2, 3))
    assert not share_memory(every_second, every_third, 64 * 2)
    assert share_memory(every_second, every_third, 63 * 2)


def check(x, y):
    signature = opreg.load("neg").signature
    plan = bind(signature, [view_of(x)], {}, [view_of(y)])
    check_overlap(signature, plan, dict(zip(plan.tensors, (x.ctypes.data, y.ctypes.data), strict=True)))


def test_disjoint_slices_of_one_buffer_are_no_overlap():
    buffer = np.zeros((6, 8), np.float32)
    check(buffer[:, :4], buffer[:, 4:])
    check(buffer[::2], buffer[1::2])
    check(buffer[:, 1::2], buffer[:, ::2])
    for x, y in [(buffer[:, :5], buffer[:, 3:]), (buffer[::2], buffer[:3]), (buffer[:, :6], buffer[:, :6].T)]:
        with pytest.raises(ValueError, match="overlaps"):
            check(x, y)
