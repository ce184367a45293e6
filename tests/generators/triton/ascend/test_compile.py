"""`opreg compile` and `opreg tune`, on the real compiler."""

import json
import shutil
from functools import partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

import opreg
from opreg.board import chip
from opreg.cli import app
from opreg_triton.ascend import tuning
from opreg_triton.ascend.check import check
from opreg_triton.ascend.workers import for_each_op
from opreg_triton.commands.shared import generated_folder

SPEC = "name: twice\nsummary: s\ninputs: {x: float32}\noutputs: {y: float32}\nsemantics: y = 2 * x\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("specs").mkdir()
    Path("specs/twice.yaml").write_text(SPEC)


def run(*args, status=0):
    result = CliRunner().invoke(app, args)
    assert result.exit_code == status, result.output
    return result


def compiled(*args, status=0):
    return json.loads(run("compile", "twice", "--json", "--sample", *args, status=status).stdout)


def test_tuned_tiles_fit_and_twice_their_size_does_not(project):
    run("tune", "twice", "--soc", "910B")
    assert all(row["ok"] and row["double_buffered"] and not row["scalar_loops"] for row in compiled())

    op, (entry,) = opreg.load("twice"), tuning.read(tuning.PROJECT_FILE).values()
    assert entry.tiles["a2a3"]["flat"] == (16384, 196608)  # loads and stores take turns over three buffers
    scaled = {"flat": 2, "tiles": 1, "strided": 16}
    tiles = {
        name: tile._replace(elements=scaled[name] * tile.elements)
        for name, tile in entry.tiles["a2a3"].items()
    }
    tuning.record(op, "a2a3", {"float32": tiles})
    flat, fitting, strided = compiled(status=1)
    assert (flat["double_buffered"], fitting["double_buffered"]) == (False, True)
    assert "Ascend910B4 has 196,608" in strided["error"]


@pytest.mark.parametrize("options", [[], ["--simt"]])
def test_an_untuned_spec_compiles_for_the_950(project, options):
    assert [row["ok"] for row in compiled("--soc", "950", "--strict", *options)] == [True] * 3


@pytest.mark.parametrize(
    ("options", "message"), [(["--soc", "910B5"], "Did you mean"), (["--simt"], "no SIMT mode")]
)
def test_bad_options(project, options, message):
    assert message in run("compile", "twice", *options, status=2).output


def test_a_gather_is_found_and_marks_a_float_kernel_slow(project, tmp_path):
    op = opreg.load("twice")
    folder = shutil.copytree(generated_folder([op]), tmp_path / "triton_ops")
    source = (folder / "_tiles.py").read_text()
    (folder / "_tiles.py").write_text(source.replace("i3 = flat\n", "i3 = flat % 1000\n"))
    ((flat, *_),) = for_each_op(partial(check, folder=folder, target=chip(), sample=True), [op])
    assert "gather" in flat.answer.scalar_causes
    assert flat.is_slow
