import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import opreg
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.errors import ToolchainError
from opreg.op import loads
from opreg_cpp import backend

SCALE = """
name: {}
inputs: {{x: "float32[N, C]", weight: "float32[C]"}}
outputs: {{y: "float32[N, C]"}}
semantics: y = weight * x
cases: [{{x: [72, 71], weight: [71]}}]
"""
LOOP = "ForEach(kept, x"
RESIZED = "Axes wrong = kept; wrong.values[kept.rank - 1] {}; ForEach(wrong, x"
FAULTS = {
    "wrong_operator": ("= weight * x;", "= weight + x;", "elements are wrong"),
    "dropped_tail": (LOOP, RESIZED.format("&= ~31"), "never written, only the last 7 of axis 1"),
    "wrong_offset": (LOOP, f"weight.first += 1; {LOOP}", "elements are wrong"),
    "overrun": (LOOP, RESIZED.format("+= 1"), "y: written past its end"),
}
AWKWARD = """
name: main
summary: 'Not a comment */ ${X} ] # "中文" ??/ \\'
dtypes: {EOF: [int8, float16]}
inputs: {int: "EOF[NAN]", kept: "EOF[NAN]", Rows: "EOF[NAN]", y_out: "EOF[NAN]", scalar: "EOF[NAN]"}
attrs: {errno: {type: EOF, default: 2}, int8_t: {type: int, default: 1}}
outputs: {y: "EOF[NAN]", ints: "EOF[]"}
semantics: |
  f32 = maximum(int, kept) * errno
  ints = amax(f32, NAN)
  y = where(index(NAN) < int8_t, Rows, y_out) + ints
"""


def test_generated_tests_find_planted_faults_and_pass_awkward_names(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OPREG_TIER", "quick")
    right, wrong = (
        [loads(SCALE.format("all")), loads(AWKWARD)],
        [loads(SCALE.format(name)) for name in FAULTS],
    )
    write_files(tmp_path, render(right + wrong, [backend]).files)
    folder = tmp_path / backend.folder
    for name, (old, new, _) in FAULTS.items():
        text = (folder / "ops" / f"{name}.h").read_text()
        assert old in text
        (folder / "ops" / f"{name}.h").write_text(text.replace(old, new))

    report = backend.test(folder, right)
    assert report.passed["on the CPU"] > 20
    assert not report.failed
    assert backend.test(folder, wrong).failed
    printed = capsys.readouterr().out
    for name, (_, _, explanation) in FAULTS.items():
        failure = re.search(rf"FAILED {name.upper()}_Test.case_float_72x71\n(.*?)repeat with", printed, re.S)
        assert explanation in failure[1]


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
@pytest.mark.slow
def test_half_types_widen_exactly_and_round_to_nearest_even(half):
    cast = opreg.load("cast")
    every = np.arange(2**16, dtype=np.uint16).view(half)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        np.testing.assert_array_equal(cast.run(every, "float32", backend="cpp"), wide)
        ties = ((wide[:-1].astype(float) + wide[1:]) / 2).astype(np.float32)
        edges = np.float32([65519.996, 65520, 65536, 3.4e38, 1e-45])
        x = np.concatenate([wide, edges, ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)])
        got, expected = cast.run(x, half, backend="cpp"), x.astype(half)
    assert np.isnan(got[np.isnan(x)].astype(np.float32)).all()
    assert got[~np.isnan(x)].tobytes() == expected[~np.isnan(x)].tobytes()


def test_integer_division_never_traps():
    lowest = np.iinfo(np.int64).min
    result = opreg.load("floor_divide").run(np.int64([lowest, -7, 1]), np.int64([-1, 2, 0]), backend="cpp")
    assert result[:2].tolist() == [lowest, -4]


def test_an_int64_attribute_keeps_every_bit():
    filled = opreg.load("masked_fill").run(np.int64([0]), np.array([True]), 2**62 + 1, backend="cpp")
    assert filled.tolist() == [2**62 + 1]


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(ToolchainError, match="no-such-compiler was not found"):
        loads(SCALE.format("scale")).run(np.ones((1, 1), np.float32), np.ones(1, np.float32), backend="cpp")


def test_the_manuals_example_builds_and_runs_without_opreg(tmp_path):
    write_files(tmp_path, render(map(opreg.load, ["prelu", "softmax"]), [backend]).files)
    folder, page = tmp_path / backend.folder, Path(__file__).parents[3] / "docs" / "backends" / "cpp.md"
    (folder / "main.cpp").write_text(re.search(r"```cpp\n(.*?)```", page.read_text(), re.S)[1])
    strict = ["-std=c++17", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["c++", *strict, "main.cpp"], cwd=folder, check=True)
    assert subprocess.run([folder / "a.out"], check=False).returncode == 0
