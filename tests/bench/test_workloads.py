import math

import pytest

import opreg
from opreg.bench.workloads import Input, fitted, suite
from opreg.runtime.dispatch import View, bind, dense_strides


@pytest.mark.parametrize("name", ["main", "shapes", "host"])
def test_every_workload_is_a_valid_call(name):
    for workload in suite(name):
        views = [View(x.dtype, tuple(x.shape), dense_strides(x.shape)) for x in workload.inputs]
        views += [None] * (len(workload.op.signature.inputs) - len(views))
        assert not bind(workload.op.signature, views, workload.attrs).empty


@pytest.mark.parametrize("name", ["rope", "group_quant", "swiglu_packed", "scaled_masked_softmax", "clamp"])
def test_any_op_is_fitted_to_the_same_number_of_elements(name):
    inputs = fitted(opreg.load(name), 8192, 4096).inputs
    assert max(math.prod(x.shape) for x in inputs if isinstance(x, Input)) == 8192 * 4096
