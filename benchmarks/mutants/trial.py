"""Run one mutant's generated tests, and a test in the usual hand-written style."""

import contextlib
import io
import multiprocessing
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import opreg
from benchmarks.mutants.sampling import Mutant
from opreg.backend import get_backend
from opreg.dtypes import FLOATS
from opreg.errors import ToolchainError
from opreg.op import Op, Variant
from opreg.spec.catalogue import CATALOGUE, spec_files
from opreg.testing import acceptance, sharing
from opreg.testing.judge import Kernel
from opreg.testing.sketch import Sketch
from opreg.testing.tensors import torch_kernel
from opreg.testing.values import declared_range

SECONDS = 300
HANDWRITTEN_SHAPE, TOLERANCE = (72, 71), 1e-3
_WRONG_RESULT = ("elements are wrong", "were written", "was changed", "outside the kernel's tensors")


class Outcome(IntEnum):
    PASSED = 0
    CAUGHT = 10
    REJECTED = 11  # by a compiler, or for a type: any test would notice, so it is no mutant


class Result(NamedTuple):
    quick: Outcome
    handwritten: Outcome


def try_mutant(generated: Path, scratch: Path, mutant: Mutant) -> Result:
    copy = _own_copy(generated, scratch, mutant.backend)
    folder = copy / get_backend(mutant.backend).folder
    (copy / mutant.path).write_text(mutant.text, encoding="utf-8")
    try:
        quick = _in_child(partial(_generated_tests, mutant, folder))
        return Result(quick, _in_child(partial(_handwritten_test, mutant, folder)))
    finally:
        shutil.copyfile(generated / mutant.path, copy / mutant.path)


@cache
def _own_copy(generated: Path, scratch: Path, backend: str) -> Path:
    """Once for each worker, which also imports here all that its children would."""
    sys.dont_write_bytecode = True
    os.environ["CMAKE_BUILD_PARALLEL_LEVEL"] = "1"
    if backend == "triton":
        from opreg_triton.loading import choose_device

        choose_device()
        import_module("torch._dynamo")
    elif backend == "pypto":
        import_module("opreg_pypto.testing")
    _catalogue(backend)
    return Path(shutil.copytree(generated, scratch / str(os.getpid()) / generated.name))


def _in_child(test: Callable[[], Outcome]) -> Outcome:
    """A crash or a hang counts as caught."""

    def run() -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            try:
                os._exit(test())
            except Exception:
                os._exit(Outcome.REJECTED)

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join(SECONDS)
    child.kill()
    return Outcome(child.exitcode) if child.exitcode in list(Outcome) else Outcome.CAUGHT


def _generated_tests(mutant: Mutant, folder: Path) -> Outcome:
    """The cases that a run of the whole catalogue gives this op, which are the fewest that it ever gets.

    A fault in a shared file also meets the op that tests addressing for it in such a run.
    """
    os.environ["OPREG_TIER"] = "quick"
    tested = _catalogue(mutant.backend)
    ops = [next(op for op in tested if op.name == mutant.op)]
    if mutant.is_shared:
        ops = list(dict.fromkeys([*ops, *sharing.stand_ins(ops[0], tested)]))
    with sharing.shared_addressing(tested):
        return _run(mutant.backend, folder, ops)


@cache
def _catalogue(backend: str) -> dict[Op, list[Variant]]:
    return {op: get_backend(backend).variants(op) for op in map(opreg.load, spec_files(CATALOGUE))}


def _run(backend: str, folder: Path, ops: Sequence[Op]) -> Outcome:
    if backend == "cpp":
        report = get_backend("cpp").test(folder, ops)
        if not report.passed and not report.failed:
            raise ToolchainError("nothing ran")
        return Outcome.CAUGHT if report.failed else Outcome.PASSED
    files = [str(folder / "tests" / f"test_{op.name}.py") for op in ops]
    with contextlib.redirect_stdout(printed := io.StringIO()):
        options = ["-x", "--tb=short", "--assert=plain", "-pno:cacheprovider", "-pno:faulthandler"]
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        if pytest.main([*options, *files]) == pytest.ExitCode.OK:
            return Outcome.PASSED
    return Outcome.CAUGHT if any(words in printed.getvalue() for words in _WRONG_RESULT) else Outcome.REJECTED


def _handwritten_test(mutant: Mutant, folder: Path) -> Outcome:
    """Each dtype on normal random values of one shape. The tolerance starts from any right result."""
    op, backend, rng = opreg.load(mutant.op), get_backend(mutant.backend), np.random.default_rng(0)
    run: Kernel = partial(backend.run, op, folder)
    if mutant.backend == "triton":
        from opreg_triton.ascend import interpreter
        from opreg_triton.loading import function_of

        interpreter._addresses = lambda tensor: range(2**63)  # the stock interpreter checks no address
        run = torch_kernel(function_of(folder, op.name))
    os.environ["CXXFLAGS"] = "-O0"
    for case in filter(None, (Sketch(HANDWRITTEN_SHAPE).fit(op, v) for v in backend.variants(op))):
        inputs, outputs = case.draw(), case.poisoned_outputs()
        for array in (x for name, x in inputs.items() if x is not None and not declared_range(op, name)):
            noise = rng.standard_normal(array.shape)
            is_float, is_bool = array.dtype.name in FLOATS, array.dtype == bool
            array[...] = noise if is_float else noise > 0 if is_bool else (10 * noise).astype(np.int64)
        expected = acceptance(op, inputs, case.attrs)
        outputs |= {name: inputs[source] for name, source in case.aliases.items()}
        run(inputs, case.attrs, outputs)
        for name, bounds in expected.items():
            got, lower, upper = (x.astype(float) for x in (outputs[name], bounds.lower, bounds.upper))
            is_close = np.isclose(got, np.clip(got, lower, upper), rtol=TOLERANCE, atol=TOLERANCE)
            if not (is_close | (bounds.nan & np.isnan(got))).all():
                return Outcome.CAUGHT
    return Outcome.PASSED
