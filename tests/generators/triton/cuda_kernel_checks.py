"""Kernels that only CUDA takes, wherever Triton runs. test_launcher.py runs these under CUDA's schedule."""

import math
import sys

import pytest
import torch

import opreg
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.op import loads
from opreg.runtime.dispatch import View, bind
from opreg_triton import backend
from opreg_triton.loading import choose_device, function_of

CORES = 3  # so that small tensors take the programs of large ones
# Its sum needs a mask, since no value past the row's end is harmless.
CENTRED = """\
name: centred
inputs: {x: "float16[...]"}
attrs: {dim: {type: axis}}
outputs: {y: "float16[...]"}
semantics: y = x - mean(x + 1, dim)
"""


@pytest.fixture(scope="module")
def as_on_a_gpu(tmp_path_factory):
    """Gives the result of a reduction, and the names of its kernels."""
    device = torch.device(str(choose_device()))
    folder = tmp_path_factory.mktemp("generated")
    ops = [*map(opreg.load, ["argmax", "argmin", "softmax", "var"]), loads(CENTRED)]
    write_files(folder, render(ops, [backend]).files)

    def run(name, x, dim):
        module = sys.modules[function_of(folder / backend.folder, name).__module__]
        launching = sys.modules[f"{module.__package__}._launcher"]
        here = sys.modules[f"{module.__package__}._machine"].machine_of(device)
        views = [View(str(x.dtype).removeprefix("torch."), tuple(x.shape), x.stride())]
        plan = bind(module.OPERATOR.signature, views, {"dim": dim})
        work = module.OPERATOR.work(plan, launching.Machine("cuda", "cuda", CORES))
        if not here.is_cuda:  # the interpreter takes no prelude, and no constant for a stride
            work.launches[:] = [
                launch._replace(
                    args=tuple(getattr(arg, "value", arg) for arg in launch.args),
                    prelude=(),
                    unspecialised=(),
                )
                for launch in work.launches
            ]
        dtype, shape, strides = plan.tensors["y"]
        y = torch.empty_strided(shape, strides, dtype=getattr(torch, dtype), device=device)
        with_gaps = x.as_strided([x.untyped_storage().nbytes() // x.itemsize], [1]).to(device)
        launching.launcher_of(plan, work, here, device)([with_gaps.as_strided(x.shape, x.stride()), y])
        return y.cpu(), [launch.kernel.__name__ for launch in work.launches]

    return run


@pytest.mark.parametrize(
    ("shape", "dim", "kernels"),
    [
        ((50_001,), None, ["var_opening", "var_closing"]),
        ((8200, 5), 0, ["var_opening", "var_closing"]),
        ((2, 300, 9), 1, ["var_folding"]),
    ],
)
def test_a_long_variance_takes_at_most_two_launches_for_any_mean(as_on_a_gpu, shape, dim, kernels):
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    one_column_off = noise + 9 * (torch.arange(shape[-1]) == 3)
    for x in (noise, noise + 3, noise / 1000 + 1000, one_column_off, torch.full(shape, 3e37)):
        y, ran = as_on_a_gpu("var", x, dim)
        assert ran == kernels
        torch.testing.assert_close(y.double(), torch.var(x.double(), dim), rtol=2e-6, atol=0)


@pytest.mark.parametrize(("name", "sign"), [("argmax", 1), ("argmin", -1)])
def test_lanes_find_the_first_extreme_and_the_first_nan(as_on_a_gpu, name, sign):
    x = torch.zeros(7, 8201)
    x[0] = -math.inf
    x[1, [4200, 105, 4201]] = 5  # later in one lane, and in a lane before
    x[2, -1] = 1
    x[3, [9, 4105, 8200]] = torch.tensor([math.inf, math.nan, math.nan])
    x[4, [7, 4103]] = torch.tensor([math.nan, math.inf])
    x[5, :4100] = -0.0
    x[6] = torch.arange(8201) % 5000
    y, ran = as_on_a_gpu(name, sign * x, 1)
    assert ran == [f"{name}_float_by_lane"]
    assert y.tolist() == [0, 105, 8200, 4105, 7, 0, 4999]


@pytest.mark.parametrize("width", [24_577, 32_762, 50_257])
@pytest.mark.parametrize(
    ("name", "reference"),
    [("softmax", lambda x: x.softmax(1)), ("centred", lambda x: x - (x + 1).mean(1, keepdim=True))],
)
def test_rows_that_start_anywhere_keep_their_ends_and_take_nothing_beside(
    as_on_a_gpu, name, reference, width
):
    padded = torch.full((8, width + 8), math.nan, dtype=torch.float16)
    x = padded[:, :width]
    x.copy_(torch.randn(x.shape, generator=torch.Generator().manual_seed(0)))
    x[:, :8] = x[:, -8:] = 9  # so that a lost end would show in the whole row
    y, ran = as_on_a_gpu(name, x, 1)
    assert ran == [f"{name}_aligned"]
    torch.testing.assert_close(y, reference(x.double()).half(), rtol=1e-3, atol=2e-7)


def test_rows_that_start_elsewhere_in_the_output_take_another_kernel(as_on_a_gpu):
    x = torch.zeros(8, 24_580, dtype=torch.float16)[:, :24_577]
    y, ran = as_on_a_gpu("softmax", x, 1)
    assert ran == ["softmax_held"]
    assert torch.equal(y, torch.full_like(y, 1 / 24_577))
