"""Runs an op's library on the caller's arrays: on a board if there is one, and else in the simulator."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from opreg.board import Device, family_of, find_board
from opreg.dtypes import Array
from opreg.errors import ToolchainError, Unsupported
from opreg.op import Op
from opreg.runtime.arrays import bind_arrays
from opreg_pto_isa.files import folder_name
from opreg_pto_isa.kernels import supported
from opreg_pto_isa.launcher import launchers
from opreg_pto_isa.support._entry import Call, Refused, entry_of
from opreg_pto_isa.support._parameters import calls_for


def run(
    op: Op,
    folder: Path,
    inputs: Mapping[str, Array | None],
    attrs: Mapping[str, Any],
    outputs: Mapping[str, Array],
) -> None:
    board = find_board()
    try:
        entry = entry_of(
            folder / folder_name(op.name), op.name, family_of(board.name).arch if board else None
        )
    except RuntimeError as error:
        raise ToolchainError(str(error)) from None
    given = {name: array for name, array in {**inputs, **outputs}.items() if isinstance(array, np.ndarray)}
    # A board gets a dense copy of each array. An output that updates an input is the same array.
    copies = {id(array): np.array(array, order="C") if board else array for array in given.values()}
    arrays = {name: copies[id(array)] for name, array in given.items()}
    plan = bind_arrays(op.signature, {**inputs, **arrays}, attrs, [arrays[name] for name in outputs])
    found = launchers(op, tuple(supported(op)))
    planned, scratch = calls_for(found[0].op.signature, [launcher.launch for launcher in found], plan)
    arrays |= {name: np.empty(size, np.uint8) for name, size in scratch.items()}
    calls = [Call(entry, key, values) for key, values in planned]
    try:
        if board:
            _run_on_board(board, calls, arrays)
            for name, output in outputs.items():
                output[...] = arrays[name]
        else:
            for call in calls:
                call({name: array.ctypes.data for name, array in arrays.items()}, None)
    except Refused as error:
        advice = "; name one in OPREG_PTO_CXX" if "GCC" in str(error) else ""
        raise Unsupported(f"{error}{advice}") from None


def _run_on_board(board: Device, calls: list[Call], arrays: Mapping[str, Array]) -> None:
    import torch

    on_host = {id(array): torch.from_numpy(array.reshape(-1).view(np.uint8)) for array in arrays.values()}
    on_board = {key: tensor.to(str(board)) for key, tensor in on_host.items()}
    addresses = {name: on_board[id(array)].data_ptr() for name, array in arrays.items()}
    for call in calls:
        call(addresses, torch.npu.current_stream().npu_stream)
    for key, tensor in on_host.items():
        tensor.copy_(on_board[key])
