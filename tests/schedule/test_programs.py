from textwrap import dedent

import pytest

import opreg
from opreg.op import loads
from opreg.schedule import Finish, Fold, Let, Loop, Scan, Start, Store, schedule
from opreg.schedule.program import reads
from opreg.spec.catalogue import Catalogue

RUNNING_SCALE = """
name: running_scale
inputs: {x: "float32[N, H]", scale: "float32[N]"}
outputs: {y: "float32[N, H]", s: "float32[N]"}
semantics: |
  s = 0.9 * scale + 0.1 * amax(abs(x), H)
  y = x / s
"""


def schedule_of(op):
    loaded = loads(op) if "\n" in op else opreg.load(op)
    return schedule(loaded.variants[-1].graph)


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("add", ["elements"]),
        ("prelu", ["N", "C", "rest"]),
        ("rms_norm", ["rows", "H"]),
        ("softmax", ["rows", "dim"]),
        ("group_quant", ["rows", "group_size"]),
        ("rope", ["rows", "H"]),
        ("tril", ["rows", "R", "C"]),
    ],
)
def test_axes_that_nothing_tells_apart_are_one_group(name, groups):
    assert [group.name for group in opreg.load(name).signature.groups] == groups


def test_a_held_row_loads_what_does_not_change_once():
    assert str(schedule_of("rms_norm").held) == dedent("""\
        load weight
        for each tile of rows, holding H:
          load x
          sum
          store y""")


def test_a_streamed_row_has_a_loop_for_each_level_of_reductions():
    assert [[node.op for node in loop.reductions] for loop in schedule_of("softmax").reducing] == [
        ["amax"],
        ["sum"],
    ]


def test_reductions_that_do_not_wait_for_each_other_share_a_loop():
    spec = RUNNING_SCALE.replace("amax(abs(x), H)", "(amax(x, H) - amin(x, H))")
    assert [[node.op for node in loop.reductions] for loop in schedule_of(spec).reducing] == [
        ["amax", "amin"]
    ]


def test_a_split_row_stores_its_own_result_after_every_share_has_read_its_inputs():
    assert str(schedule_of(RUNNING_SCALE).split) == dedent("""\
        for each tile of N, shares:
          for each tile of this share of H:
            load x
            amax
          store highest_by_share
        for each tile of N, shares:
          for each tile of partials:
            load highest_by_share
            amax
          load scale
          for each tile of this share of H:
            load x
            store y
        for each tile of N:
          for each tile of partials:
            load highest_by_share
            amax
          load scale
          store s""")


@pytest.mark.parametrize(
    ("bound", "names"),
    [(4096, ["held"]), (4097, ["held", "streamed"]), (65536, ["held", "streamed", "split"])],
)
def test_a_bound_leaves_out_the_programs_that_cannot_be_needed(bound, names):
    bounded = schedule_of(RUNNING_SCALE + f"axes: {{H: {{max: {bound}}}}}")
    assert [program.name for program in bounded.programs(4096, shortest_split=65536)] == names


def check_block(statements, known, accumulators, stored):
    has_stored = False
    for statement in statements:
        assert known.issuperset(node for node in reads(statement) if node.op != "const")
        match statement:
            case Let(node) | Scan(node):
                assert node not in known and not has_stored
                known.add(node)
            case Start(node) if node.op == "carried":
                known.add(node)
            case Start(node):
                accumulators[node] = 0
            case Fold(node):
                accumulators[node] += 1
            case Finish(node):
                assert accumulators.pop(node) == 1
                known.add(node)
            case Store(port):
                stored.append(port)
                has_stored = True
            case Loop(_, body):
                assert not has_stored
                check_block(body, set(known), accumulators, stored)


def catalogue_schedules():
    for name in Catalogue().names():
        for step in opreg.load(name).steps:
            *_, graph = step.graphs.values()
            yield name, schedule(graph)
            if graph.leaves("amax") or graph.leaves("amin"):
                yield name, schedule(graph, online=True)


def test_every_program_of_the_catalogue_is_well_formed():
    for name, programs in catalogue_schedules():
        for program in programs.programs():
            stored = []
            for stage in program.stages:
                temporaries = {temporary.port for temporary in program.temporaries}
                assert temporaries & {node.value for node in stage.graph.leaves("load")} <= set(stored), name
                check_block(stage.prologue + stage.body, set(), {}, stored)
            assert sorted(stored) == sorted([*programs.graph.stores, *temporaries]), name
