import importlib.util

import pytest

from opreg.board import DeviceError, find_board
from opreg.board.devices import board_index

without_board = pytest.mark.skipif(importlib.util.find_spec("torch_npu") is not None, reason="has torch_npu")


def test_workers_take_the_boards_in_turn():
    assert [board_index(3, {"PYTEST_XDIST_WORKER": f"gw{n}"}) for n in range(5)] == [0, 1, 2, 0, 1]
    assert board_index(3, {}) == 0


def test_a_chosen_board_serves_every_worker():
    assert board_index(8, {"TILE_FWK_DEVICE_ID": "5", "PYTEST_XDIST_WORKER": "gw1"}) == 5


@pytest.mark.parametrize("chosen", ["2", "-1", "npu:0"])
def test_a_board_that_is_not_there_is_an_error(chosen):
    with pytest.raises(DeviceError, match="boards here are 0 to 1"):
        board_index(2, {"TILE_FWK_DEVICE_ID": chosen})


@without_board
def test_a_missing_board_fails_only_where_it_is_required(monkeypatch):
    monkeypatch.delenv("OPREG_REQUIRE_NPU", raising=False)
    assert find_board() is None
    monkeypatch.setenv("OPREG_REQUIRE_NPU", "1")
    with pytest.raises(DeviceError, match="torch_npu is not installed"):
        find_board()
