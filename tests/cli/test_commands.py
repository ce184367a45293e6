import json
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import opreg
from opreg.runtime.tensor_files import read_tensors, write_tensors


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_run_reads_and_writes_both_formats(opreg_cli, suffix):
    write_tensors(Path(f"in{suffix}"), {"input": np.array([[1, 2], [3, 4]], ml_dtypes.bfloat16)})
    opreg_cli(f"run sum --backend numpy in{suffix} out{suffix} --attr dim=0 --attr keepdim=True")
    y = read_tensors(Path(f"out{suffix}"))[0]["y"]
    assert (y.dtype, y.tolist()) == (ml_dtypes.bfloat16, [[4, 6]])


def test_run_takes_words_and_names_an_index_out_of_range(opreg_cli):
    scores = np.float32([[1, 2], [3, 4]])
    write_tensors(Path("in.npz"), {"input": scores, "target": np.int64([1, 0])})
    opreg_cli("run nll_loss in.npz out.npz --attr reduction=none")
    assert read_tensors(Path("out.npz"))[0]["loss"].tolist() == [-2, -3]
    write_tensors(Path("in.npz"), {"input": scores, "target": np.int64([1, 2])})
    assert "index 2 is out of range" in opreg_cli("run nll_loss in.npz out.npz", 2)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run relu in.npz in.npz", "holds the inputs"),
        ("run relu in.npz out.txt", "must end in"),
        ("run relu junk.npz out.npz", "cannot read tensors"),
        ("run prelu in.npz out.npz", "no input or attribute `input`"),
        ("run relu in.npz out.npz", "input is float64"),
        ("run relu in.npz out.npz --backend tritn", "did you mean `triton`"),
        ("gen", "name some ops"),
        ("gen prelo", "did you mean `prelu`"),
        ("explain prelu --soc 911", "911"),
        ("new ../up", "not a name"),
    ],
)
def test_bad_input_has_status_2_and_writes_nothing(opreg_cli, command, cause):
    np.savez("in.npz", input=np.ones(3))
    Path("junk.npz").write_text("junk")
    assert cause in opreg_cli(command, 2)
    assert sorted(os.listdir()) == ["in.npz", "junk.npz"]


def test_list_gives_each_backend_s_dtypes(opreg_cli):
    rows = {row["name"]: row["backends"] for row in json.loads(opreg_cli("list --json --backend numpy"))}
    assert len(rows) == 172
    assert rows["half2float"] == {"numpy": ["float16"]}


def test_explain_shows_the_formula_the_lowering_and_the_refusals(opreg_cli):
    assert "atan2 on float32 follows its definition" in opreg_cli("explain atan2 --backend pto-isa --soc 950")
    assert "refused: " in opreg_cli("explain mul --backend pypto --dtype i64")


def test_explain_shows_the_steps_of_the_chosen_dtype(opreg_cli):
    command = "explain index_add --backend numpy --dtype"
    assert "of step 3" in opreg_cli(f"{command} float16")
    assert "of step 3" not in opreg_cli(f"{command} float32")


def test_explain_defines_a_term_once_below_its_first_use(opreg_cli):
    paragraphs = opreg_cli("explain rms_norm --backend triton --dtype float32").split("\n\n")
    for term in ("held", "streamed", "split", "tile", "UB"):
        first, *others = [paragraph for paragraph in paragraphs if term in paragraph]
        assert f"* {term}: " in first
        assert not any(f"* {term}: " in other for other in others)


def test_init_and_new_replace_nothing(opreg_cli):
    Path("tox.ini").write_text("mine")
    opreg_cli("init")
    opreg_cli("new mine --like rms_norm")
    spec = Path("specs/mine.yaml").read_text()
    opreg_cli("new mine", 2)
    assert (Path("tox.ini").read_text(), Path("specs/mine.yaml").read_text()) == ("mine", spec)
    assert opreg.load("mine").variants[0].graph == opreg.load("rms_norm").variants[0].graph


@pytest.mark.parametrize(
    ("environment", "package"),
    [
        ("cpu-ref", "torch==2.13.0"),
        ("npu-pto", "pypto==0.2.0"),
        ("npu-triton", "pybind11"),
        ("gpu-triton", "torch>=2.11"),
    ],
)
def test_tox_accepts_the_file_that_init_writes(opreg_cli, monkeypatch, environment, package):
    monkeypatch.delenv("OPREG_TORCH", raising=False)
    opreg_cli("init")
    command = [sys.executable, "-m", "tox", "config", "-e", environment, "-k", "pass_env", "deps"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert {"PTO_ISA_PATH", "PTO_TILE_LIB_CODE_PATH", "PYTEST_*", package} <= set(shown)
    assert sum(word.startswith("torch") for word in shown) == 1


def test_test_generates_an_edited_spec_first_and_fails_where_nothing_ran(opreg_cli, monkeypatch):
    monkeypatch.setenv("PYTEST_XDIST_AUTO_NUM_WORKERS", "0")
    opreg_cli("init")
    assert "nothing ran" in opreg_cli("test --backend numpy", 1)
    opreg_cli("new mine")
    opreg_cli("gen mine --backend numpy")
    Path("specs/mine.yaml").write_text(Path("specs/mine.yaml").read_text().replace("+ bias", "- bias"))
    assert "FAILED" in opreg_cli("test mine --backend numpy", 1)


OUTSIDE_BACKEND = """
from opreg.backend import Backend, Report


class Listing(Backend):
    name = folder = "listing"

    def op_files(self, op, variants):
        return {f"{op.name}.txt": f"{variants[0].graph}\\n"}

    def run(self, op, folder, inputs, attrs, outputs):
        raise NotImplementedError

    def test(self, folder, ops):
        return Report()


backend = Listing()
"""
OUTSIDE_PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "opreg_listing"
version = "1"
entry-points."opreg.backends".listing = "opreg_listing:backend"
"""


def test_an_outside_backend_comes_in_through_the_entry_point(tmp_path):
    (tmp_path / "opreg_listing").mkdir()
    (tmp_path / "opreg_listing" / "__init__.py").write_text(OUTSIDE_BACKEND)
    (tmp_path / "pyproject.toml").write_text(OUTSIDE_PROJECT)
    work = tmp_path / "work"
    work.mkdir()
    for command in (
        "pip install -q --no-build-isolation --no-index --target site ..",
        "opreg gen neg --backend listing",
    ):
        subprocess.run(
            [sys.executable, "-m", *command.split()],
            cwd=work,
            env={**os.environ, "PYTHONPATH": "site"},
            check=True,
        )
    assert "neg(%0)" in (work / "generated" / "listing" / "neg.txt").read_text()


@pytest.mark.parametrize("backend", ["triton", "pypto", "pto-isa"])
def test_a_required_board_that_is_missing_is_named_once(opreg_cli, monkeypatch, backend):
    monkeypatch.setenv("OPREG_REQUIRE_NPU", "1")
    monkeypatch.setitem(sys.modules, "torch_npu", None)
    output = opreg_cli(f"test half2float --backend {backend}", 1)
    assert f"{backend}: OPREG_REQUIRE_NPU is set, but torch_npu is not installed" in output
    assert f"{backend}: nothing ran, 1 FAILED" in output
