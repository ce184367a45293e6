import itertools
import math

import pytest

from opreg_pypto.support._forms import Tiling, fit, view_of_shares

EXTENTS = (1, 2, 31, 200, 4097, 151_936)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("elements", [1024, 8192])
@pytest.mark.parametrize("rank", [2, 3])
def test_every_planned_tile_is_one_that_a_board_takes(rank, elements, interleaved):
    for extents, reduced in itertools.product(itertools.product(EXTENTS, repeat=rank), [None, *range(rank)]):
        form = fit(
            [*extents, 1] if interleaved else extents, reduced, Tiling(elements), interleaved=interleaved
        )
        taken = list(map(min, form.view, form.tile))
        assert form.tile[-1] % 32 == 0
        assert 0 < math.prod(taken[:-1]) * max(taken[-1], 8) <= elements
        assert math.prod(form.view) <= 16 * math.prod(taken) or form.shares > 1
        if reduced is not None:
            assert form.tile[-2] <= 255
            assert (
                form.shares == math.ceil(extents[reduced] / form.view[reduced]) <= view_of_shares(form.shares)
            )


@pytest.mark.parametrize(
    ("extents", "reduced"), [((1, 2**31 - 1), 1), ((1, 2**26, 32), 1), ((64, 151_936), 1)]
)
def test_the_results_of_the_shares_are_few_beside_a_share(extents, reduced):
    form = fit(extents, reduced, Tiling(8192))
    assert 1 < form.shares <= form.view[reduced] / 4
    assert 255 * form.shares < 2**24  # `add_counts` is exact


@pytest.mark.parametrize("reduced", [None, 1])
def test_a_new_batch_size_rarely_compiles_anew(reduced):
    assert len({repr(fit((rows, 4096), reduced, Tiling(8192))) for rows in range(2, 4097)}) == 2


@pytest.mark.parametrize(
    ("extents", "view"), [((72, 71), [64, 32]), ((5, 72, 71), [1, 64, 32]), ((1, 1, 5000), [1, 1, 2048])]
)
def test_a_specs_tiling_covers_the_innermost_axes(extents, view):
    assert fit(extents, None, Tiling(512, (64, 32), (16, 32))).view == view
