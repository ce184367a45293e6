"""The harness on the CPU, with PyTorch functions in the generated kernels' place and a clock that counts."""

from pathlib import Path

import pytest
import torch

import opreg
from opreg.bench.measure import Contest
from opreg.bench.results import OURS
from opreg.bench.timing import profiled_time
from opreg.bench.workloads import Input, Workload, fitted
from opreg.board import CPU

CONTEST = Contest(CPU, ["eager"])


def measure(workload, kernel):
    return CONTEST.measure(workload, kernel, lambda calls: dict.fromkeys(calls, 1.0))


def transposed_add():
    return Workload(
        "add", opreg.load("add"), [Input("float16", [700, 300]), Input("float16", [700, 300], [1, 0])]
    )


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("softmax", lambda x, dim: x.float().softmax(dim).to(x.dtype)),
        ("argmax", torch.argmax),
        ("tril", torch.tril),
        ("clamp", torch.clamp),
        ("cast", lambda x, dtype: x.to(getattr(torch, dtype))),
        ("swiglu_packed", lambda x: (torch.nn.functional.silu(x[:, :150].float()) * x[:, 150:]).to(x.dtype)),
    ],
)
def test_a_right_kernel_and_its_peer_are_timed(name, kernel):
    workload = fitted(opreg.load(name), 600, 150)
    result = measure(workload, kernel)
    assert (result.errors, list(result.times)) == ({}, [OURS, "eager"])


def test_the_floor_counts_each_tensor_once():
    assert measure(transposed_add(), torch.add).moved_bytes == 3 * 700 * 300 * 2


def wrong_at_the_very_end(a, b):
    y = a + b
    y[-1, -1] += 0.01
    return y


@pytest.mark.parametrize("kernel", [torch.sub, wrong_at_the_very_end, lambda a, b: (a + b).float(), None])
def test_a_wrong_kernel_is_not_timed(kernel):
    result = measure(transposed_add(), kernel)
    assert (list(result.errors), result.times) == ([OURS], {})


def test_a_wrong_peer_is_not_timed():
    spec = "name: twice\nsummary: s\ninputs: {x: float32}\noutputs: {y: float32}\nsemantics: y = 2 * x\n"
    result = measure(fitted(opreg.op.loads(spec + "oracle: y = 3 * x"), 8, 8), lambda x: 2 * x)
    assert (list(result.errors), list(result.times)) == (["eager"], [OURS])


def test_a_profile_is_read_round_by_round_without_the_flush(tmp_path):
    durations = [500, 1, 2, 500, 10, 20, 500, 3, 4]
    rows = [f"k,{start}.5\t,{duration}" for start, duration in enumerate(durations)]
    (tmp_path / "kernel_details.csv").write_text("\n".join(["Name,Start Time(us),Duration(us)", *rows[::-1]]))
    assert profiled_time(tmp_path, 3) == 7
    with pytest.raises(RuntimeError, match="9 kernels for 4 calls"):
        profiled_time(tmp_path, 4)


def test_a_backward_is_judged_with_its_forward():
    inputs = [Input("bfloat16", [40, 64]), Input("bfloat16", [64])]
    workload = Workload("norm", opreg.load("rms_norm"), inputs, backward=["x", "weight"])

    def norm(x, weight, stop=lambda scale: scale):
        return (x.float() * stop(x.float().square().mean(-1, keepdim=True).rsqrt()) * weight.float()).to(
            x.dtype
        )

    result = measure(workload, lambda x, weight: norm(x.float(), weight).to(x.dtype))
    assert (result.errors, list(result.times)) == ({}, [OURS, "eager"])
    assert result.moved_bytes == 2 * (5 * 40 * 64 + 3 * 64)
    result = measure(workload, lambda x, weight: norm(x, weight, torch.detach))
    assert "the gradient of x is wrong" in result.errors[OURS]


def test_an_update_is_judged_whole():
    op = opreg.load(Path(__file__).parents[1] / "testing" / "forms" / "store.yaml")
    inputs = [Input("float16", [900, 16]), Input("int32", [300]), Input("float16", [300, 16])]
    result = measure(
        Workload("store", op, inputs), lambda cache, slots, key: cache.index_copy_(0, slots.long(), key)
    )
    assert (result.errors, list(result.times)) == ({}, [OURS, "eager"])
    result = measure(
        Workload("store", op, inputs), lambda cache, i, key: cache.index_copy_(0, i[1:].long(), key[1:])
    )
    assert "wrong in 16 of 14400" in result.errors[OURS]
