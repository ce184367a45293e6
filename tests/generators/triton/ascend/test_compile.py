"""`opreg compile` and `opreg tune`, on the real compiler."""

import json
import os
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

import opreg
from opreg.board import chip
from opreg.cli import app
from opreg.cli.counts import plan_of
from opreg.op import loads
from opreg.runtime.importing import import_generated
from opreg_triton.ascend import tuning
from opreg_triton.ascend.answers import Question
from opreg_triton.ascend.check import check, compile_report
from opreg_triton.ascend.compiler import Target, compile_, compiler_input, triton_ir
from opreg_triton.ascend.compilers import choose, release
from opreg_triton.ascend.logs import Compiled
from opreg_triton.ascend.specialisations import specialisations
from opreg_triton.ascend.workers import for_each_op
from opreg_triton.commands.shared import generated_folder

SPEC = "name: twice\nsummary: s\ninputs: {x: float32}\noutputs: {y: float32}\nsemantics: y = 2 * x\n"
SELECTING = SPEC.replace("2 * x", "where(is_on, x, 3)") + "attrs: {is_on: bool}\n"
OLDEST_AND_NEWEST = ["--compiler", "1.0.0", "--compiler", "1.2.0"]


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
    run("tune", "twice", "--soc", "910B", *OLDEST_AND_NEWEST)
    rows = compiled(*OLDEST_AND_NEWEST)
    assert [row["compiler"] for row in rows] == ["1.0.0", "1.2.0"] * 3
    assert all(row["ok"] and row["double_buffered"] and not row["scalar_loops"] for row in rows)

    op, (entry,) = opreg.load("twice"), tuning.read(tuning.PROJECT_FILE).values()
    assert entry.tiles["a2a3"]["flat"] == (16384, 196608)  # loads and stores take turns over three buffers
    assert entry.compilers == {"a2a3": "1.0.0 1.2.0"}
    scaled = {"flat": 2, "tiles": 1, "strided": 16}
    tiles = {
        name: tile._replace(elements=scaled[name] * tile.elements)
        for name, tile in entry.tiles["a2a3"].items()
    }
    tuning.record(op, "a2a3", {"float32": tiles}, ["1.2.0"])
    flat, fitting, strided = compiled(status=1)
    assert (flat["double_buffered"], fitting["double_buffered"]) == (False, True)
    assert "Ascend910B4 has 196,608" in strided["error"]
    flat, *_ = compiled("--compiler", "1.0.0", status=1)  # it fails, where the newest gives up a buffer
    assert "UB overflow" in flat["error"]


def test_a_compiler_is_taken_by_path_and_else_from_cann(project, monkeypatch):
    path = release("1.0.0").path
    assert {row["compiler"] for row in compiled()} == {"1.2.0"}
    assert {row["compiler"] for row in compiled("--compiler", str(path))} == {str(path)}
    monkeypatch.setenv("PATH", str(path.parent), prepend=os.pathsep)
    assert {row["compiler"] for row in compiled()} == {"CANN"}
    assert [each.build for each in choose([], chip(), ["1.2.0"])] == ["e4e2ba9841d1"]
    assert choose([], chip("950"), ["1.2.0"]) == [release("1.2.0")]  # this CANN has no such chip


@pytest.mark.parametrize("options", [[], ["--simt"]])
def test_an_untuned_spec_compiles_for_the_950(project, options):
    assert [row["ok"] for row in compiled("--soc", "950", "--strict", *options)] == [True] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--soc", "910B5"], "Did you mean"),
        (["--simt"], "no SIMT mode"),
        (["--compiler", "1.3"], "there is no bishengir-compile at 1.3"),
        (["--compiler", "specs/twice.yaml"], "does not run"),
        (["--compiler", "/bin/true"], "is not Ascend's"),
        (["--compiler", "1.0.0", "--soc", "950"], "too old for the 950"),
    ],
)
def test_bad_options(project, options, message):
    result = CliRunner().invoke(app, ["compile", "twice", *options])
    assert result.exit_code == 2
    assert message in result.output


def test_tune_takes_a_missing_compiler_for_bad_input(project):
    result = CliRunner().invoke(app, ["tune", "twice", "--compiler", "1.3"])
    assert result.exit_code == 2
    assert "there is no bishengir-compile at 1.3" in result.output


def test_a_gather_fails_a_test_run_though_the_op_has_an_int64_input(tmp_path, capsys):
    op = loads(
        SPEC.replace("{x: float32}", "{x: float32, ids: int64}").replace("2 * x", "x + cast(ids, float32)")
    )
    folder = shutil.copytree(generated_folder([op]), tmp_path / "triton_ops")
    assert compile_report(folder, [op]).failed == 0
    source = (folder / "_tiles.py").read_text()
    (folder / "_tiles.py").write_text(source.replace("i3 = flat\n", "i3 = flat % 1000\n"))
    assert compile_report(folder, [op]).failed == 2
    errors = capsys.readouterr().err
    for version in ("1.0.0", "1.2.0"):
        assert re.search(rf"FAILED on Ascend910B4 with {version}: .* flat: slow: .*\(gather\)", errors)


@pytest.mark.parametrize("formula", ["x * rsqrt(mean(x * x, H) + 1e-6)", "softmax(x, H)"])
def test_a_bounded_row_that_is_past_the_tile_compiles_with_one_buffer(formula):
    op = loads(
        "name: bounded\nsummary: s\ninputs: {x: 'float16[..., H]', w: 'float16[H]'}\n"
        "outputs: {y: 'float16[..., H]'}\naxes: {H: {max: 8192}}\n"
        f"semantics: y = {formula} * w\n"
    )
    job = partial(
        check, folder=generated_folder([op]), target=chip(), compilers=[release("1.0.0")], sample=True
    )
    (checked,) = for_each_op(job, [op])
    assert [each.answer.error for each in checked if each.is_slow or not each.answer.ok] == []
    assert [each.answer.double_buffered for each in checked if " rows " in each.kernel] == [True, False]


def faults_with(version, op, folder):
    job = partial(check, folder=folder, target=chip(), compilers=[release(version)], sample=True)
    (checked,) = for_each_op(job, [op])
    return [each.answer.error or each.remarks for each in checked if each.is_slow or not each.answer.ok]


def test_a_selection_by_a_scalar_is_avoided_and_else_reported(tmp_path):
    op = loads(SELECTING)
    folder = shutil.copytree(generated_folder([op]), tmp_path / "triton_ops")
    assert faults_with("1.1.0", op, folder) == []
    (folder / "twice.py").write_text((folder / "twice.py").read_text().replace("fn.choose(", "tl.where("))
    faults = faults_with("1.0.0", op, folder)
    assert [fault.partition(":")[0] for fault in faults] == ["miscompiled by 1.1.0"] * 3


def test_the_call_that_1_1_0_makes_of_such_a_selection_is_reported():
    kernel = next(specialisations(op := loads(SELECTING), generated_folder([op])))
    source = compiler_input(triton_ir(kernel, Target(chip())), Target(chip()))
    planted = re.sub(r"arith\.ori (%\w+), %\w+ : tensor", r"arith.ori \1, \1 : tensor", source)
    assert compile_(planted, Target(chip()), release("1.1.0")).error.startswith("miscompiled:")


def test_a_sum_down_many_columns_fits():
    op = opreg.load("grouped_sigmoid_router").derived[-1]
    kernel = next(specialisations(op, generated_folder([op]), dtypes=["float32"], layouts=["step 1"]))
    assert (kernel.constexprs["BLOCK_K"], kernel.constexprs["AXIS_K"]) == (16, 0)
    assert Question(kernel, Target(chip())).put_to(release("1.0.0")).fits(chip())


def test_each_kernel_of_a_step_is_compiled():
    op = loads("""
        name: pick
        inputs: {table: "float32[V, H]", ids: "int64[N]"}
        outputs: {y: "float32[N]"}
        semantics: y = sum(table[ids], H)
    """)
    found = specialisations(op, generated_folder([op]), layouts=["step 1"])
    names = {each.kernel.__name__.removeprefix("pick_") for each in found}
    assert names == {"held", "streamed", "split_sum", "split_combine"}


@pytest.mark.parametrize(
    ("axes", "shape", "layout"), [("C, L", "4x900", "step 1"), ("L, C", "900x4", "strided")]
)
def test_a_window_is_dense_only_if_the_axis_that_it_covers_is(axes, shape, layout):
    op = loads(f"""
        name: window_sum
        inputs: {{x: "float32[{axes}]"}}
        attrs: {{K: int}}
        outputs: {{y: "float32[]"}}
        semantics: y = sum(gather(gather(x, C, 0), L, index(K) + 3), K)
    """)
    folder = generated_folder([op])
    machine = import_generated(folder, "_machine").Machine("npu", "a2a3", 40)
    plan = plan_of(op, op.variants[0], [f"x={shape}"], {"K": 512})
    (call,) = import_generated(folder, op.name).OPERATOR.calls(plan, machine).values()
    assert call.tiling.layout == layout


def test_tuning_does_not_trust_a_lucky_plan(monkeypatch):
    sizes = [164_896, 164_896, 196_640]
    question = Question(None, Target(chip()))

    def put_to(compiler, repeat=0):
        error = "UB overflow" if sizes[repeat] > chip().ub_bytes else None
        return Compiled(error, ub_bytes=sizes[repeat], double_buffered=True)

    monkeypatch.setattr(question, "put_to", put_to)
    assert question.worst_answer(release("1.0.0")).ub_bytes == 196_640


@pytest.mark.parametrize(
    ("version", "overflows", "outcome"),
    [
        ("1.0.0", 0, (True, False)),
        ("1.0.0", 19, (True, True)),
        ("1.0.0", 20, (False, False)),
        ("1.2.0", 1, (False, False)),
    ],
)
def test_a_kernel_fails_only_if_no_plan_fits(version, overflows, outcome, monkeypatch):
    def put_to(compiler, repeat):
        return Compiled("UB overflow", 196_640) if repeat < overflows else Compiled(None, 164_896)

    monkeypatch.setattr(question := Question(None, Target(chip())), "put_to", put_to)
    answer, is_crowded = question.best_answer(release(version))
    assert (answer.ok, is_crowded) == outcome


def test_a_single_element_may_be_stored_as_int8():
    op = loads("""
        name: put
        inputs: {base: "int8[A]", at: "int64[M]", x: "int8[M]"}
        outputs: {y: {updates: base}}
        semantics: y = scatter(base, A, at, x)
    """)
    assert 0 in [kernel.constexprs["RANK"] for kernel in specialisations(op, generated_folder([op]))]
    assert faults_with("1.0.0", op, generated_folder([op])) == []


def test_comparisons_of_int64_are_vector_code():
    spec = SPEC.replace("{x: float32}", "{x: float32, a: int64, b: int64}")
    op = loads(spec.replace("2 * x", "where((a >= 0) & (a < b) | (b == 7), x, 0)"))
    assert faults_with("1.0.0", op, generated_folder([op])) == []
