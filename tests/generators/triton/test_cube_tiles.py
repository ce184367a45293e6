import itertools
from types import SimpleNamespace

import pytest

from opreg_triton.support._cube_axes import CubeAxes, Needs
from opreg_triton.support._cube_schedule import CubeProblem, choose, overflow

AXES = CubeAxes(("B",), "Q", "E", (), "K", ("D",))
NEEDS = Needs(
    (("Q", "D", "K"), ("Q", "K", "E")), (("D", "K"), ("K", "E")), (("Q", "D"),), (("Q", "K"), ("Q", "E"))
)
LENGTHS = list(itertools.product((1, 40, 4096), (1, 33, 128, 256), (1, 31, 64, 256)))


def blocks_for(queries, key_width, value_width, arch, itemsize=2):
    extents = {"B": 64, "Q": queries, "K": 4096, "D": key_width, "E": value_width}
    machine = SimpleNamespace(arch=arch, cores=40, shared_memory=227 * 1024)
    return choose(CubeProblem(AXES, NEEDS, extents, itemsize, True), machine, 2**17).blocks


def test_on_cuda_a_second_product_of_64_rows_is_never_narrower():
    """With 32 columns or fewer, an H200 gave values that were off by more than their own size."""
    for lengths in LENGTHS:
        blocks = blocks_for(*lengths, "cuda")
        assert blocks["Q"] < 64 or blocks["E"] >= 64


@pytest.mark.parametrize(("arch", "itemsize"), list(itertools.product(("a2a3", "a5"), (2, 4))))
def test_on_ascend_tiles_fit_the_cube_however_large_the_budget(arch, itemsize):
    for lengths in LENGTHS:
        blocks = blocks_for(*lengths, arch, itemsize)
        assert blocks["D"] >= lengths[1]
        assert not overflow(NEEDS, blocks, itemsize, arch)


def test_scores_in_int8_get_the_32_elements_that_the_unit_takes():
    extents = {"B": 64, "Q": 4096, "K": 4096, "D": 8, "E": 8}
    problem = CubeProblem(AXES, NEEDS, extents, 2, True, has_int8=True)
    assert min(choose(problem, SimpleNamespace(arch="a2a3", cores=40), 256).blocks.values()) == 32


def test_on_the_950_an_operands_rows_are_longer_than_32_bytes():
    assert blocks_for(1, 1, 1, "a5") == {"Q": 16, "D": 32, "K": 64, "E": 32}


@pytest.mark.parametrize("itemsize", [1, 2, 4])
@pytest.mark.parametrize(("rows", "depth"), list(itertools.product((1, 32, 4096), (32, 64, 128, 256, 4096))))
def test_on_the_910b_no_tail_of_a_transposed_operand_passes_half_of_l0b(itemsize, rows, depth):
    needs = Needs((("M", "K", "N"),), (("M", "K"), ("K", "N")), (), (("M", "N"),), (("K", "N"),))
    extents = {"M": rows, "K": depth, "N": 4096}
    problem = CubeProblem(CubeAxes((), "M", "N", (), "K"), needs, extents, itemsize, False)
    blocks = choose(problem, SimpleNamespace(arch="a2a3", cores=40), 2**17).blocks
    # In blocks of 512 bytes. The library moves the whole depth if a tail has as many along its columns.
    deep = blocks["K"] * itemsize // 32
    assert all(deep * wide <= 64 for wide in range(deep, blocks["N"] // 16))
