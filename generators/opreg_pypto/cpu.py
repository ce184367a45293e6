"""PyPTO programs without a board: their values from PyPTO's verifier, their cycles from its cost model.

This is the only module that uses PyPTO's private names. They are those of pypto 0.2.0.
"""

import ctypes
import logging
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from opreg_pypto import device_code
from opreg_pypto.calculator import calculator
from opreg_pypto.isolation import PyptoError, isolated

with patch.object(logging, "basicConfig"):  # importing pypto would turn on everyone's debug messages
    import pypto
    from pypto.frontend.parser.entry import JitCallableWrapper

__all__ = ["SpillWarning", "cost_model", "pypto", "verifier"]

LAST_PASS, BEFORE_SPILLING, BEFORE_SHARING = "CodegenPreproc", "InferParamIndex", "InferDynShape"
_CUT_GATHER = "cut_gather"  # a file in the scratch folder

Launch = Callable[[Any, Sequence[torch.Tensor], Any], None]


class SpillWarning(UserWarning):
    """The results are right, but values go through global memory on the way."""


@contextmanager
def verifier(*, codegen: bool = False, exact: bool = False) -> Iterator[None]:
    """Inside, a `frontend.jit` program called on CPU tensors computes its results into them.

    Each call goes through PyPTO's passes, and fails if the graph that they end with gives other values
    than the graph that they began with: beyond PyPTO's tolerance, or at all if `exact`. (Tiling reorders
    sums.) With `codegen` it also goes through code generation, whose C++ is read but not compiled.
    A program that spills from the unified buffer gives a `SpillWarning`.
    """
    library = calculator()
    headers = device_code.precompiled_headers() if codegen else None
    stage = pypto.CompStage.CODEGEN_INSTRUCTION if codegen else pypto.CompStage.EXECUTE_GRAPH

    def evaluate(
        program: Any, tensors: Sequence[torch.Tensor], declared: Any, after: str, folder: Path
    ) -> None:
        ctypes.CDLL(str(library), mode=ctypes.RTLD_GLOBAL)
        pypto.set_verify_options(pass_verify_save_tensor_dir=str(folder), pass_verify_pass_filter=[after])
        if exact:
            pypto.set_verify_options(pass_verify_error_tol=[0.0, 0.0])
        if codegen:
            device_code.ask_for_files(folder)
            os.environ["CPLUS_INCLUDE_PATH"] = str(headers)
            pypto.set_global_config("codegen.parallel_compile", 1)
        pypto.runtime._device_init()
        # Only a tensor that has a golden is dumped. The verdict against this one means nothing.
        pypto.set_verify_golden_data(list(tensors), list(tensors))
        program._setup_verify_data = lambda _: None  # it would feed the verifier zeros
        with _noting_cut_gathers(folder / _CUT_GATHER):
            _compile(program, tensors, declared, stage)

    def launch(program: Any, tensors: Sequence[torch.Tensor], declared: Any, after: str = LAST_PASS) -> None:
        with isolated(partial(evaluate, program, tensors, declared, after)) as folder:
            (dumps,) = folder.glob("verify_*")
            log = (dumps / "verify_exception.log").read_text(errors="replace")
            if after == LAST_PASS and device_code.spills(folder):
                message = f"{program.__name__} spills from the unified buffer; a smaller tile would not"
                warnings.warn(message, SpillWarning, stacklevel=2)
            earlier = _pass_to_retry(after, log, folder)
            if earlier is None:
                if fault := _fault_of_passes(log):
                    raise PyptoError(f"PyPTO's passes changed the program's results:\n{fault}")
                if codegen:
                    device_code.check_files(folder)
                _copy_back(dumps, tensors)
                return
        launch(program, tensors, declared, earlier)

    with _launching(launch):
        yield


@contextmanager
def cost_model() -> Iterator[list[int]]:
    """Inside, a call of a `frontend.jit` program computes nothing, and adds its model cycles to the list."""
    cycles: list[int] = []

    def launch(program: Any, tensors: Sequence[torch.Tensor], declared: Any) -> None:
        def simulate(_: Path) -> None:
            pypto.set_verify_options(enable_pass_verify=False)
            os.environ["MPLBACKEND"] = "none"  # stops the scripts that spend a minute drawing the schedule
            pypto.runtime._device_init()
            program._run_with_cpu(_compile(program, tensors, declared, pypto.CompStage.ALL_COMPLETE), [])

        with isolated(simulate) as folder:
            (report,) = folder.glob("output/*/CostModelSimulationOutput/_simulate.stat.report.txt")
            cycles.append(int(re.findall(r"Total Cycles\.*:\s*(\d+)", report.read_text())[0]))

    with _launching(launch):
        yield cycles


@contextmanager
def _launching(launch: Launch) -> Iterator[None]:
    # Generated launchers accept CPU tensors only while this option is on.
    before = pypto.get_verify_options()["enable_pass_verify"]
    pypto.set_verify_options(enable_pass_verify=True)
    try:
        with patch.object(JitCallableWrapper, "_execute_kernel", launch):
            yield
    finally:
        pypto.set_verify_options(enable_pass_verify=before)


def _compile(program: Any, tensors: Sequence[torch.Tensor], declared: Any, stage: Any) -> Any:
    program._host_options["compile_stage"] = stage
    program._runtime_options["run_mode"] = pypto.RunMode.SIM.value
    arguments = program._convert_tensors_with_metadata(tensors, declared)
    program.compile(arguments)
    return arguments


def _fault_of_passes(log: str) -> str | None:
    for line in re.finditer(r"^.*Pass_\d+.*$", log, re.MULTILINE):
        if not line[0].endswith("PASS"):
            return log[line.start() :][:1500]
    return None


def _pass_to_retry(after: str, log: str, folder: Path) -> str | None:
    """An earlier pass to check, where the verifier cannot replay the graph that this one leaves."""
    if after == LAST_PASS and device_code.SPILL in log:  # the spill of a partly valid tile
        return BEFORE_SPILLING
    # Once equal tiles share one function, it gives each gather's operands the valid shape of the last tile's.
    # The generated C++ goes by the valid shape of the result, which is each tile's own.
    if after != BEFORE_SHARING and (folder / _CUT_GATHER).exists() and _fault_of_passes(log):
        return BEFORE_SHARING
    return None


@contextmanager
def _noting_cut_gathers(note: Path) -> Iterator[None]:
    """Makes the file if an `index_select` takes several tiles."""
    index_select = pypto.index_select

    def noting(*args: Any, **keywords: Any) -> Any:
        result = index_select(*args, **keywords)
        if any(
            size < extent for size, extent in zip(pypto.get_vec_tile_shapes(), result.shape, strict=False)
        ):
            note.touch()
        return result

    with patch.object(pypto, "index_select", noting):
        yield


def _copy_back(dumps: Path, tensors: Sequence[torch.Tensor]) -> None:
    """The verifier works on a copy of each tensor. Tensors may share memory, so only changes go back."""
    changes = []
    for index, tensor in enumerate(tensors):
        (dump,) = (path for path in dumps.rglob(f"tensor_graph~{index}~*") if "golden" not in path.name)
        before = tensor.detach().as_strided([tensor.numel()], [1]).view(torch.uint8)
        after = torch.frombuffer(bytearray(dump.read_bytes()), dtype=torch.uint8)
        if not torch.equal(before, after):
            changes.append((before, after, before != after))
    for before, after, changed in changes:
        torch.where(changed, after, before, out=before)
