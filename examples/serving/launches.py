"""The launches that each side makes for a call on a 910B, recorded and not run."""

from typing import Any, NamedTuple
from unittest import mock

import originals
import torch
from counted_calls import CATALOGUE_ARGUMENTS, CATALOGUE_NAMES
from engines import SPECS
from triton.runtime import KernelInterface
from triton.runtime.interpreter import InterpretedFunction

import opreg
from opreg.board import chip
from opreg.runtime.dispatch import View, bind
from opreg.runtime.importing import import_generated
from opreg_triton.commands.shared import generated_folder

CHIP = chip("910B")


class Launch(NamedTuple):
    kernel: Any
    grid: tuple[int, ...]
    args: tuple[Any, ...]
    keywords: dict[str, Any]


def of_original(path, kernel, arguments):
    original = originals.function(path, kernel.function, CHIP.vector_cores)
    if kernel.launch:
        return _recorded(lambda: kernel.launch(original, **arguments))
    return _recorded(lambda: original(**arguments))


def of_spec(name, arguments):
    if name in CATALOGUE_NAMES:
        name, arguments = CATALOGUE_NAMES[name], CATALOGUE_ARGUMENTS[name](**arguments)
        op = opreg.load(name)
    else:
        op = opreg.load(SPECS / f"{name}.yaml")
    folder = generated_folder([op])
    inputs = [arguments.get(operand.name) for operand in op.signature.inputs]
    attrs = {name: value for name, value in arguments.items() if not torch.is_tensor(value)}
    plan = bind(op.signature, [None if each is None else _view(each) for each in inputs], attrs)
    tensors = dict(arguments)
    for output in op.signature.outputs:
        dtype, shape, strides = plan.tensors[output.name]
        new = torch.empty_strided(shape, strides, dtype=getattr(torch, dtype))
        tensors[output.name] = arguments[output.updates] if output.updates else new

    machine = import_generated(folder, "_machine").Machine("npu", CHIP.family.arch, CHIP.vector_cores)
    work = import_generated(folder, name).OPERATOR.work(plan, machine)
    launcher = import_generated(folder, "_launcher").launcher_of(plan, work, machine, "cpu")
    return _recorded(lambda: launcher([tensors.get(name) for name in plan.tensors]))


def _view(tensor):
    return View(str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), tensor.stride())


def _recorded(call):
    launches = []

    def record(kernel, grid):
        return lambda *args, **keywords: launches.append(Launch(kernel, tuple(grid), args, keywords))

    with (
        mock.patch.object(KernelInterface, "__getitem__", record),
        mock.patch.object(InterpretedFunction, "__getitem__", record),
    ):
        call()
    return launches
