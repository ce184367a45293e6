from dataclasses import replace

import opreg
from opreg.ir.remembering import remembered


def test_equal_graphs_share_a_result_unless_their_names_differ():
    calls = []

    @remembered
    def last_name(graph):
        calls.append(graph)
        return graph.nodes[-1].name

    op = opreg.load("silu")
    half, single = op.variant("float16").graph, op.variant("float32").graph
    last = single.nodes[-1]
    renamed = single.with_copies({node: node for node in single.nodes} | {last: replace(last, name="other")})
    assert half == single == renamed
    assert [last_name(graph) for graph in (half, single, renamed)] == [last.name, last.name, "other"]
    assert len(calls) == 2
