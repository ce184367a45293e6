import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

from opreg.testing.memory import buffer_of
from opreg.testing.tensors import to_torch

VIEWS = {
    "of a strided tensor": torch.arange(12.0).view(4, 3)[:, :2].numpy(),
    "overlapping": sliding_window_view(np.arange(6, dtype="int16"), 3),
    "bfloat16": np.arange(12).astype(ml_dtypes.bfloat16).reshape(3, 4).T[1:],
    "expanded": np.broadcast_to(np.arange(3), (2, 3)),
    "0-d": np.arange(5.0, dtype="float32")[3, ...],
    "empty": np.empty((0, 3), "float32"),
}


@pytest.mark.parametrize("array", VIEWS.values(), ids=VIEWS)
def test_any_view_reaches_torch_with_its_values(array):
    assert to_torch(array).tolist() == array.tolist()


def test_a_small_view_does_not_bring_its_whole_base():
    assert buffer_of(np.zeros(10**6, "int8")[500:504])[0].size == 4
