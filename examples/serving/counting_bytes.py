"""Run launches in the interpreter, and count the bytes that they load and store."""

from unittest import mock

import numpy as np

from opreg_triton.ascend import interpreter

interpreter.install()


def count(launches):
    from triton.runtime.interpreter import interpreter_builder as builder

    moved = []

    def counting(name, mask_position):
        access = getattr(builder, name)

        def counted(*args):
            addresses = args[0].data[args[mask_position].data.astype(bool)]
            is_rising = (np.diff(addresses.astype(np.int64)) > 0).all()
            distinct = addresses.size if is_rising else np.unique(addresses).size
            moved.append(distinct * max(args[0].get_element_ty().primitive_bitwidth // 8, 1))
            return access(*args)

        return mock.patch.object(builder, name, counted)

    with counting("create_masked_load", 1), counting("create_masked_store", 2):
        for kernel, grid, args, keywords in launches:
            kernel[grid](*args, **keywords)
    return sum(moved)
