"""Reported faults in how Triton kernels are launched. They need a board or a GPU."""

import pytest
import torch

import opreg
from opreg.backend import get_backend
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg_triton.loading import find_device, function_of


@pytest.fixture(scope="module")
def device():
    found = find_device()
    if found.kind == "cpu":
        pytest.skip("there is no board and no GPU")
    return torch.device(str(found))


@pytest.fixture(scope="module")
def generated(device, tmp_path_factory):
    backend, folder = get_backend("triton"), tmp_path_factory.mktemp("generated")
    write_files(folder, render([opreg.load(name) for name in ("add", "sub", "rms_norm")], [backend]).files)
    return lambda name: function_of(folder / backend.folder, name)


def test_offsets_past_32_bits(generated, device):
    rows = (torch.arange(32769, device=device)[:, None] % 5 * 10 + 10).to(torch.int8)
    columns = (torch.arange(65536, device=device)[None] % 3 + 1).to(torch.int8)
    got = generated("sub")(rows, columns)
    assert got[[0, 32767, 32768, 32768, 32768], [0, 65535, 0, 1, 65535]].tolist() == [9, 29, 39, 38, 39]
    assert generated("sub")(got[::16384, :3], columns[:, :3]).tolist() == [
        [8, 6, 4],
        [48, 46, 44],
        [38, 36, 34],
    ]


def test_a_launch_waits_on_the_current_stream(generated, device):
    add, runtime = generated("add"), torch.get_device_module(device)
    source, other = torch.tensor([[1.0, 2.0], [10.0, 20.0]], device=device)
    late, ballast = torch.zeros(2, device=device), torch.zeros(4096, 4096, device=device)
    add(late, other)  # compiling later would give the stream time to drain
    runtime.synchronize()
    with runtime.stream(runtime.Stream()):
        for _ in range(50):
            ballast = ballast @ ballast
        late.copy_(source)
        assert add(late, other).tolist() == [11, 22]


def test_a_launch_goes_to_the_tensors_device(generated, device):
    runtime = torch.get_device_module(device)
    if runtime.device_count() < 2:
        pytest.skip("there is only one device")
    elsewhere = torch.device(device.type, (runtime.current_device() + 1) % runtime.device_count())
    x, weight = torch.tensor([[3.0, 4.0]]), torch.ones(2)
    got = generated("rms_norm")(x.to(elsewhere), weight.to(elsewhere), eps=1e-6)
    assert got.device == elsewhere
    assert got.tolist() == generated("rms_norm")(x.to(device), weight.to(device), eps=1e-6).tolist()


def test_tensors_on_two_devices_are_refused(generated, device):
    with pytest.raises(ValueError, match="device"):
        generated("rms_norm")(torch.ones(1, 2, device=device), torch.ones(2))
