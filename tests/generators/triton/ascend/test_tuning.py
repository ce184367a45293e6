"""When a tuning entry applies, and when it lapses."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import opreg
from opreg.functions import FUNCTIONS
from opreg.ir import Graph
from opreg.op import loads
from opreg.spec.catalogue import CATALOGUE
from opreg_triton.ascend import fingerprint, planner, search, tuning, workers
from opreg_triton.ascend.planner import layouts_of
from opreg_triton.commands.tune import tune

VERSION_1 = Path(__file__).with_name("tiles-version-1.json")  # as opreg 0.1.0 wrote it; never regenerate it
# Their float definitions or formulas have changed since.
CHANGED = {f"{name} float16" for name in ("cos", "fmod", "layer_norm", "remainder", "sin", "tan", "var")}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tuning, "CATALOGUE", tmp_path / "none")
    tuning.PROJECT_FILE.parent.mkdir()
    shutil.copy(VERSION_1, tuning.PROJECT_FILE)
    yield
    fingerprint._of_definition.cache_clear()


def applies(key):
    name, label = key.split()
    op = opreg.load(name)
    variant = op.variant(label)
    return bool(tuning.recorded(op, variant, "a2a3") or tuning.of_version_1(op, variant, "a2a3"))


def redefine(monkeypatch, name, **definitions):
    monkeypatch.setitem(FUNCTIONS, name, replace(FUNCTIONS[name], **definitions))
    fingerprint._of_definition.cache_clear()


def test_an_entry_applies_under_the_long_label_that_version_1_wrote():
    text = tuning.PROJECT_FILE.read_text()
    tuning.PROJECT_FILE.write_text(text.replace('"rms_norm float16"', '"rms_norm float16-float16"'))
    assert "rms_norm float16" not in tuning.read(tuning.PROJECT_FILE)
    assert applies("rms_norm float16")


def test_a_file_of_version_1_applies_however_graphs_are_printed(monkeypatch):
    monkeypatch.setattr(Graph, "__str__", lambda graph: "another printing")
    assert {key for key in tuning.read(VERSION_1) if not applies(key)} == CHANGED


@pytest.mark.parametrize("is_retuned", [False, True])
def test_an_entry_lapses_with_a_definition_that_it_uses_at_any_depth(monkeypatch, is_retuned):
    for op in map(opreg.load, ["remainder", "rms_norm"] if is_retuned else []):
        tuning.record(op, "a2a3", {v.label: {"flat": tuning.Tile(64, 1024)} for v in op.variants}, ["1.0.0"])
    assert applies("remainder int32")
    redefine(monkeypatch, "fmod", integers="return a - b")  # remainder calls it
    assert not applies("remainder int32")
    assert applies("rms_norm float16")


def test_comments_in_a_definition_do_not_count(monkeypatch):
    redefine(monkeypatch, "tanh", floats=FUNCTIONS["tanh"].floats.rstrip() + "  # a remark")
    assert applies("tanh float16")


def test_tuning_one_op_keeps_the_older_entries():
    op, before = opreg.load("neg"), tuning.read(VERSION_1)
    tuning.record(
        op, "a5", {variant.label: {"flat": tuning.Tile(64, 1024)} for variant in op.variants}, ["1.2.0"]
    )
    assert {key: tuning.read(tuning.PROJECT_FILE)[key] for key in before} == before


def test_version_1_gives_no_tile_that_the_oldest_compiler_refused_the_catalogue(monkeypatch):
    def tiles(choose):
        found = {}
        for key in tuning.read(VERSION_1).keys() - CHANGED:
            op = opreg.load(key.split()[0])
            variant = op.variant(key.split()[1])
            for layout in layouts_of(op):
                if tile := choose(op, variant, layout):
                    found[key, layout] = tile.elements
        return found

    given = tiles(lambda op, variant, layout: planner.planned_tile(op, variant, layout, "a2a3"))
    monkeypatch.setattr(tuning, "CATALOGUE", CATALOGUE)
    fitting = tiles(lambda op, variant, layout: tuning.recorded(op, variant, "a2a3").get(layout))
    assert len(fitting) > 30
    assert [key for key in fitting if given[key] > fitting[key]] == []
    assert given["sigmoid float16", "flat"] == 4096  # the file says 16384, which overflows under 1.0.0


def test_a_spec_tile_that_version_1_allowed_is_not_refused():
    op = loads(next(CATALOGUE.rglob("sigmoid.yaml")).read_text() + "tiling: {triton: {tile: [16384]}}\n")
    variant = op.variant("float16")
    assert planner.refusal(op, variant) is None
    assert planner.tile_elements(op, variant, "flat", "a2a3") == 4096


@pytest.mark.parametrize("name", ["bmm", "embedding"])
def test_an_op_with_steps_can_be_tuned(monkeypatch, name):
    """The search itself is left out, since it takes many runs of the compiler."""
    monkeypatch.setattr(search, "largest_tile", lambda trials, chip, guess: tuning.Tile(512, 1))
    monkeypatch.setattr(workers, "for_each_op", lambda job, ops, jobs: map(job, ops))
    tune([name], soc=["910B"], compiler=["1.0.0"])
    op = opreg.load(name)
    assert planner.tile_elements(op, op.variants[0], "step 1", "a2a3") == 512
