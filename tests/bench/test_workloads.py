import math

import pytest

import opreg
from opreg.bench import peers
from opreg.bench.inputs import draw
from opreg.bench.sweep import sweep
from opreg.bench.workloads import Input, fitted, suite
from opreg.runtime.torch_op.checks import several


@pytest.mark.parametrize("name", ["main", "serving", "matrix", "shapes", "host"])
def test_every_workload_is_a_call_that_its_peer_can_make(name):
    for workload in suite(name):
        results = peers.build("eager", workload, draw(workload, "meta"))()
        shapes = [workload.plan.tensors[output.name].shape for output in workload.op.signature.outputs]
        assert [result.shape for result in several(results)] == shapes, workload.name


def test_a_sweep_follows_from_its_seed():
    workloads = sweep(1, 200)
    names = [workload.name for workload in workloads]
    assert not any(workload.plan.empty for workload in workloads)
    assert [workload.name for workload in sweep(1, 20)] == names[:20]
    assert len({*names, *(workload.name for workload in sweep(2, 200))}) > 395


@pytest.mark.parametrize("name", ["rope", "group_quant", "swiglu_packed", "scaled_masked_softmax", "clamp"])
def test_any_op_is_fitted_to_the_same_number_of_elements(name):
    inputs = fitted(opreg.load(name), 8192, 4096).inputs
    assert max(math.prod(x.shape) for x in inputs if isinstance(x, Input)) == 8192 * 4096


@pytest.mark.parametrize("name", ["bmm", "rope_qk", "grouped_matmul"])
def test_an_op_of_several_steps_gets_even_axes(name):
    (workload,) = suite("catalogue", [opreg.load(name)])
    assert max(math.prod(view.shape) for view in workload.plan.tensors.values()) > 8192 * 4096 // 2
    assert all(8 <= extent <= 8192 for extent in workload.plan.extents.values())
