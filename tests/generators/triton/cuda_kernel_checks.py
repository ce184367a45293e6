"""Kernels that only CUDA takes, wherever Triton runs. test_launcher.py runs these under CUDA's schedule."""

import math
import sys

import pytest
import torch

import opreg
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.runtime.dispatch import View, bind
from opreg_triton import backend
from opreg_triton.loading import choose_device, function_of

CORES = 3  # so that small tensors take the programs of large ones


@pytest.fixture(scope="module")
def as_on_a_gpu(tmp_path_factory):
    """Gives the result of a reduction, and the names of its kernels."""
    device = torch.device(str(choose_device()))
    folder = tmp_path_factory.mktemp("generated")
    write_files(folder, render(map(opreg.load, ["argmax", "argmin", "var"]), [backend]).files)

    def run(name, x, dim):
        module = sys.modules[function_of(folder / backend.folder, name).__module__]
        launching = sys.modules[f"{module.__package__}._launcher"]
        here = sys.modules[f"{module.__package__}._machine"].machine_of(device)
        plan = bind(module.OPERATOR.signature, [View("float32", tuple(x.shape), x.stride())], {"dim": dim})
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
        launching.launcher_of(plan, work, here, device)([x.to(device), y])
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
