import pytest

import opreg
from opreg.schedule import schedule
from opreg.spec.catalogue import Catalogue


@pytest.mark.parametrize(
    ("name", "reductions", "stores_elements"),
    [("add", [], True), ("sum", [["sum"]], False), ("softmax", [["amax"], ["sum"]], True)],
)
def test_each_level_of_reductions_is_one_pass(name, reductions, stores_elements):
    plan = schedule(opreg.load(name).variant("float32").graph)
    assert [[node.op for node in each.reductions] for each in plan.reducing] == reductions
    assert bool(plan.storing.body) == stores_elements


def test_a_pass_uses_only_row_values_and_what_it_computes_itself():
    for name in Catalogue().names():
        graph = opreg.load(name).variants[0].graph
        plan, per_row = schedule(graph), set()
        for each in (*plan.reducing, plan.storing):
            at_hand = set(per_row)
            for node in (*each.before, *each.body, *each.reductions):
                assert at_hand.issuperset(node.args), name
                at_hand.add(node)
            per_row |= {*each.before, *each.reductions}
        assert at_hand.issuperset(graph.stores.values()), name


def test_an_op_gets_only_the_layouts_that_it_needs():
    assert opreg.load("rms_norm").signature.layouts == ("rows", "strided")
    assert opreg.load("softmax").signature.layouts == ("rows", "columns", "strided")
