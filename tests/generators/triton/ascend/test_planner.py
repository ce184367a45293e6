import json

import pytest

import opreg
from opreg.board import chip
from opreg.errors import SpecError
from opreg.op import loads
from opreg_triton.ascend import planner, tuning
from opreg_triton.ascend.compiler import CompileError
from opreg_triton.ascend.logs import Compiled
from opreg_triton.ascend.planner import layouts_of
from opreg_triton.ascend.search import largest_tile
from opreg_triton.ascend.tuning import Tile

SPEC = "name: twice\nsummary: s\ninputs: {x: float32}\noutputs: {y: float32}\nsemantics: y = 2 * x\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flat_tile(op, arch="a2a3"):
    return planner.tile_elements(op, op.variants[0], "flat", arch)


def record(op, arch, elements):
    tuning.record(op, arch, {op.variants[0].label: {"flat": Tile(elements, 16 * elements)}}, ["1.0.0"])


def test_a_recorded_tile_holds_until_the_formula_changes():
    op, changed = loads(SPEC), loads(SPEC.replace("2 * x", "exp(x)"))
    estimated = flat_tile(changed)
    record(op, "a2a3", 8192)
    record(op, "a5", 16384)
    assert (flat_tile(op), flat_tile(op, "a5"), flat_tile(changed)) == (8192, 16384, estimated)
    assert estimated < 8192


def test_a_spec_tile_is_used_if_it_fits_and_refused_in_bytes_if_not():
    small, large = (loads(SPEC + f"tiling: {{triton: {{tile: [{n}, 32]}}}}") for n in (8, 2048))
    assert (flat_tile(small), planner.refusal(small, small.variants[0])) == (256, None)
    record(large, "a2a3", 8192)
    refusal = planner.refusal(large, large.variants[0])
    assert "needs about 1,048,576 bytes" in refusal
    assert "has 196,608" in refusal


@pytest.mark.parametrize(
    "text",
    [
        "<<<<<<< HEAD",
        json.dumps({"version": 99, "entries": {}}),
        '{"version": 1, "entries": {"a b": {"fingerprint": "", "tiles": {"a5": {"flat": [100, 1]}}}}}',
    ],
)
def test_a_broken_tuning_file_is_named(text):
    tuning.PROJECT_FILE.parent.mkdir()
    tuning.PROJECT_FILE.write_text(text)
    with pytest.raises(SpecError, match=r"ascend-tiles\.json.*opreg tune"):
        flat_tile(loads(SPEC))


def test_no_estimate_passes_what_the_compiler_allowed_the_catalogue():
    compared = 0
    for name in {key.partition(" ")[0] for key in tuning.read(tuning.CATALOGUE / tuning.FILE_NAME)}:
        op = opreg.load(name)
        for variant, arch in ((variant, arch) for variant in op.variants for arch in planner.UB_BYTES):
            allowed = tuning.recorded(op, variant, arch) or tuning.of_version_1(op, variant, arch)
            for layout, tile in allowed.items():
                assert layout in layouts_of(op)
                assert planner.estimate(op, variant, layout, arch).elements <= tile.elements, (name, layout)
                compared += 1
    assert compared > 2000


def needing(*bytes_per_element):
    """Kernels that, like the compiler, fall back to one buffer before they overflow."""

    def answer(needed):
        if needed <= chip().ub_bytes:
            return Compiled(None, needed, double_buffered=True)
        return Compiled(None if needed // 2 <= chip().ub_bytes else "overflow", needed // 2)

    return lambda elements: [lambda each=each: answer(each * elements) for each in bytes_per_element]


@pytest.mark.parametrize("guess", [32, 2048, 4096, 65536])
def test_the_search_finds_the_last_double_buffered_size_of_the_worst_kernel(guess):
    assert largest_tile(needing(16, 40, 24), chip(), guess) == Tile(4096, 40 * 4096)


def test_the_search_stops_at_an_error_that_is_no_overflow():
    with pytest.raises(CompileError, match="no such dtype"):
        largest_tile(lambda elements: [lambda: Compiled("no such dtype")], chip(), 1024)
