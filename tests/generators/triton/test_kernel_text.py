"""Where statements stand in a kernel, which the interpreter does not mind and a compiler does."""

import ast

import pytest

import opreg
from opreg.op import loads
from opreg_triton import backend

FLAGGED = """\
name: flagged
inputs: {x: "float32[..., H]", weight: "float32[H]"}
attrs: {scaled: {type: bool, default: true}}
outputs: {y: "float32[..., H]"}
semantics: y = where(scaled, layer_norm(x, weight, weight, 1e-5), x)
"""
TOTAL = """\
name: total
inputs: {x: "float32[..., H]"}
outputs: {y: "float32[...]"}
semantics: y = sum(TERM, H)
"""


def kernels_of(op):
    sources = [text for name, text in backend.op_files(op, op.variants).items() if "tests/" not in name]
    nodes = [node for source in sources for node in ast.parse(source).body]
    return {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}


def assigned(node):
    return {name.id for name in ast.walk(node) if isinstance(name, ast.Name) and type(name.ctx) is ast.Store}


def test_a_flag_takes_its_type_before_any_loop():
    kernels = kernels_of(loads(FLAGGED))
    for name in ("flagged_held", "flagged_late", "flagged_cooperative"):
        (loop,) = (node for node in kernels[name].body if isinstance(node, ast.For))
        assert "scaled" in assigned(kernels[name]) - assigned(loop)


@pytest.mark.parametrize("name", ["var_streamed", "var_split_sum_2"])
def test_a_variances_rare_sums_cost_nothing_outside_their_branch(name):
    (loop,) = (node for node in kernels_of(opreg.load("var"))[name].body if isinstance(node, ast.For))
    (branch,) = (node for node in loop.body if isinstance(node, ast.If))
    outside = " ".join(ast.unparse(node) for node in loop.body if node is not branch)
    assert "running_drift" in ast.unparse(branch)
    assert "running_drift" not in outside


@pytest.mark.parametrize("name", ["var", "layer_norm", "group_norm"])
def test_stages_that_decide_by_the_same_partials_add_them_as_totals(name):
    sources = [
        ast.unparse(kernel) for key, kernel in kernels_of(opreg.load(name)).items() if "_split_" in key
    ]
    deciding = [source for source in sources if "is_centred" in source and "n_partials" in source]
    assert len(deciding) == 2
    assert [source.count("tiles.TOTAL") for source in deciding] == [2, 2]
    assert sum("tiles.TOTAL" in source for source in sources) == 2


@pytest.mark.parametrize(
    ("term", "is_masked"),
    [("x * 0.5", False), ("x * 0.5 * x", False), ("x * -2", True), ("x + 0.5", True), ("x * inf", True)],
)
def test_a_sum_needs_no_mask_where_its_padding_stays_zero(term, is_masked):
    source = ast.unparse(kernels_of(loads(TOTAL.replace("TERM", term)))["total_held"])
    assert ("fn.less" in source) == is_masked
