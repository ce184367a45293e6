"""`opreg explain --shape`. The expected counts are worked out by hand."""

import math
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from opreg import load
from opreg.board import chip
from opreg.cli import app
from opreg.cli.common import select_backends
from opreg.cli.counts import plan_of
from opreg.costs import Tiled, costs
from opreg.dtypes import ITEMSIZE
from opreg.op import loads
from opreg.runtime.dispatch import step_plans
from opreg.schedule import schedule

SCALED = loads("""
name: scaled
inputs: {x: "float16[N, H]", w: "float16[H]"}
outputs: {y: "float16[N, H]"}
semantics: y = x * w * sum(x, H)
""")
X, W = 6 * 1000 * 2, 1000 * 2  # bytes


def counted(op, shapes, program, tiles, **details):
    plan = plan_of(op, op.variants[0], shapes, {})
    ((_, own),) = step_plans(op.signature, plan)
    programs = schedule(op.steps[0].graphs[op.variants[0]])
    return costs(plan, [Tiled(getattr(programs, program), own, tiles, **details)])


def test_a_held_row_is_read_once_and_a_weight_once_by_each_busy_core():
    found = counted(SCALED, ["6x1000"], "held", {("N",): 2}, cores=40)
    (launch,) = found.launches
    assert (found.least_bytes, found.elements) == (2 * X + W, 6000)
    assert (launch.bytes_moved, launch.busy_cores) == (2 * X + 3 * W, 3)
    assert launch.lane_operations == 5 * 6000 + 3 * 1000  # two products, a sum, and the conversions


def test_a_streamed_row_is_read_in_each_loop_and_a_weight_for_each_tile_of_rows():
    (launch,) = counted(SCALED, ["6x1000"], "streamed", {("N",): 1, ("H",): 256}, cores=4).launches
    assert (launch.bytes_moved, launch.busy_cores) == (3 * X + 6 * W, 4)


def test_a_streamed_row_is_read_once_if_a_core_keeps_all_its_tiles():
    def moved(kept):
        found = counted(SCALED, ["6x1000"], "streamed", {("N",): 1, ("H",): 256}, cores=4, kept_tiles=kept)
        return found.launches[0].bytes_moved

    assert (moved(7), moved(8)) == (3 * X + 6 * W, 2 * X + 4 * W)


def test_each_share_of_a_split_row_writes_one_result_and_reads_them_all():
    first, second = counted(
        SCALED, ["6x1000"], "split", {("N",): 1, ("H",): 256}, cores=40, shares=2
    ).launches
    assert (first.bytes_moved, first.busy_cores) == (X + 6 * 2 * 4, 12)
    assert second.bytes_moved == 2 * X + 6 * W + 6 * 2 * 2 * 4


def test_only_the_gathered_rows_of_a_table_count():
    op = loads("""
name: looked_up
inputs: {ids: "int32[N]", table: "float32[V, D]"}
outputs: {y: "float32[N, D]"}
semantics: y = table[ids]
""")
    found = counted(op, ["ids=3", "table=100x8"], "held", {("N",): 1, ("D",): 4}, cores=40)
    assert found.least_bytes == 3 * 4 + 2 * 3 * 8 * 4
    assert found.launches[0].bytes_moved == found.least_bytes + 3 * 4  # each half of a row reads its index


def test_a_product_reads_an_operand_again_for_each_tile_of_the_other():
    op = loads("""
name: product
inputs: {a: "float16[M, K]", b: "float16[K, N]"}
outputs: {y: "float16[M, N]"}
semantics: y = dot(a, b, K)
""")
    tiles = {("M",): 32, ("N",): 16, ("K",): 8}
    (launch,) = counted(op, ["a=64x64", "b=64x64"], "streamed", tiles, cores=20).launches
    assert (launch.bytes_moved, launch.busy_cores) == ((4 + 2 + 1) * 64 * 64 * 2, 8)
    assert launch.lane_operations == 64 * 64  # the matrix unit takes halves as they are


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("--shape 0x8", 0, "nothing is launched"),
        ("--shape 8,4", 2, "write it as 8x4096"),
        ("--shape y=8x4", 2, "no input `y`"),
        ("--shape x=8x4 --shape weight=5", 2, "weight"),
        ("--shape 8x4 --attr epsilon=1", 2, "no attribute `epsilon`"),
        ("--attr eps=1", 2, "needs --shape"),
        ("--shape 8x4 --backend cpp", 0, "does not run on Ascend"),
    ],
)
def test_the_command(arguments, status, said):
    result = CliRunner().invoke(app, f"explain rms_norm {arguments}")
    assert (result.exit_code, said in result.output) == (status, True), result.output


@pytest.mark.parametrize(
    ("call", "status", "said"),
    [
        ("topk --shape 100x256", 2, "attribute k is required"),
        ("topk --shape 100x256 --attr k=8", 0, "input float16[100, 256], values float16[100, 8]"),
        ("group_norm --shape 8x64x7x7 --attr num_groups=8", 0, "input float16[8, 64, 7, 7]"),
        ("rope --shape 2x8x16x64", 0, "x float16[2, 8, 16, 64]"),
        ("matmul --shape 16x64x32", 0, "input float16[16, 64], other float16[64, 32]"),
        ("softmax --shape 4x64 --attr dim=5", 2, "dim is 5"),
    ],
)
def test_a_shape_without_a_name(call, status, said):
    result = CliRunner().invoke(app, f"explain {call} --backend triton")
    assert (result.exit_code, said in result.output) == (status, True), result.output


def test_a_call_past_one_backends_limit_is_counted_on_the_others():
    output = CliRunner().invoke(app, "explain softmax --shape 16384x151936", catch_exceptions=False).output
    assert "pypto: refused: x has 2489319424 elements" in output
    assert "triton: 1.50 times" in output


@pytest.mark.parametrize(
    "call",
    [
        "rms_norm --shape 4096x1024",
        "embedding --shape input=4096 --shape weight=32000x1024",
        "rms_norm_backward --shape 4096x1024",
        "linear --shape input=512x512 --shape weight=512x512",
    ],
)
def test_each_ascend_backend_counts_and_none_moves_less_than_the_least(call):
    output = CliRunner().invoke(app, f"explain {call}", catch_exceptions=False).output
    ratios = dict(re.findall(r"^(\S+): (\S+) times the least", output, re.MULTILINE))
    assert ratios.keys() == {"triton", "pypto", "pto-isa"}
    assert min(map(float, ratios.values())) >= 1


def times_read(name, shapes, backends, label="float16", **attrs):
    """By backend, the bytes that a call moves beside its outputs, over those of its inputs."""
    op = load(name)
    plan = plan_of(
        op, next(each for each in op.variants if each.label.startswith(label)), shapes.split(), attrs
    )

    def size(operands):
        views = [plan.tensors[each.name] for each in operands if each.name not in plan.constants]
        return sum(math.prod(view.shape) * ITEMSIZE[view.dtype] for view in views)

    found = {}
    for backend in select_backends(backends):
        launches = costs(plan, backend.tiled(op, plan, chip("910B"))).launches
        moved = sum(launch.bytes_moved for launch in launches)
        found[backend.name] = (moved - size(op.signature.outputs)) / size(op.signature.inputs)
    return found


def test_on_triton_the_queries_and_the_keys_share_one_load_of_a_token_s_angles():
    op, shapes = load("rope_qk"), ["q=320x64x128", "k=320x1x128", "positions=320", "cos_sin_cache=4096x128"]
    plan = plan_of(op, op.variant("float16-int32"), shapes, {})
    (triton,) = select_backends(["triton"])
    (launch,) = costs(plan, triton.tiled(op, plan, chip("910B"))).launches
    assert launch.bytes_moved == 320 * (2 * 65 * 128 * 2 + 128 * 2 + 4)


@pytest.mark.parametrize("tokens", [320, 5000])
def test_they_do_so_too_where_the_angles_are_given_for_each_token(tokens):
    op = load(Path(__file__).parents[1] / "examples/serving/specs/rope_qk_halves.yaml")
    shapes = [f"query={tokens}x16x64", f"key={tokens}x1x64", f"cos_sin={tokens}x64"]
    plan = plan_of(op, op.variant("float16"), shapes, {})
    (triton,) = select_backends(["triton"])
    (launch,) = costs(plan, triton.tiled(op, plan, chip("910B"))).launches
    assert launch.bytes_moved == tokens * (2 * 17 + 1) * 64 * 2


@pytest.mark.parametrize("width", [4096, 7000, 8192])
def test_a_row_of_up_to_8192_halves_is_read_once(width):
    found = times_read("add_rms_norm_quant", f"4096x{width}", ["triton", "pypto", "pto-isa"])
    assert max(found.values()) <= 1.15


@pytest.mark.parametrize(
    ("name", "label", "shapes"),
    [
        ("layer_norm", "float16-float32", "4096x8192"),
        ("cross_entropy", "float16-none", "input=4096x8192 target=4096 weight=8192"),
        ("add_rms_norm_backward_x", "float16-float32", "4096x8192"),
        ("gated_layer_norm_rms_backward_z", "float16-float32", "4096x1x8192"),
    ],
)
def test_pto_isa_keeps_such_a_row_beside_its_weights(name, label, shapes):
    assert times_read(name, shapes, ["pto-isa"], label)["pto-isa"] <= 1.05


@pytest.mark.parametrize(("name", "reads"), [("argmax", 1), ("var", 1), ("log_softmax", 2)])
def test_a_long_row_is_read_once_to_reduce_it_and_again_to_store_it(name, reads):
    found = times_read(name, "64x151936", ["triton", "pto-isa"], dim=-1)
    assert found == pytest.approx({"triton": reads, "pto-isa": reads}, abs=0.01)
    positions = 4 / (16 * 2) if name == "argmax" else 0  # int32, for a view of 16 rows of halves
    assert times_read(name, "64x151936", ["pypto"], dim=-1)["pypto"] == pytest.approx(
        reads + positions, rel=0.01
    )


@pytest.mark.parametrize(("name", "positions"), [("argmin", 1 / 16), ("amax", 0)])
def test_so_is_a_long_row_of_integers(name, positions):
    found = times_read(name, "64x151936", ["triton", "pypto", "pto-isa"], "int32", dim=-1)
    assert found == pytest.approx({"triton": 1, "pypto": 1 + positions, "pto-isa": 1}, abs=0.01)
