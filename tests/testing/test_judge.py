import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import opreg
from opreg.testing import check_case
from opreg.testing.sketch import Sketch

NEG = opreg.load("neg")
CASE = Sketch((2000,)).fit(NEG, NEG.variant("int8"))


def negate(inputs, attrs, outputs):
    np.negative(inputs["input"], out=outputs["y"])


def store_past_the_end(inputs, outputs):
    as_strided(outputs["y"], [outputs["y"].size + 1])[-1] = 0


def change_the_input(inputs, outputs):
    inputs["input"][3] += 1


def spoil_one_element(inputs, outputs):
    outputs["y"][7] += 1


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (store_past_the_end, "outside the tensor"),
        (change_the_input, "input input was changed"),
        (spoil_one_element, r"(?s)1 of .* wrong.*worst at \[7\].*repeat: again"),
    ],
)
def test_each_kind_of_fault_fails_a_kernel_that_is_otherwise_right(fault, cause):
    check_case(CASE, negate)
    with pytest.raises(AssertionError, match=cause):
        check_case(
            CASE,
            lambda inputs, attrs, outputs: (negate(inputs, attrs, outputs), fault(inputs, outputs)),
            "again",
        )
