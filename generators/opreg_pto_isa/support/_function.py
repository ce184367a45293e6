"""Launches an op's kernels on torch tensors: on an NPU's current stream, or in the simulator on the CPU."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from opreg.runtime import dispatch, torch_op

from ._entry import Call, entry_of
from ._parameters import Launch, calls_for


def torch_function(
    module_file: str, signature: dispatch.Signature, spec_digest: str, launches: Sequence[Launch]
) -> torch_op.TorchOp:
    def prepare(plan: dispatch.Plan, device: Any) -> torch_op.Launch:
        entry = entry_of(Path(module_file).parent, signature.name, _arch(device))
        planned, scratch = calls_for(signature, launches, plan)
        calls = [Call(entry, key, values) for key, values in planned]

        def launch(tensors: list[Any]) -> None:
            named = dict(zip(plan.tensors, tensors, strict=True))
            named |= {
                name: torch.empty(size, dtype=torch.uint8, device=device) for name, size in scratch.items()
            }
            addresses = {name: t.data_ptr() for name, t in named.items() if isinstance(t, torch.Tensor)}
            stream = torch.npu.current_stream(device).npu_stream if device.type == "npu" else None
            for call in calls:
                call(addresses, stream)

        return launch

    return torch_op.TorchOp(signature, spec_digest, prepare)


def _arch(device: Any) -> str | None:
    if device.type == "cpu":
        return None
    if device.type != "npu":
        raise ValueError(f"the tensors are on {device}, but PTO-ISA runs on an NPU, or simulated on the CPU")
    name = torch.npu.get_device_name(device.index)
    return "a5" if name.startswith(("Ascend950", "Ascend910_95")) else "a2a3"
