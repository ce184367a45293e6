"""Launches as triton-ascend's own JIT compiles them, with the real compilers. `test_jit.py` runs this.

The test answers the JIT's questions to the board, which are for its chip and stream. Without CANN's `hivmc`
a kernel that fits ends in an error too, for want of a binary.
"""

import fcntl
import os
import runpy
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
import triton
from triton.backends.ascend.driver import NPUUtils
from triton.backends.compiler import GPUTarget

import opreg
from opreg.board import chip
from opreg.op import loads
from opreg.runtime.importing import import_generated
from opreg.testing.sketch import Sketch
from opreg_triton import backend
from opreg_triton.ascend import tuning
from opreg_triton.ascend.compiler import Target, jit_flags
from opreg_triton.ascend.compilers import release
from opreg_triton.commands.shared import generated_folder
from opreg_triton.support import _first_load

SPEC = "name: twice\nsummary: s\ninputs: {x: float32}\noutputs: {y: float32}\nsemantics: y = 2 * x\n"


@pytest.fixture
def board(tmp_path, monkeypatch):
    """Sets up a chip and a compiler, and returns the list that gets the flags of each compilation."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    commands, run = [], subprocess.run

    def watched(command, **options):
        if str(command[0]).endswith("bishengir-compile") and "-o" in command:
            commands.append(command[2:-2])
        return run(command, **options)

    def set_up(soc, version):
        name = chip(soc).name
        monkeypatch.setenv("PATH", f"{release(version).path.parent}{os.pathsep}{os.defpath}")
        monkeypatch.setattr(subprocess, "run", watched)
        monkeypatch.setattr(NPUUtils, "__init__", lambda self: None)  # it would build against CANN
        monkeypatch.setattr(NPUUtils, "get_arch", lambda self: name)
        driver = SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("npu", name, 0),
        )
        monkeypatch.setattr(triton.runtime.driver, "active", driver)
        return commands

    return set_up


def call_with_tile(elements, soc="910B"):
    """The generated operator, and the plan and machine of a dense call."""
    op, arch = loads(SPEC), chip(soc).family.arch
    tuning.record(op, arch, {"float32": {"flat": tuning.Tile(elements, 0)}}, ["1.2.0"])
    folder = generated_folder([op])
    machine = import_generated(folder, "_machine").Machine("npu", arch, 40)
    return import_generated(folder, op.name).OPERATOR, Sketch((10**6,)).fit(op, op.variants[0]).plan, machine


@pytest.mark.parametrize(
    ("soc", "version", "simt"),
    [("910B", "1.0.0", False), ("910B", "1.2.0", False), ("950", "1.2.0", False), ("950", "1.2.0", True)],
)
def test_our_flags_are_those_that_a_launch_leads_to(board, monkeypatch, soc, version, simt):
    operator, plan, machine = call_with_tile(1024, soc)
    package = type(operator).__module__.rpartition(".")[0]
    monkeypatch.setattr(sys.modules[f"{package}._machine"], "SIMT", simt)
    commands = board(soc, version)
    with pytest.raises(Exception, match=r"ConvertLinalgRToBinary"):
        operator.fitting_call(plan, machine)
    assert commands == [jit_flags(Target(chip(soc), simt), release(version))]
    assert not operator.halved  # that failure was no overflow


@pytest.mark.parametrize(("version", "fitting"), [("1.0.0", 16384), ("1.2.0", 32768)])
def test_an_overflow_halves_the_tile_and_is_not_met_again(board, version, fitting):
    operator, plan, machine = call_with_tile(65536 if version == "1.0.0" else 131072)
    commands = board("910B", version)
    for compilations in (3, 4):
        with pytest.raises(Exception, match=r"hivmc|No such file") as raised:
            operator.fitting_call(plan, machine)
        assert "ub overflow" not in str(raised.value)
        assert (operator.call(plan, machine).tiling.columns, len(commands)) == (fitting, compilations)


def test_a_call_that_no_tile_fits_leaves_the_tiles_as_they_were(board, monkeypatch):
    operator, plan, machine = call_with_tile(65536)
    monkeypatch.setattr(operator, "halved", {})  # another test shares this operator
    monkeypatch.setattr(sys.modules[type(operator).__module__], "NARROWEST", 32768)
    commands = board("910B", "1.0.0")
    with pytest.raises(Exception, match="ub overflow"):
        operator.fitting_call(plan, machine)
    assert (operator.call(plan, machine).tiling.columns, len(commands)) == (65536, 2)
    assert not operator.has_overflowed(plan.variant)


def test_a_first_load_shuts_other_processes_out_of_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))

    def is_locked():
        with open(tmp_path / "opreg" / "lock", "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    seen = []
    for _ in range(2):
        _first_load.load_first_alone(lambda: seen.append(is_locked()))
    assert seen == [True]
    assert not is_locked()


def test_a_launch_off_alignment_takes_the_kernel_that_was_found_to_fit(board, monkeypatch):
    """A second compilation could overflow where the first did not, and nothing would halve its tile."""
    operator, plan, machine = call_with_tile(2048)
    board("910B", "1.2.0")
    compiled, launched = [], []

    def compile_(source, **_):
        compiled.append(source)
        return Mock(run=lambda *arguments: launched.append(arguments))

    monkeypatch.setattr(triton.compiler, "compile", compile_)
    monkeypatch.setattr(sys.modules[type(operator).__module__], "machine_of", lambda device: machine)
    launch = operator._prepare(plan, torch.device("cpu"))
    for start in (0, 1):
        launch([torch.empty(10**6 + 1)[start:], torch.empty(10**6)])
    assert (len(compiled), len(launched)) == (1, 2)
    assert not compiled[0].attrs.divisibility_16  # as in the kernels that `opreg compile` checks


def test_a_board_refuses_the_schedule_of_cuda(board, monkeypatch):
    """Its kernels take one tile each, and a board's grid has only one entry for each core."""
    operator, *_ = call_with_tile(1024)
    machine_of = sys.modules[type(operator).__module__].machine_of
    monkeypatch.setattr(sys.modules[machine_of.__module__], "SCHEDULE", "cuda")
    with pytest.raises(ValueError, match="a board runs only Ascend's schedule"):
        machine_of(Mock(type="npu", index=0))


@pytest.mark.parametrize("soc", ["910B", "950"])
def test_only_the_950_tries_the_older_vectoriser_and_it_meets_the_failure_once(board, monkeypatch, soc):
    operator, plan, machine = call_with_tile(4096, soc)
    operators = sys.modules[type(operator).__module__]
    compiling, tried = sys.modules[operators.compiled.__module__], []

    def crash_unless_older(launch, args, machine):
        tried.append(launch.options.get("enable_auto_vectorize_v2", True))
        if tried[-1]:
            raise RuntimeError("Stack dump")

    monkeypatch.setattr(compiling, "_compile", crash_unless_older)
    monkeypatch.setattr(compiling, "_need_older_vectoriser", set())
    monkeypatch.setattr(operators, "machine_of", lambda device: machine)
    if soc == "910B":
        with pytest.raises(RuntimeError, match="Stack dump"):
            operator._prepare(plan, torch.device("cpu"))
        assert tried == [True]
    else:
        ((kernel, *_),) = operator._prepare(plan, torch.device("cpu")).launches
        assert kernel.options["enable_auto_vectorize_v2"] is False
        assert tried == [True, False, False]


def test_an_export_for_the_950_tries_the_older_vectoriser_too(board, tmp_path):
    """triton-ascend 3.2.0 does not know that option, so the second try ends before the compiler."""
    op, path = opreg.load("cummax"), tmp_path / "exported.py"
    path.write_text(backend.export(op, [op.variant("float32")], chip("950"))["cummax.py"])
    commands = board("950", "1.2.0")
    with pytest.raises(KeyError, match="enable_auto_vectorize_v2 was specified but unrecognised"):
        runpy.run_path(str(path))["cummax"](torch.zeros(2, 1000), -1)
    assert len(commands) == 1


@pytest.mark.parametrize(("crashes", "last_stage"), [(2, "ConvertLinalgRToBinary"), (99, "Stack dump")])
def test_the_adapter_is_run_again_after_a_crash(board, monkeypatch, crashes, last_stage):
    operator, plan, machine = call_with_tile(512)
    board("910B", "1.2.0")
    run, tries = subprocess.run, []

    def crashing(command, **options):
        if str(command[0]).endswith("triton-adapter-opt"):
            tries.append(command)
            if len(tries) <= crashes:
                raise subprocess.CalledProcessError(-11, command, stderr=f"Stack dump: {command}".encode())
        return run(command, **options)

    monkeypatch.setattr(subprocess, "run", crashing)
    with pytest.raises(Exception, match=last_stage):
        operator.fitting_call(plan, machine)
    assert len(tries) == min(crashes + 1, 12)
