"""What the launcher plans for a GPU, which needs none. test_launcher.py runs these under CUDA's schedule."""

import ast
import random
import sys
from types import SimpleNamespace

import pytest

import opreg
from opreg.emit.generate import render
from opreg.emit.writer import write_files
from opreg.runtime.dispatch import View, bind, dense_strides
from opreg_triton import backend
from opreg_triton.loading import choose_device, function_of

OPS = ["add", "layer_norm", "rms_norm", "rope", "softmax", "sum"]


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    choose_device()
    folder = tmp_path_factory.mktemp("generated")
    write_files(folder, render(map(opreg.load, OPS), [backend]).files)
    return {name: function_of(folder / backend.folder, name) for name in OPS}


def h100_for(operator):
    return sys.modules[type(operator).__module__].Machine("cuda", "cuda", 132)


@pytest.mark.parametrize(
    ("name", "shapes", "most"),
    [
        ("add", lambda n: [(n, 4096), (4096,)], 3),
        ("rope", lambda n: [(1, 32, n, 128), (n, 128), (n, 128)], 5),
        ("layer_norm", lambda n: [(n, 5120), (5120,), (5120,)], 2),
        ("softmax", lambda n: [(n, 4096)], 2),
        ("softmax", lambda n: [(n, 151_936)], 3),
        ("sum", lambda n: [(n, 4096)], 6),
    ],
)
def test_few_cuda_kernels_serve_every_token_count(ops, name, shapes, most):
    def as_triton_sees(parameter, value, launch):
        is_specialised = isinstance(value, int) and not parameter.isupper()
        if parameter in ("n_tiles", "n_shares", *launch.unspecialised) or isinstance(value, float):
            return value is None
        return (value == 1, value % 16 == 0) if is_specialised else value

    operator, kernels = sys.modules[ops[name].__module__].OPERATOR, set()
    for tokens in [*range(1, 70), *range(70, 4097, 23), 512, 1024, 4096]:
        views = [View("bfloat16", shape, dense_strides(shape)) for shape in shapes(tokens)]
        for launch in operator.work(bind(operator.signature, views, {}), h100_for(operator)).launches:
            arguments = zip(launch.kernel.arg_names, launch.args, strict=True)
            seen = [as_triton_sees(parameter, value, launch) for parameter, value in arguments]
            kernels.add((launch.kernel.fn, launch.tiling.warps, *launch.prelude, *map(str, seen)))
    assert len(kernels) <= most


def views_of_any_width(seed, count):
    """Rows, their width and the gap between them. Widths have every factor up to 16."""
    rng = random.Random(seed)
    for _ in range(count):
        width = rng.choice([1, 2, 4, 8, 16]) * rng.choice([rng.randint(1, 40), rng.randint(41, 1500)])
        rows, gap = rng.choice([3, 50, 2**21 // width + 1]), rng.choice([0, 0, 1, 2, 4])
        yield rows, max(width, 2), gap


def test_cuda_kernels_are_told_only_what_is_true(ops):
    """A prelude's lines are Python too. They must hold, and leave every argument as it was."""
    told = set()

    def assume(condition):
        assert condition

    aligned = [(40, width, 0) for width in (24_577, 32_761, 32_762, 32_767, 49_153, 57_337)]
    for rows, width, gap in [*views_of_any_width(0, 40), *aligned]:
        x, weight = View("float16", (rows, width), (width + gap, 1)), View("float16", (width,), (1,))
        for name, views, attrs in [
            ("rms_norm", [x, weight], {}),
            ("sum", [x], {"dim": 0}),
            ("sum", [View("float16", (3, 9, width), (10 * width, width, 1))], {"dim": 1}),
            ("softmax", [x], {}),
            ("add", [x, View("float16", (rows, width), (1, rows + gap))], {}),
        ]:
            operator = sys.modules[ops[name].__module__].OPERATOR
            for launch in operator.work(bind(operator.signature, views, attrs), h100_for(operator)).launches:
                pairs = zip(launch.kernel.arg_names, launch.args, strict=True)
                given = {key: 0 if key.endswith("_ptr") else value for key, value in pairs}
                after, ids = dict(given), [launch.programs - 1, 0]
                tl = SimpleNamespace(assume=assume, program_id=ids.__getitem__, cdiv=lambda a, b: -(-a // b))
                exec("\n".join(launch.prelude), {"tl": tl}, after)
                assert after == given
                told.update(line.partition("//")[2] or line[:9] for line in launch.prelude)
    assert {" 2 * 2", " 4 * 4", " 8 * 8", "tl.assume"} <= told


def test_the_fence_follows_the_last_load_of_each_loop(ops):
    prelude = sys.modules[f"{ops['add'].__module__.rpartition('.')[0]}._prelude"]
    source = """\
def kernel(p):
    weight = tl.load(p)
    for tile in range(2):
        x = tl.load(p)
        y = tiles.load(
            p
        )
        for start in range(2):
            z = tl.load(p)
            tl.store(p, z)
"""
    assert sorted(prelude._ends_of_loads(ast.parse(source).body[0])) == [(7, 8), (9, 12)]


def test_cuda_kernels_divide_exactly_by_a_reciprocal(ops):
    with_reciprocal = sys.modules[
        f"{ops['add'].__module__.rpartition('.')[0]}._cuda_arguments"
    ].with_reciprocal
    for divisor in [*range(2, 300), 12321, 2**16 + 1, 2**30 - 1, 2**31 - 1]:
        _, reciprocal, shift = with_reciprocal(divisor)
        last = (2**31 - 1) // divisor * divisor
        assert 1 < reciprocal < 2**32 <= 2**shift
        for index in (0, divisor - 1, divisor, last - 1, last, 2**31 - 1):
            assert index * reciprocal >> shift == index // divisor
