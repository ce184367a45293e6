"""What the walker calls unnamed values, and where it puts a definition's comments."""

import itertools
import re

import pytest

import opreg
from opreg.backend import get_backend
from opreg.emit.generate import render
from opreg.ir.nouns import noun_for
from opreg.op import loads

SPEC = """
name: probe
inputs: {x: "float32[N, H]", w: "float32[N, H]"}
outputs: {y: "float32[N, H]"}
semantics: y = x * cast(%s, float32)
"""


@pytest.mark.parametrize(
    ("value", "noun"),
    [
        ("x * x", "x_squared"),
        ("x - w", "x_minus_w"),
        ("1 - w", "one_minus_w"),
        ("w * 0.3", "scaled_w"),
        ("1 / w", "inverse_w"),
        ("abs(x - w)", "abs_x_minus_w"),
        ("where(x > w, w, 0)", "masked_w"),
        ("(x - w) * (x + w) * (x + 3)", "product"),
        ("sum(x * w, H)", "total"),
        ("sum(sum(x, H) * w, H)", "total"),
        ("sum(x * x, H) + sum(w, H)", "added"),
        ("amax(w - amax(x, H), H)", "highest"),
        ("amax(w, H) - amax(x, H)", "max_w_minus_max_x"),
    ],
)
def test_an_unnamed_value_is_called_after_what_it_computes(value, noun):
    graph = loads(SPEC % value).variants[0].graph
    assert noun_for(graph.stores["y"].args[1], graph) == noun


def test_a_variance_explains_its_steps_and_has_no_numbered_variable():
    op = loads(SPEC % "mean(square(w - mean(w, H)), H)")
    source = get_backend("triton").op_files(op, op.variants)["probe.py"]
    assert not re.findall(r"^ +(?:t\d+|\w*total_\d+) = ", source, re.MULTILINE)
    held = source.split("@triton.jit")[1]
    assert re.findall(r"# (.*)\n +is_huge = ", held) == [
        "The square of a huge mean's error may overflow, so past 2**50 offsets are scaled by 2**-84."
    ]
    assert "drift_by_share_ptr" in source


@pytest.mark.parametrize("backend", ["triton", "pypto", "pto-isa"])
def test_a_step_quotes_no_line_that_only_another_computes(backend):
    (op,) = [each for each in opreg.load("rms_norm").derived if each.name == "rms_norm_backward"]
    texts = [file.text for file in render([op], [get_backend(backend)]).files]
    lines = [line.strip(" #/") for text in texts for line in text.splitlines()]
    pairs = set(itertools.pairwise(line.partition(" = ")[0] for line in lines))
    assert "grad_x" in {first for first, _ in pairs}
    assert ("grad_x", "grad_weight") not in pairs
