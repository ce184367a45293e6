"""What the backend accepts and refuses. None of this needs PyPTO itself."""

import re
from pathlib import Path

import pytest

from opreg.op import load_file, loads
from opreg_pypto import backend

SPECS = Path(__file__).parents[3] / "specs"


def spec(semantics="y = x * x", dtype="float32", tiling="{}"):
    head = f"name: probe\ninputs: {{x: '{dtype}[N, H]'}}\noutputs: {{y: '{dtype}[N, H]'}}"
    return loads(f"{head}\nsemantics: {semantics}\ntiling: {{pypto: {tiling}}}")


def test_the_catalogue_is_refused_only_where_int64_arithmetic_is_needed():
    for op in map(load_file, SPECS.rglob("*.yaml")):
        for variant in op.variants:
            if reason := backend.refusal(op, variant):
                assert re.match(r"PyPTO has no \w+ for int64", reason), (op.name, variant.label)
                assert not {"float16", "float32"} & {*variant.tensors.values()}


@pytest.mark.parametrize(
    ("op", "reason"),
    [
        (spec(tiling="{tile: [8, 60]}"), "must be a multiple of 8"),
        (spec("y = where(x < 0, x, 1)", tiling="{tile: [8, 40]}"), "must be a multiple of 32"),
        (spec(tiling="{view: [48, 64], tile: [32, 32]}"), "not a whole number of tiles"),
        (spec(tiling="{tile: [256, 256]}"), "needs 524288 bytes of the unified buffer, which has 196608"),
        (spec("y = x - sum(x, H)", tiling="{tile: [256, 32]}"), "too large for a reduction"),
        (spec("y = x - sum(x, H)", "int32"), "PyPTO has no sum for int32"),
    ],
)
def test_refusals_give_the_reason(op, reason):
    assert reason in backend.refusal(op, op.variants[0])


@pytest.mark.parametrize(
    ("formula", "is_native"),
    [
        ("where(0 <= x, x, x * w)", True),
        ("where(x > 0, x, x * w)", False),
        ("where(x >= 0, x, x * -w)", False),
    ],
)
def test_prelu_is_found_by_its_graph(formula, is_native):
    op = loads(
        f"name: a\ninputs: {{x: float32, w: float32}}\noutputs: {{y: float32}}\nsemantics: y = {formula}"
    )
    assert ("tile.prelu(" in backend.op_files(op, op.variants)["a.py"]) == is_native


def test_explain_gives_lowering_buffer_and_tiles():
    op = spec("y = x - amax(x, H)", "int8")
    text = "\n".join(backend.explain(op, op.variants[0], "910B4"))
    assert "int8 is carried in int16" in text
    assert "of the 196608 UB bytes" in text
    assert "[64, 151936] along axis 1: view [16, 8192], tile [1, 8192], streamed" in text
